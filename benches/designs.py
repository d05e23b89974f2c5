"""Problems with simulated constraints. Each returns a value, and margins that must not be negative.

The reported ones are three classic designs and pymoo's G problems without equalities. The search
was tuned on the others: further designs, some of Hock and Schittkowski's, and generated ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import sqrt


class Design(NamedTuple):
    simulate: Callable
    bounds: list
    best: float


def welded_beam(x):
    weld, length, height, width = x
    radius = sqrt(length**2 + (weld + height) ** 2) / 2
    inertia = 2 * sqrt(2) * weld * length * (length**2 / 12 + (weld + height) ** 2 / 4)
    direct, torsion = 6000 / sqrt(2) / weld / length, 6000 * (14 + length / 2) * radius / inertia
    shear = sqrt(direct**2 + direct * torsion * length / radius + torsion**2)
    buckling = 4.013 * 30e6 * height * width**3 / 6 / 196 * (1 - height / 28 * sqrt(30 / 48))
    cost = 1.10471 * weld**2 * length + 0.04811 * height * width * (14 + length)
    stress, deflection = 504_000 / width / height**2, 2.1952 / width / height**3
    limits = [shear / 13_600, stress / 30_000, deflection / 0.25]
    return cost, [*(1 - np.array(limits)), width - weld, buckling / 6000 - 1]


def pressure_vessel(x):
    shell, head, r, length = x
    cost = 0.6224 * shell * r * length + 1.7781 * head * r**2
    cost += shell**2 * (3.1661 * length + 19.84 * r)
    volume = np.pi * r**2 * (length + 4 * r / 3)
    return cost, [shell - 0.0193 * r, head - 0.00954 * r, volume / 1_296_000 - 1]


def spring(x):
    wire, coil, turns = x
    shear = (4 * coil**2 - wire * coil) / 12_566 / (coil * wire**3 - wire**4) + 1 / 5108 / wire**2
    margins = [coil**3 * turns / 71_785 / wire**4 - 1, 1 - shear]
    margins += [140.45 * wire / coil**2 / turns - 1, 1 - (wire + coil) / 1.5]
    return (turns + 2) * coil * wire**2, margins


def reported():
    from pymoo.problems import get_problem

    yield "Welded beam", Design(welded_beam, [(0.1, 2), (0.1, 10), (0.1, 10), (0.1, 2)], 1.724852)
    yield "Vessel", Design(pressure_vessel, [(0.0625, 6.1875)] * 2 + [(10, 200)] * 2, 5885.33)
    yield "Spring", Design(spring, [(0.05, 2), (0.25, 1.3), (2, 15)], 0.012665)
    for number in range(1, 25):
        if not (problem := get_problem(f"g{number}")).n_eq_constr:

            def simulate(x, problem=problem):
                value, violations = problem.evaluate(x, return_values_of=["F", "G"])
                return value[0], -violations

            bounds = list(zip(problem.xl, problem.xu, strict=True))
            yield f"G{number}", Design(simulate, bounds, problem.pareto_front().item())


def speed_reducer(x):
    b, m, z, l1, l2, d1, d2 = x
    mass = 0.7854 * b * m**2 * (3.3333 * z**2 + 14.9334 * z - 43.0934) - 1.508 * b * (d1**2 + d2**2)
    mass += 7.4777 * (d1**3 + d2**3) + 0.7854 * (l1 * d1**2 + l2 * d2**2)
    used = [27 / b / m**2 / z, 397.5 / b / (m * z) ** 2, m * z / 40, 5 * m / b, b / 12 / m]
    used += [1.93 * l1**3 / m / z / d1**4, sqrt((745 * l1 / m / z) ** 2 + 16.9e6) / 110 / d1**3]
    used += [1.93 * l2**3 / m / z / d2**4, sqrt((745 * l2 / m / z) ** 2 + 157.5e6) / 85 / d2**3]
    return mass, 1 - np.array([*used, (1.5 * d1 + 1.9) / l1, (1.1 * d2 + 1.9) / l2])


def truss(x):
    a, b = x
    stresses = np.array([sqrt(2) * a + b, b]) / (sqrt(2) * a**2 + 2 * a * b)
    return 100 * (2 * sqrt(2) * a + b), [*(1 - stresses), 1 - 1 / (a + sqrt(2) * b)]


def cantilever(x):
    return 0.0624 * x.sum(), [1 - np.dot([61, 37, 19, 7, 1], x**-3.0)]


def column(x):
    d, t = x
    return 9.8 * d * t + 2 * d, [1 - 1.59 / d / t, 1 - 47.4 / (d * t * (d**2 + t**2))]


def rosen_suzuki(x):
    squares = np.array([[1, 1, 1, 1], [1, 2, 1, 2], [2, 1, 1, 0]]) @ x**2
    linear = np.array([[1, -1, 1, -1], [-1, 0, 0, -1], [2, -1, 0, -1]]) @ x
    return np.dot([1, 1, 2, 1], x**2) + np.dot([-5, -5, -21, 7], x), [8, 10, 5] - squares - linear


def hs104(x):
    cost = 0.4 * ((x[0] / x[6]) ** 0.67 + (x[1] / x[7]) ** 0.67) + 10 - x[0] - x[1]
    used = 4 * x[2:4] / x[4:6] + 2 / x[2:4] ** 0.71 / x[4:6] + 0.0588 * x[6:] / x[2:4] ** 1.3
    return cost, 1 - np.append(used, 0.0588 * x[4:6] * x[6:] + 0.1 * x[:2].cumsum())


def hs34(x):
    return -x[0], x[1:] - np.exp(x[:2])


def hs64(x):
    return np.dot([5, 20, 10], x) + np.dot([5e4, 7.2e4, 1.44e5], 1 / x), [
        1 - [4, 32, 120] @ (1 / x)
    ]


def hs23(x):
    a, b = x
    return x @ x, [a + b - 1, x @ x - 1, 9 * a**2 + b**2 - 9, a**2 - b, b**2 - a]


_SHAFTS = [(2.6, 3.6), (0.7, 0.8), (17, 28), (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5, 5.5)]
TUNING = {
    "speed reducer": Design(speed_reducer, _SHAFTS, 2994.47),
    "truss": Design(truss, [(0.01, 1)] * 2, 263.896),
    "cantilever": Design(cantilever, [(0.5, 30)] * 5, 1.33996),
    "column": Design(column, [(2, 14), (0.2, 0.8)], 26.48),
    "HS43": Design(rosen_suzuki, [(-10, 10)] * 4, -44),
    "HS104": Design(hs104, [(0.1, 10)] * 8, 3.95116),
    "HS34": Design(hs34, [(0, 5), (0, 10), (0, 10)], -0.834032),
    "HS64": Design(hs64, [(10, 500)] * 3, 6299.84),
    "HS23": Design(hs23, [(0, 50)] * 2, 2),
}


def generated(rng):
    """A convex problem, in the parameters or in their logarithms, around a known optimum."""
    d, is_log = rng.integers(2, 17), rng.random() < 0.5
    n_at_bound = rng.choice([0, d // 2])
    n_active = rng.integers(1, d - n_at_bound + 1)
    m, best = n_active + rng.integers(4), rng.uniform(0.1, 0.9, d)
    best[:n_at_bound] = 0.05
    normals, bends = rng.normal(size=(m, d)), rng.exponential(size=(m + 1, d)) ** 2
    normals *= np.sign(normals.sum(axis=1, keepdims=True)) * (0.3 + (rng.random((m, d)) < 0.6))
    slope = rng.uniform(0.2, 1, n_active) @ normals[:n_active]
    slope[:n_at_bound] += 10 ** rng.uniform(-1.5, 0.5, n_at_bound)
    slack, units = rng.uniform(0.1, 1, m) * (np.arange(m) >= n_active), 10 ** rng.uniform(-1, 3, m)
    power = rng.choice([1, 2])

    def simulate(x):
        y = np.log(x / best) if is_log else 2 * (x - best)
        value = (slope @ y + 0.3 * bends[m] @ y ** (2 * power) / sqrt(d)) / np.linalg.norm(slope)
        violations = 0.3 * bends[:m] @ y**2 / sqrt(d) - normals @ y - slack
        if is_log:
            return np.exp(value / 2), -units * np.expm1(violations / 3)
        return 1 + value, -units * violations

    return Design(simulate, [(0.05, 1)] * d, 1.0)
