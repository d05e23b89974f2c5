"""What a search method implements, and what the `Optimizer` gives it.

A search sees only the box of `Space`. The `Optimizer` rounds its proposals to the user's
parameters and answers for itself those that need no evaluation: repeats, and points that break a
constraint.
"""

import math
from dataclasses import dataclass, field
from typing import Protocol

from speciate._validation import FloatArray
from speciate.optimization.constraints import Constraints
from speciate.optimization.fits.jacobian import Jacobian
from speciate.optimization.history import Evaluation, Generation, History
from speciate.optimization.options import Options


@dataclass
class Setup:
    """What all methods share. `Optimizer.plan` replaces the options, for their two limits."""

    options: Options
    constraints: Constraints
    history: History
    seed: int
    start: FloatArray | None
    """`x0` in the box. The `Optimizer` evaluates it first and reports it with no ticket."""
    typical: FloatArray = field(init=False)
    """The size that each coordinate is expected to have."""

    def __post_init__(self) -> None:
        self.typical = self.options.space.typical_sizes(self.start)
        self.history.archive.expect_sizes(self.typical.tolist())

    @property
    def generation_limit(self) -> float:
        """`max_generations`, or infinity."""
        return self.options.max_generations or math.inf

    def progress(self, n_generations: int) -> float:
        """Return the larger spent share of `max_evals` and `max_generations`; 0 without either."""
        evaluations = len(self.history.evaluations) / (self.options.max_evals or math.inf)
        return min(1.0, max(evaluations, n_generations / self.generation_limit))


class Search(Protocol):
    """A search method. It must be deterministic, given its seed and the order of these calls."""

    generations: list[Generation]
    """The finished generations. The `Optimizer` stops asking once there are `max_generations`."""

    def propose(self, ticket: int) -> FloatArray | None:
        """Return the next point of the box, or None while waiting for earlier tickets."""

    def observe(self, ticket: int | None, evaluation: Evaluation) -> None:
        """Take the one answer to a ticket, in any order, or a point that was not proposed."""

    def has_converged(self) -> bool:
        """Return whether the stop that `tol` asks for holds."""

    # A method that cannot tell keeps the defaults of the rest.

    def needs_repeat(self, ticket: int) -> bool:
        """Return whether this proposal must be evaluated even if its point is known."""
        return False

    def minima(self) -> list[tuple[int, bool]]:
        """Return where in the archive local searches ended, best first, and if at a minimum."""
        return []

    def is_settled(self) -> bool:
        """Return whether the best point has been shown to be a minimum."""
        return False

    def drift(self, index: int) -> tuple[list[int], list[int]]:
        """Return the axes along which a point has strayed from `x0`, and the flat ones of them."""
        return [], []

    def finds_new_basins(self) -> bool:
        """Return whether the box may well hold basins that have not been seen."""
        return True

    def jacobian(self) -> Jacobian | None:
        """Return a sure Jacobian of the residuals at the best point, if one is at hand."""
        return None
