from bench.ab.summary import MEASURES
from tests.support.ab import run_arms


def test_the_arm_pays_for_its_refreshes_and_writes_less_after_a_pause(tmp_path):
    baseline, warm = run_arms(tmp_path, "edit-anchor", "baseline", "keep_warm", caches=["cold"]).values()
    assert (warm.status, warm.audit.violations) == ("passed", 0)
    refreshes = [one for one in warm.requests if one.usage.output == 0]
    assert len(warm.requests) - len(baseline.requests) == len(refreshes) > 0
    assert all(one.cost.total > 0 == one.usage.cache_write for one in refreshes)
    assert MEASURES["cost"](warm) < MEASURES["cost"](baseline)
