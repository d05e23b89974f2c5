"""Similarity between candidates, following Park, Kim and Lee. Equation numbers are the paper's.

A population has shape (candidates, coordinates). Values for pairs are in the order of
`scipy.spatial.distance.pdist`, so `squareform` converts them into a matrix.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._core import similarity as core
from speciate._validation import (
    FloatArray,
    check_choice,
    check_real,
    native_array,
    require_finite,
    thread_count,
)

__all__ = [
    "Interval",
    "Intervals",
    "angle",
    "distance",
    "drop_out",
    "intervals",
    "radius",
    "sub_objective",
    "threshold",
    "z_for_share",
]


class Interval(NamedTuple):
    """The confidence interval `mean` ± `half_width` of `n` values. half_width = Z sigma / √n."""

    n: int
    mean: float
    variance: float
    half_width: float


class Intervals(NamedTuple):
    """The confidence intervals of the mean `radius`, `distance` and `angle` (Eq. 6 to 9).

    The `threshold` K is the width of the narrowest of the three intervals (Eq. 10).
    """

    radius: Interval
    distance: Interval
    angle: Interval
    threshold: float


def radius(population: ArrayLike, reference: ArrayLike) -> FloatArray:
    """Return each candidate's distance from the reference vector (Eq. 2)."""
    return core.radii(*_checked_arrays(population, reference))


def distance(population: ArrayLike, *, n_threads: int | None = None) -> FloatArray:
    """Return the distance between each pair of candidates (Eq. 3)."""
    candidates = _checked_population(population)
    return _pairwise("distance", candidates, np.zeros(candidates.shape[1]), n_threads)


def angle(
    population: ArrayLike, reference: ArrayLike, *, n_threads: int | None = None
) -> FloatArray:
    """Return the angle between each pair of candidates, measured at the reference vector (Eq. 4).

    Angles are in radians. A candidate equal to the reference is at π/2 to all that differ from it.
    """
    return _pairwise("angle", *_checked_arrays(population, reference), n_threads)


def sub_objective(
    population: ArrayLike, reference: ArrayLike, *, n_threads: int | None = None
) -> FloatArray:
    """Return J = ((r_i - r_j)^2 + d_ij^2) tan(angle_ij) / |reference|^2 for each pair.

    This is Park et al.'s Eq. 5 as printed, with radii r and distance d. J is zero for equal
    candidates, tends to infinity near a right angle, and is negative for an obtuse angle. Radii and
    angles are measured at `reference`, which must not be the origin.

    Examples
    --------
    >>> sub_objective([[2, 0], [2, 1]], [1, 0]).round(4)
    array([1.1716])
    """
    candidates, origin = _checked_arrays(population, reference)
    if not origin.any():
        raise ValueError(
            "sub_objective divides by the squared norm of the reference vector, which is "
            "zero. Shift the coordinates, or use drop_out, which by default avoids that division."
        )
    return _pairwise("sub_objective", candidates, origin, n_threads)


def intervals(
    population: ArrayLike,
    reference: ArrayLike,
    z: float = 1.96,
    *,
    as_printed: bool = False,
    n_threads: int | None = None,
) -> Intervals:
    """Return the confidence intervals of the mean radius, distance and angle for a given `z`.

    Radii and angles are measured at `reference`, and distances between candidates. Lengths are
    divided by the root-mean-square radius, unless `as_printed=True` selects Park et al.'s formulas.
    """
    candidates, origin = _checked_arrays(population, reference)
    (radii, distances, angles), min_width = core.intervals(
        candidates, origin, check_real("z", z, 0), bool(as_printed), thread_count(n_threads)
    )
    return Intervals(Interval(*radii), Interval(*distances), Interval(*angles), min_width)


def threshold(
    population: ArrayLike,
    reference: ArrayLike,
    z: float = 1.96,
    *,
    as_printed: bool = False,
    n_threads: int | None = None,
) -> float:
    """Return K, the dissimilarity up to which `drop_out` merges: the least `intervals` width."""
    return intervals(population, reference, z, as_printed=as_printed, n_threads=n_threads).threshold


def drop_out(
    population: ArrayLike,
    reference: ArrayLike,
    z: float = 1.96,
    *,
    keep: str = "farther",
    as_printed: bool = False,
    n_threads: int | None = None,
) -> NDArray[np.int64]:
    """Group similar candidates, and return the index of each candidate's representative.

    Only the representatives (the survivors) need to be evaluated. Pairs of survivors whose
    dissimilarity J (Park et al.'s sub-objective) is at most the `threshold` K are merged in
    ascending order of J. The groups do not change when the population is shifted, scaled or
    reordered. All coordinates must have comparable scales, as in a unit box.

    Parameters
    ----------
    reference : the point from which angles are measured, usually the previous generation's mean.
    z : the z-score in K. A larger value drops more candidates. Zero merges only candidates that lie
        in the same direction from `reference`.
    keep : keep the candidate that is "farther" from `reference`, as in the paper, or "nearer".
    as_printed : use Eq. 5 and K exactly as in the paper. Every obtuse pair is then similar.

    Examples
    --------
    >>> population = [[1.0, 0.0], [1.1, 0.01], [-1.0, 0.5], [0.0, -2.0]]
    >>> drop_out(population, [0, 0])
    array([1, 1, 2, 3])
    """
    options = (_keeps_nearer(keep), bool(as_printed), thread_count(n_threads))
    candidates, origin = _checked_arrays(population, reference)
    representatives, _ = core.drop_out(candidates, origin, check_real("z", z, 0), None, *options)
    return representatives


def z_for_share(
    population: ArrayLike,
    reference: ArrayLike,
    share: float,
    *,
    keep: str = "farther",
    n_threads: int | None = None,
) -> float:
    """Return the smallest `z` at which `drop_out` keeps at most the fraction `share` of candidates.

    A larger z-score `z` merges more candidates as similar, but never a pair at 90° or more as seen
    from `reference`. If `share` is thus impossible, return the smallest `z` that drops the most.
    """
    candidates, origin = _checked_arrays(population, reference)
    fraction = check_real("share", share, 0, 1)
    max_survivors = max(1, math.floor(round(fraction * len(candidates), 9)))
    unused_z, as_printed = 0.0, False  # With `max_survivors`, Rust searches for z itself.
    options = (_keeps_nearer(keep), as_printed, thread_count(n_threads))
    _, z = core.drop_out(candidates, origin, unused_z, max_survivors, *options)
    return z


def _keeps_nearer(keep: str) -> bool:
    check_choice("keep", keep, ("farther", "nearer"))
    return keep == "nearer"


def _checked_population(population: ArrayLike) -> FloatArray:
    candidates = native_array("population", population)
    if candidates.ndim != 2 or not candidates.size:
        raise ValueError(
            f"population must have shape (candidates, coordinates), not {candidates.shape}."
        )
    require_finite("population", candidates)
    return candidates


def _checked_arrays(population: ArrayLike, reference: ArrayLike) -> tuple[FloatArray, FloatArray]:
    candidates = _checked_population(population)
    origin = native_array("reference", reference)
    if origin.shape != candidates.shape[1:]:
        raise ValueError(f"reference must have shape {candidates.shape[1:]}, not {origin.shape}.")
    require_finite("reference", origin)
    return candidates, origin


def _pairwise(
    measure: Literal["distance", "angle", "sub_objective"],
    candidates: FloatArray,
    origin: FloatArray,
    n_threads: int | None,
) -> FloatArray:
    """Return `measure` for all pairs, in `pdist` order. Radii and angles are taken at `origin`."""
    # NumPy allocates the result because it uses huge pages, which are faster to fill.
    out = np.empty(core.n_pairs(len(candidates)))
    core.pairwise(candidates, origin, measure, out, thread_count(n_threads))
    return out
