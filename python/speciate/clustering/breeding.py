"""The head count of a generation in the classic method: how many survive, how many are born."""

from bisect import bisect_right
from dataclasses import dataclass

from speciate._population import round_up


def offspring_count(n_parents: int, rate: float) -> int:
    """Return `rate * n_parents`, rounded up."""
    return round_up(rate * n_parents)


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
