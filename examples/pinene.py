"""Fit five rate constants to the isomerisation of alpha-pinene, with their standard errors.

The measurements are Fuguitt and Hawkins's (1947), as used by Box, Hunter, MacGregor and Erjavec
(1973) and in the COPS benchmark, whose best sum of squares is 19.8722.

    python examples/pinene.py
"""

import numpy as np
from scipy.linalg import expm

from speciate import Real, calibrate

MINUTES = np.array([1230, 3060, 4920, 7800, 10680, 15030, 22620, 36420])
# Per cent of alpha-pinene, dipentene, allo-ocimene, pyronene and dimer.
MEASURED = np.array(
    [
        [88.35, 7.3, 2.3, 0.4, 1.75],
        [76.4, 15.6, 4.5, 0.7, 2.8],
        [65.1, 23.1, 5.3, 1.1, 5.8],
        [50.4, 32.9, 6.0, 1.5, 9.3],
        [37.5, 42.7, 6.0, 1.9, 12.0],
        [25.9, 49.1, 5.9, 2.2, 17.0],
        [14.0, 57.4, 5.1, 2.6, 21.0],
        [4.5, 63.1, 3.8, 2.9, 25.7],
    ]
)
# Each first-order reaction has a source and a product, given as columns of MEASURED.
REACTIONS = {"k1": (0, 1), "k2": (0, 2), "k3": (2, 3), "k4": (2, 4), "k5": (4, 2)}
BOUNDS = {name: Real(1e-7, 1e-2, log=True) for name in REACTIONS}


def composition(constants):
    """Return the percentage of each species at each time, with the shape of MEASURED."""
    rates = np.zeros((5, 5))
    for name, (source, product) in REACTIONS.items():
        rates[source, source] -= constants[name]
        rates[product, source] += constants[name]
    return 100 * expm(MINUTES[:, None, None] * rates)[:, :, 0]


def main():
    fit = calibrate(composition, MEASURED, BOUNDS, max_evals=150, rng=0)
    n_needed = 1 + np.argmax(fit.history["best"] <= 1.01 * fit.cost)
    print(f"Sum of squares {fit.sum_of_squares:.4f}; within 1% after {n_needed} evaluations")
    for name, value in fit.x.items():
        print(f"{name} = {value:.3e} +- {fit.stderr[name]:.1e} per minute")


if __name__ == "__main__":
    main()
