import numpy as np
import pytest

from speciate import complexity
from speciate.complexity import _measure


class Clock:
    now = waited = 0.0

    def spend(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(_measure, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(_measure, "process_time", lambda: clock.now - clock.waited)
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


def test_bad_sizes_are_rejected_before_anything_runs():
    with pytest.raises(ValueError, match="3 different sizes"):
        complexity.measure(pytest.fail, [1, 2])
    with pytest.raises(ValueError, match="callable"):
        complexity.measure(3, [1, 2, 3])


@pytest.mark.parametrize("is_busy", [False, True])
def test_waiting_for_a_core_is_not_reported_as_a_higher_order(clock, monkeypatch, is_busy):
    def work(n):
        cpu_time = 1e-6 * n
        waited = 1e-8 * n * n - cpu_time
        clock.waited += waited
        clock.spend(cpu_time + waited)

    monkeypatch.setattr(_measure, "_machine_is_busy", lambda: is_busy)
    fit = complexity.measure(work, [100, 200, 400, 800, 1600, 3200])
    assert (fit.order, fit.conclusive) == (("unclear", False) if is_busy else ("O(n^2)", True))


def test_a_choice_between_n_and_its_square_includes_n_log_n():
    rng, n = np.random.default_rng(0), np.geomspace(1e3, 1e4, 5)
    orders = [
        complexity.fit(n, (n + n * n / 2e4) * rng.lognormal(0, 0.1, 5)).order for _ in range(30)
    ]
    spanning = [order for order in orders if "O(n)" in order and "O(n^2)" in order]
    assert spanning
    assert all("O(n log n)" in order for order in spanning)
