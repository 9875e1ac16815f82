import pytest

from cdetools.study import coverage
from cdetools.sweeps.intervals import over_splits


@pytest.mark.parametrize(("ratio", "root"), [(0.1, 0.7**0.5), (0.5, 0.7**0.5), (0.8, 1)])
def test_the_interval_over_splits_by_hand(ratio, root):
    """The mean is 2, s is 1, and t is 2.7764 for five splits."""
    assert over_splits([1, 1, 2, 3, 3], ratio) == pytest.approx((2, 2 - 2.7764 * root, 2 + 2.7764 * root, 5), abs=1e-4)


@pytest.mark.slow
def test_only_the_chosen_interval_and_the_wider_one_always_cover():
    least = coverage.coverage(1000, seed=1).groupby("interval", sort=False)["coverage"].min()
    assert list(least >= 0.93) == [False, False, True, True]
