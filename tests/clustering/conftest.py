import subprocess
import sys
import textwrap

import numpy as np
import pytest
from scipy.spatial.distance import cdist


@pytest.fixture
def blobs():
    def make(n=600, d=3, k=5, spread=6.0, seed=0, dtype=np.float64):
        rng = np.random.default_rng(seed)
        centres = rng.normal(size=(k, d)) * spread
        return (centres[rng.integers(k, size=n)] + rng.normal(size=(n, d))).astype(dtype)

    return make


@pytest.fixture
def assert_one_solution():
    """Check, with SciPy's distances, that labels, inertia and centres describe all the rows."""

    def check(model, X, weights=None, divisor=1.0):
        X = np.asarray(X)
        rtol = 1e-4 if X.dtype == np.float32 else 1e-9
        centres = model.cluster_centers_.astype(float)
        squares = cdist(X.astype(float) / divisor, centres / divisor, "sqeuclidean")
        own = squares[np.arange(len(X)), np.asarray(model.labels_)]
        np.testing.assert_allclose(own, squares.min(axis=1), rtol=rtol)
        total = own.sum() if weights is None else own @ weights
        assert model.inertia_ == pytest.approx(total, rel=rtol, abs=0)

    return check


@pytest.fixture
def run_python():
    """Run a script in a new process, and return what it printed."""

    def run(script, **options):
        command = [sys.executable, "-c", textwrap.dedent(script)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
