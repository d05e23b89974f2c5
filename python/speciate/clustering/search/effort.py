"""What each effort spends. Every budget counts work, never time, so a seed fixes the result.

No figure is from a paper. They were set on the two suites of docs/benchmarks/clustering.md.
"""

from dataclasses import dataclass, replace
from typing import Any

from speciate._validation import one_of


@dataclass(frozen=True, slots=True, kw_only=True)
class Effort:
    """The budgets of one `effort`. The defaults are those of "normal"."""

    population_size: int = 2
    rows_per_cluster: int = 400  # larger data evolve on a coreset of this many rows a cluster,
    min_rows: int = 16_000  # and of at least this many
    children: float = 1  # the search makes at least this many children a cluster,
    min_work: float = 2e6  # and spends at least this many processor cycles,
    stall: float = 1e-3  # goes on while doubling their number gains this share of the inertia,
    max_children: float = 16  # up to this many children a cluster
    max_work: float = 1e8  # or this many processor cycles,
    max_passes: float = 50  # or, if that is more, the work of this many plain passes over all rows
    finish_tolerance: float = 1e-5  # Lloyd's passes end when one gains less than this share,
    finish_passes: int = 60  # or after this many
    refills: int = 1  # with gaps, the most searches on rows that are filled from their centres
    wide_children: float = 4  # on wide rows a child moves many centres, so this many in all,
    wide_stall: float = 2e-3  # and more while the last one gains this share

    @staticmethod
    def named(name: str) -> "Effort":
        """Return the effort that a user asked for."""
        one_of("effort", name, tuple(_EFFORTS))
        return _EFFORTS[name]

    def scaled(self, share: float, **others: Any) -> "Effort":
        """Return this effort with `share` of the children and the work, and `others` changed."""
        return replace(
            self,
            children=share * self.children,
            max_children=share * self.max_children,
            wide_children=share * self.wide_children,
            min_work=share * self.min_work,
            max_work=share * self.max_work,
            max_passes=share * self.max_passes,
            **others,
        )


_EFFORTS = {
    "fast": Effort(
        rows_per_cluster=100,
        min_rows=4_000,
        children=0.45,
        min_work=0,
        stall=1.5e-2,
        max_children=5,
        max_work=3e7,
        max_passes=8,
        finish_tolerance=1e-4,
        finish_passes=30,
        wide_children=1,
        wide_stall=6e-3,
    ),
    "normal": Effort(),
    "thorough": Effort(
        population_size=6,
        rows_per_cluster=1_500,
        min_rows=64_000,
        children=60,
        stall=1e-4,
        max_children=300,
        max_work=1.5e10,
        max_passes=1_000,
        finish_tolerance=1e-7,
        finish_passes=300,
        refills=8,
        wide_children=80,
        wide_stall=1e-4,
    ),
}
