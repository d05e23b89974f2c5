"""The budgets of each `effort`. They count work and not time, so a seed determines the result.

The values do not come from a paper. They were tuned on the suites in docs/benchmarks/clustering.md.
"""

from dataclasses import dataclass, replace

from speciate._messages import option_name
from speciate._validation import check_choice


@dataclass(frozen=True, slots=True, kw_only=True)
class Effort:
    """The budgets of one `effort`. The defaults are those of "normal"."""

    population_size: int = 2
    # Large data get a coreset of max(min_coreset_rows, k * coreset_rows_per_cluster) rows.
    coreset_rows_per_cluster: int = 400
    min_coreset_rows: int = 16_000
    min_children_per_cluster: float = 1
    max_children_per_cluster: float = 16
    min_work: float = 2e6  # in approximate processor cycles
    max_work: float = 1e8
    max_passes: float = 50  # raises `max_work` to the cost of this many passes over all rows
    min_gain: float = 1e-3  # stop if doubling the number of children gains less than this fraction
    finish_tolerance: float = 1e-5  # stop Lloyd iterations if one gains less than this fraction
    max_lloyd_iterations: int = 60  # the maximum number of final Lloyd iterations
    imputation_rounds: int = 1  # the maximum number of times to impute again and search again
    # The wide search (for many columns) moves many centres per child, so it has separate budgets.
    wide_min_children: float = 4  # in total, not per cluster
    wide_min_gain: float = 2e-3  # stop if the last child gains less than this fraction

    @staticmethod
    def named(name: str) -> "Effort":
        """Return the budgets for "fast", "normal" or "thorough"."""
        check_choice(option_name("effort"), name, tuple(_EFFORTS))
        return _EFFORTS[name]

    def scaled(self, fraction: float) -> "Effort":
        """Return a copy with `fraction` of the children (trial solutions) and work (CPU cycles)."""
        return replace(
            self,
            min_children_per_cluster=fraction * self.min_children_per_cluster,
            max_children_per_cluster=fraction * self.max_children_per_cluster,
            wide_min_children=fraction * self.wide_min_children,
            min_work=fraction * self.min_work,
            max_work=fraction * self.max_work,
            max_passes=fraction * self.max_passes,
        )

    def coreset_rows(self, k: int) -> int:
        """Return the basic size of a coreset for k clusters."""
        return max(self.min_coreset_rows, self.coreset_rows_per_cluster * k)


_EFFORTS = {
    "fast": Effort(
        coreset_rows_per_cluster=100,
        min_coreset_rows=4_000,
        min_children_per_cluster=0.45,
        max_children_per_cluster=5,
        min_work=0,
        max_work=3e7,
        max_passes=8,
        min_gain=1.5e-2,
        finish_tolerance=1e-4,
        max_lloyd_iterations=30,
        wide_min_children=1,
        wide_min_gain=6e-3,
    ),
    "normal": Effort(),
    "thorough": Effort(
        population_size=6,
        coreset_rows_per_cluster=1_500,
        min_coreset_rows=64_000,
        min_children_per_cluster=60,
        max_children_per_cluster=300,
        max_work=1.5e10,
        max_passes=1_000,
        min_gain=1e-4,
        finish_tolerance=1e-7,
        max_lloyd_iterations=300,
        imputation_rounds=8,
        wide_min_children=80,
        wide_min_gain=1e-4,
    ),
}
