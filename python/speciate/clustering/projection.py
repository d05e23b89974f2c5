"""The leading principal directions, in which wide data are searched before the finish on all."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from speciate._validation import FloatArray
from speciate.clustering.scaling import Scaling

_POWER_ITERATIONS = 2


@cache
def _blas() -> Any:
    return ThreadpoolController()


def _one_blas_thread() -> Any:
    """BLAS may round differently with other thread counts, and its idle threads spin."""
    return _blas().limit(limits=1, user_api="blas")


@dataclass(frozen=True, slots=True)
class Projection:
    """Orthonormal directions in the scaled space, through `mean`, which is in the user's units."""

    directions: Any
    mean: FloatArray
    factor: FloatArray

    @classmethod
    def of(cls, values: Any, weights: Any, scaling: Scaling, k: int, seed: int) -> "Projection":
        """Find the directions by subspace iteration. The means of k clusters span fewer than k."""
        n_rows, n_columns = values.shape
        width = min(max(32, min(k + 8, 96)), n_rows)
        shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
        factor = scaling.factor[:, None]
        with _one_blas_thread():
            mean = values.T @ shares
            images = np.random.default_rng(seed).standard_normal((n_rows, width))
            for iteration in range(_POWER_ITERATIONS + 1):
                images = shares[:, None] * (images - shares @ images)
                directions = _orthonormal(factor * (values.T @ images))
                if iteration < _POWER_ITERATIONS:
                    images = values @ (factor * directions)
        return cls(directions, mean, scaling.factor)

    def project(self, values: Any) -> Any:
        """Return the coordinates of rows in the user's units."""
        scaled = self.factor[:, None] * self.directions
        with _one_blas_thread():
            return np.ascontiguousarray(values @ scaled - self.mean @ scaled)

    def restore(self, coordinates: FloatArray) -> FloatArray:
        """Return the points, in the user's units, that have these coordinates."""
        with _one_blas_thread():
            points: FloatArray = coordinates @ self.directions.T / self.factor + self.mean
        return points


def _orthonormal(columns: Any) -> Any:
    """An orthonormal basis of what `columns` span, through their small Gram matrix."""
    strengths, mixes = np.linalg.eigh(columns.T @ columns)
    kept = strengths >= 1e-12 * strengths[-1]
    return columns @ (mixes[:, kept] / np.sqrt(np.maximum(strengths[kept], 1e-300)))
