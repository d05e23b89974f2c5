"""The population limit P_max, which every genetic algorithm in the package obeys."""

import math

from speciate._validation import check_integer, check_positive, check_real


def population_limit(
    population_size: int = 20,
    crossover_rate: float = 0.4,
    mutation_rate: float = 0.1,
    coefficient: float = 2.0,
) -> int:
    """Return the maximum size of a population, by Eq. 5 of Nopiah et al.

    The limit is P_max = C_p P_0 (1 + r_c)(1 + r_m), rounded up.

    Parameters
    ----------
    population_size : P_0, the size of the first generation.
    crossover_rate, mutation_rate : r_c and r_m, each from 0 to 1.
    coefficient : the population coefficient C_p, above zero.

    Examples
    --------
    >>> population_limit(20, 0.4, 0.1, 2.0)
    62
    """
    limit = (
        check_positive("The population coefficient", coefficient)
        * check_integer("population_size", population_size, 1)
        * (1 + check_real("crossover_rate", crossover_rate, 0, 1))
        * (1 + check_real("mutation_rate", mutation_rate, 0, 1))
    )
    return max(1, round_up(check_real("The population limit", limit)))


def round_up(count: float) -> int:
    """Round a number of individuals up to an integer, ignoring floating-point error."""
    # Without the first rounding, 50 * 1.1 = 55.00000000000001 would become 56.
    return math.ceil(round(count, 9))
