from itertools import groupby, product

from hypothesis import given
from hypothesis import strategies as st

from policies.cuts import best_stretches


@given(st.lists(st.integers(-9, 9), max_size=8), st.integers(0, 12))
def test_the_chosen_stretches_are_the_best_possible(gains, cost):
    def worth(mask):
        gaps = sum(is_cut for is_cut, _ in groupby(mask))
        return sum(gain for gain, is_cut in zip(gains, mask, strict=True) if is_cut) - cost * gaps

    chosen = sum(sum(gains[start:stop]) - cost for start, stop in best_stretches(gains, cost))
    assert chosen == max(map(worth, product((False, True), repeat=len(gains))))
