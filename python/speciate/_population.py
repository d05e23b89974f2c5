"""The population limit P_max, which every genetic algorithm in the package obeys."""

import math

from speciate._validation import positive_number, real_number, whole_number


def population_limit(
    population_size: int = 20,
    crossover_rate: float = 0.4,
    mutation_rate: float = 0.1,
    coefficient: float = 2.0,
) -> int:
    """Return P_max = C_p P_0 (1 + r_c)(1 + r_m), rounded up (Nopiah et al., Eq. 5).

    Parameters
    ----------
    population_size : the first generation's size, P_0.
    crossover_rate, mutation_rate : r_c and r_m, each from 0 to 1.
    coefficient : C_p, above zero.

    Examples
    --------
    >>> population_limit(20, 0.4, 0.1, 2.0)
    62
    """
    limit = (
        positive_number("the population coefficient", coefficient)
        * whole_number("population_size", population_size, 1)
        * (1 + real_number("crossover_rate", crossover_rate, 0, 1))
        * (1 + real_number("mutation_rate", mutation_rate, 0, 1))
    )
    return max(1, round_up(real_number("the population limit", limit)))


def round_up(count: float) -> int:
    """Return a product of sizes and rates as a head count."""
    # Without the first rounding, 50 * 1.1 = 55.00000000000001 would become 56.
    return math.ceil(round(count, 9))
