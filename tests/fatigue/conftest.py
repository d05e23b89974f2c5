import os
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

from speciate.io.signals import read_signals


@pytest.fixture
def road():
    """Make a resonant response of shape (n_samples, n_channels) whose level varies with time."""

    def make(n=20_000, channels=1, seed=0, rms=400):
        rng = np.random.default_rng(seed)
        level = np.repeat(rng.lognormal(0, 0.6, (n // 500 + 1, channels)), 500, axis=0)[:n]
        values = lfilter([1], [1, -1.8, 0.9], level * rng.normal(size=(n, channels)), axis=0)
        return rms * values / values.std(axis=0)

    return make


@pytest.fixture
def public():
    """Read one of the public records that docs/benchmarks/fatigue.md lists."""
    if "SPECIATE_DATA" not in os.environ:
        pytest.skip("SPECIATE_DATA is not set")
    return lambda name: read_signals(Path(os.environ["SPECIATE_DATA"], "signals", name)).values
