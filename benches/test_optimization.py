"""The optimiser's own time, on objectives that cost almost nothing."""

import numpy as np
import pytest

from speciate import Optimizer


def waves(x):
    return x + np.sin(5 * x - 1)


@pytest.mark.parametrize("dimension", [2, 10])
@pytest.mark.parametrize("batch", [1, 8])
@pytest.mark.parametrize("residuals", [False, True])
def test_400_evaluations(benchmark, dimension, batch, residuals):
    def run():
        optimizer = Optimizer([(-5, 5)] * dimension, rng=0)
        while optimizer.nfev < 400:
            for trial in optimizer.ask(batch):
                vector = waves(trial.x)
                optimizer.tell(trial, vector if residuals else vector @ vector)
        return optimizer.result

    assert benchmark.pedantic(run, rounds=3).nfev == 400
