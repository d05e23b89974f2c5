"""The head count of a generation in the classic method: how many survive, how many are born."""

import math
from bisect import bisect_right
from dataclasses import dataclass


def offspring_count(n_parents: int, rate: float) -> int:
    """Return `rate * n_parents`, rounded up."""
    # Without the first rounding, 0.07 * 100 = 7.000000000000001 would become 8.
    return math.ceil(round(rate * n_parents, 9))


@dataclass(frozen=True)
class Rates:
    """The paper's r_c and r_m."""

    crossover: float
    mutation: float

    def offspring(self, n_parents: int) -> tuple[int, int]:
        """Return the numbers of children and of mutants, counted as the paper derives Eq. 5."""
        children = offspring_count(n_parents, self.crossover)
        return children, offspring_count(n_parents + children, self.mutation)

    def most_parents(self, limit: int) -> int:
        """Return the most parents that stay within `limit` together with their offspring."""
        return bisect_right(range(1, limit + 1), limit, key=lambda n: n + sum(self.offspring(n)))
