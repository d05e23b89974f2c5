"""The interface of a search method, and its inputs.

A search sees only the unit box of `Space`. `State` rounds its proposals to the user's parameters,
and handles known and infeasible points without an evaluation. A ticket is a proposal's id.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from speciate._validation import FloatArray
from speciate.optimization.constraints import Constraints
from speciate.optimization.fits.jacobian import Jacobian
from speciate.optimization.history import Evaluation, Generation, History
from speciate.optimization.options import Options


@dataclass
class Setup:
    """The inputs of every method. A `Plan` event replaces the options, to change their limits."""

    options: Options
    constraints: Constraints
    history: History
    seed: int
    start: FloatArray | None
    """`x0` in the unit box. It is evaluated first, and observed without a ticket."""
    typical: FloatArray = field(init=False)
    """A length scale for each axis."""

    def __post_init__(self) -> None:
        self.typical = self.options.space.typical_sizes(self.start)
        self.history.archive.expect_sizes(self.typical.tolist())

    @property
    def generation_limit(self) -> float:
        """`max_generations`, or infinity."""
        return self.options.max_generations or math.inf

    def progress(self, n_generations: int) -> float:
        """Return the used fraction of `max_evals` or of `max_generations`, whichever is larger."""
        evaluations = len(self.history.evaluations) / (self.options.max_evals or math.inf)
        return min(1.0, max(evaluations, n_generations / self.generation_limit))


class Basin(NamedTuple):
    """The best point of a basin, as an index in the archive."""

    archive_index: int
    is_minimum: bool
    n_descents: int  # How many local searches have ended there.


class Status(NamedTuple):
    """What a search has shown about its best point."""

    is_minimum: bool = False
    meets_stop: bool = False  # The stopping rule for `tol` holds.
    is_on_plateau: bool = False
    is_at_kink: bool = False  # The search has stopped where the outputs are not smooth.


class Search:
    """A search method. It must be deterministic, given its seed and the order of these calls.

    `load_journal` uses this base class, which proposes no point and never converges.
    """

    def __init__(self, setup: Setup) -> None:
        self.generations: list[Generation] = []
        """The finished generations. No point is asked for once there are `max_generations`."""

    def propose(self, ticket: int) -> FloatArray | None:
        """Return the next point of the box, or None while waiting for earlier tickets."""
        return None

    def observe(self, ticket: int | None, evaluation: Evaluation) -> None:
        """Record a result. Tickets come in any order, and an added point has none."""

    def has_converged(self) -> bool:
        """Return whether the rule for `tol` holds. This is not replayed, so it must be pure."""
        return False

    def needs_repeat(self, ticket: int) -> bool:
        """Return whether this proposal must be evaluated even if its point is known."""
        return False

    def minima(self, best: int) -> list[Basin]:
        """Return the basin of the archive's point `best`, and then the others, lowest first."""
        return []

    def centres(self, best: int) -> list[int]:
        """Return the archive's points around which the best mean of a noisy objective may lie."""
        return [basin.archive_index for basin in self.minima(best)[:2]]

    def status(self) -> Status:
        """Return what is known about the best point."""
        return Status()

    def far_and_diverged_axes(self, index: int) -> tuple[list[int], list[int]]:
        """Return the axes on which a point is far from `x0`, and those of them that are flat."""
        return [], []

    def jacobian(self) -> Jacobian | None:
        """Return a reliable Jacobian of the residuals at the best point, if one is known."""
        return None
