"""The leading principal directions, in which wide data are searched before the finish on all."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from speciate._validation import FloatArray
from speciate.clustering.block import is_sparse

_POWER_ITERATIONS = 1
_EVEN_ROWS = 2_000
_FAR_ROWS = 300


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> Any:
    """Return a context for products: BLAS rounds by its thread count, and its idle threads spin."""
    return _blas().limit(limits=1, user_api="blas")


@dataclass(frozen=True, slots=True)
class Projection:
    """Orthonormal directions in the scaled space, through `mean`, which is in the user's units."""

    directions: FloatArray
    mean: FloatArray
    factor: FloatArray

    def project(self, points: FloatArray) -> FloatArray:
        """Return the coordinates of a few points in the user's units."""
        with one_blas_thread():
            return (points - self.mean) * self.factor @ self.directions

    def restore(self, coordinates: FloatArray) -> FloatArray:
        """Return the points, in the user's units, that have these coordinates."""
        with one_blas_thread():
            return coordinates @ self.directions.T / self.factor + self.mean


def project(
    values: Any,
    weights: FloatArray | None,
    mean: FloatArray,
    factor: FloatArray,
    width: int,
    seed: int,
) -> tuple[Projection, Any]:
    """Find at most `width` directions by subspace iteration. Return the rows' coordinates too."""
    weights = np.ones(values.shape[0]) if weights is None else weights
    if is_sparse(values):
        # Subtracting the mean would fill in the zeros, so it is taken from each product instead.
        scaled, offset = values.multiply(factor).tocsr(), mean * factor
        some, shares = scaled, weights
    else:
        mean, offset = mean.astype(values.dtype), np.zeros(len(mean), values.dtype)
        scaled = values - mean
        scaled *= factor.astype(values.dtype)
        some, shares = _telling_rows(scaled, weights)
    shares = (shares / shares.sum()).astype(scaled.dtype)[:, None]
    images = np.random.default_rng(seed).standard_normal((len(shares), width), scaled.dtype)
    with one_blas_thread():
        for iteration in range(_POWER_ITERATIONS + 1):
            images *= shares if iteration else np.sqrt(shares)
            spanning = some.T @ images - np.outer(offset, images.sum(axis=0))
            directions = _orthonormal(spanning.astype(np.float64))
            narrow = directions.astype(scaled.dtype)
            images = (some if iteration < _POWER_ITERATIONS else scaled) @ narrow - offset @ narrow
    return Projection(directions, mean.astype(np.float64), factor), np.ascontiguousarray(images)


def _telling_rows(centred: Any, weights: FloatArray) -> tuple[Any, FloatArray]:
    """Evenly spaced rows and the costliest: a far row off the directions would get no centre."""
    stride = len(centred) // _EVEN_ROWS
    if stride < 2:
        return centred, weights
    costs = weights * np.einsum("ij,ij->i", centred, centred)
    far = np.argsort(costs, kind="stable")[-_FAR_ROWS:]
    shares = np.zeros(len(centred))
    shares[::stride] = stride * weights[::stride]
    shares[far] = weights[far]
    return centred[shares > 0], shares[shares > 0]


def _orthonormal(columns: FloatArray) -> FloatArray:
    """An orthonormal basis of what `columns` span, through their small Gram matrix."""
    strengths, mixes = np.linalg.eigh(columns.T @ columns)
    kept = strengths > 1e-14 * strengths[-1]
    if not kept.any():
        return np.eye(len(columns), 1)
    basis: FloatArray = columns @ (mixes[:, kept] / np.sqrt(strengths[kept]))
    return basis
