import pickle

import numpy as np
import pytest

from speciate import schedules


@pytest.mark.parametrize(("start", "end"), [(3.0, 0.5), (0.5, 3.0)])
def test_profiles_follow_numpy_spacings(start, end):
    progress = np.linspace(0, 1, 9)
    for make, spacing in [(schedules.linear, np.linspace), (schedules.exponential, np.geomspace)]:
        schedule = pickle.loads(pickle.dumps(make(start, end)))
        assert [schedule(fraction) for fraction in progress] == pytest.approx(
            spacing(start, end, 9)
        )
        assert (schedule(-1), schedule(2)) == (start, end)


def test_resolve_takes_numbers_and_functions():
    assert schedules.resolve(2)(0.3) == 2.0
    assert schedules.resolve(lambda fraction: 1 + fraction)(0.25) == 1.25


@pytest.mark.parametrize(
    "z", [-1, np.nan, "high", None, lambda fraction: -fraction, schedules.linear]
)
def test_a_bad_z_is_rejected_immediately(z):
    with pytest.raises(ValueError, match=r"^z "):
        schedules.resolve(z)


def test_an_exponential_cannot_reach_zero():
    with pytest.raises(ValueError, match="end must be above zero"):
        schedules.exponential(1, 0)
