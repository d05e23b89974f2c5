"""Every public fatigue function, on a generated record: pytest benches/test_fatigue.py"""

import numpy as np
import pytest
from scipy.signal import lfilter

from speciate import fatigue

STRESS = fatigue.StressLife(5)
STRAIN = fatigue.StrainLife("SAE 1045", "swt", "microstrain")
JOBS = {
    "rainflow": fatigue.rainflow,
    "stress-life damage": lambda signal: fatigue.damage(signal, STRESS),
    "strain-life damage": lambda signal: fatigue.damage(signal, STRAIN),
    "analyze": lambda signal: fatigue.analyze(signal, STRESS),
    "edit": lambda signal: fatigue.edit(signal, STRESS),
    "find_spikes": fatigue.find_spikes,
    "fill_gaps": fatigue.fill_gaps,
}


@pytest.fixture(scope="module", params=[(10_000, 1), (1_000_000, 1), (250_000, 4)], ids=str)
def signal(request):
    noise = np.random.default_rng(0).normal(0, 50, request.param)
    return lfilter([1], [1, -1.8, 0.9], noise, axis=0)


@pytest.mark.benchmark(max_time=0.2, min_rounds=3, warmup=True, warmup_iterations=1)
@pytest.mark.parametrize("job", JOBS)
def test_fatigue(benchmark, signal, job):
    benchmark(JOBS[job], signal)
