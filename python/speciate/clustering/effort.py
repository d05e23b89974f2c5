"""What each effort spends. Every budget counts work, never time, so a seed fixes the result."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Effort:
    """The budgets of one `effort`."""

    population_size: int
    rows_per_cluster: int
    """Larger data evolve on a summary of this many rows a cluster,"""
    min_rows: int
    """and of at least this many."""
    children: float
    """The search makes at least this many children a cluster,"""
    stall: float
    """then goes on while doubling their number gains this share of the inertia,"""
    max_children: float
    """up to this many children a cluster"""
    max_passes: float
    """or the work of this many plain passes over the summary."""
    finish_tolerance: float
    """The passes over all rows end when one gains less than this share,"""
    finish_passes: int
    """or after this many."""


EFFORTS = {
    "fast": Effort(2, 100, 4_000, 0.6, 1e-2, 2, 100, 1e-4, 20),
    "normal": Effort(2, 400, 16_000, 3, 2e-3, 12, 1_500, 1e-5, 60),
    "thorough": Effort(6, 1_500, 64_000, 40, 1e-4, 200, 30_000, 1e-7, 300),
}
