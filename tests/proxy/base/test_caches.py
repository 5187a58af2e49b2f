from proxy.base.caches import Lru, Recent


def held(cache, keys):
    return [key for key in keys if cache.get(key) is not None]


def test_the_oldest_go_once_the_weight_is_passed_but_the_newest_always_stays():
    cache = Lru(10)
    for key in "abc":
        cache.put(key, key, 4)
    assert held(cache, "abc") == ["b", "c"]
    assert (cache.take("b"), cache.take("b")) == ("b", None)
    cache.put("d", "d", 99)
    assert held(cache, "abcd") == ["d"]


def test_what_is_in_use_stays_and_the_rest_is_bounded():
    cache = Recent(10)
    cache.put("used", True)
    for key in range(100):
        cache.put(key, key)
        assert cache.get("used")
    assert held(cache, range(90)) == []


def test_room_made_for_a_large_request_is_given_back():
    cache = Recent(10)
    cache.fit(50)
    for key in range(50):
        cache.put(key, key)
    assert held(cache, range(50)) == list(range(50))
    for key in range(50, 200):
        cache.put(key, key)
    assert held(cache, range(190)) == []
