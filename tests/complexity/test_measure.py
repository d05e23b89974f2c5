import numpy as np
import pytest

from speciate import complexity
from speciate.complexity import _measure


class Clock:
    now = 0.0

    def spend(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(_measure, "perf_counter", lambda: clock.now)
    return clock


def test_predicts_from_the_function_alone_despite_a_slow_first_call(clock):
    delays = iter([5.0])

    def setup(n):
        clock.spend(100)
        return [0] * n

    def work(items):
        clock.spend(1e-6 * len(items) ** 2 + next(delays, 0))
        items.clear()

    fit = complexity.measure(work, [50, 100, 200, 400], setup=setup)
    assert fit.order == "O(n^2)"
    assert fit.predict(10_000) == pytest.approx(100, rel=1e-3)


def test_the_function_gets_python_integers():
    seen = set()
    fit = complexity.measure(lambda n: seen.add(type(n)), np.array([4, 1, 2]), repeats=1)
    assert seen == {int}
    assert fit.sizes.tolist() == [1, 2, 4]


def test_bad_sizes_are_refused_before_anything_runs():
    with pytest.raises(ValueError, match="3 different sizes"):
        complexity.measure(pytest.fail, [1, 2])
    with pytest.raises(ValueError, match="callable"):
        complexity.measure(3, [1, 2, 3])
