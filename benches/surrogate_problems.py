"""The problems of compare_surrogates.py. They are for reporting, so nothing is tuned on them."""

from collections.abc import Callable
from typing import NamedTuple
from zlib import crc32

import numpy as np
from pymoo.indicators.hv import HV
from scipy.optimize import rosen

# Solvers end on their constraints, to within rounding on either side.
SLACK = 1e-6


def digits(*rows):
    return np.array([row.split() for row in rows], dtype=float)


HARTMANN = {
    3: (
        digits("3 10 30", ".1 10 35", "3 10 30", ".1 10 35"),
        digits("3689 1170 2673", "4699 4387 7470", "1091 8732 5547", "381 5743 8828"),
    ),
    6: (
        digits("10 3 17 3.5 1.7 8", ".05 10 17 .1 8 14", "3 3.5 1.7 10 17 8", "17 8 .05 10 .1 14"),
        digits(
            "1312 1696 5569 124 8283 5886",
            "2329 4135 8307 3736 1004 9991",
            "2348 1451 3522 2883 3047 6650",
            "4047 8828 8732 5743 1091 381",
        ),
    ),
}
SHEKEL = digits("4 1 8 6 3 2 5 8 6 7", "4 1 8 6 7 9 3 1 2 3.6")[[0, 1, 0, 1]].T
METHODS = digits(".7 .3 .6", ".2 .8 .4", ".5 .6 .2", ".3 .2 .8", ".8 .7 .7")


def hartmann(x):
    rates, centres = HARTMANN[len(x)]
    return -np.exp(-np.sum(rates * (x - centres / 1e4) ** 2, axis=1)) @ [1, 1.2, 3, 3.2]


def shekel(x):
    widths = np.array([1, 2, 2, 4, 4, 6, 3, 7, 5, 5]) / 10
    return -np.sum(1 / (np.sum((x - SHEKEL) ** 2, axis=1) + widths))


def branin(x):
    valley = x[1] - 5.1 / (4 * np.pi**2) * x[0] ** 2 + 5 / np.pi * x[0] - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10


def levy(x):
    w = 1 + (x - 1) / 4
    middle = np.sum((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2))
    last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    return np.sin(np.pi * w[0]) ** 2 + middle + last


def ackley(x):
    funnel = 20 - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2)))
    return funnel + np.e - np.exp(np.mean(np.cos(2 * np.pi * x)))


def camel(x):
    a, b = x
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + 4 * (b**2 - 1) * b**2


def styblinski_tang(x):
    return np.sum(x**4 - 16 * x**2 + 5 * x) / 2


def fonseca(x):
    return [1 - np.exp(-np.sum((x - sign / np.sqrt(len(x))) ** 2)) for sign in (1, -1)]


def kursawe(x):
    first = -10 * np.sum(np.exp(-0.2 * np.hypot(x[:-1], x[1:])))
    return [first, np.sum(abs(x) ** 0.8 + 5 * np.sin(x**3))]


def poloni(x):
    sines, cosines = np.sin(x) - np.sin([1, 2]), np.cos(x) - np.cos([1, 2])
    errors = sines @ [[0.5, 1.5], [1, 2]] - cosines @ [[2, 1], [1.5, 0.5]]
    return [1 + errors @ errors, (x[0] + 3) ** 2 + (x[1] + 1) ** 2]


def dtlz2(x):
    """Absolute values keep the front in the first octant when the box is shifted."""
    a, b = x[:2] * np.pi / 2
    direction = np.abs([np.cos(a) * np.cos(b), np.cos(a) * np.sin(b), np.sin(a)])
    return list(direction * (1 + np.sum((x[2:] - 0.5) ** 2)))


def townsend(x):
    t = np.arctan2(*x)
    width = np.cos(t * np.arange(1, 5)) @ [2, -1 / 2, -1 / 4, -1 / 8]
    value = -(np.cos((x[0] - 0.1) * x[1]) ** 2) - x[0] * np.sin(3 * x[0] + x[1])
    return [value, width**2 + 4 * np.sin(t) ** 2 - x @ x]


def gardner(x):
    return [np.sin(x[0]) + x[1], -0.95 - np.prod(np.sin(x))]


def simionescu(x):
    return [0.1 * x[0] * x[1], (1 + 0.2 * np.cos(8 * np.arctan2(*x))) ** 2 - x @ x]


def rosen_suzuki(x):
    squares = digits("1 1 2 1", "-1 -1 -1 -1", "-1 -2 -1 -2", "-2 -1 -1 0")
    slopes = digits("-5 -5 -21 7", "-1 1 -1 1", "1 0 0 1", "-2 1 0 1")
    return squares @ x**2 + slopes @ x + [0, 8, 10, 5]


def five_methods(x):
    method = int(x[3])
    return 0.1 * method + (x[:3] - METHODS[method]) ** 2 @ [6, 4, 2]


def branin_variants(x):
    """One category moves the function, and the other scales it."""
    return branin(x[:2] - [1.5 * x[2], 0]) * (1 + 0.5 * x[3]) + 2 * x[2]


def coupled_bowl(x):
    return np.sum(np.cumsum(x - [0.4, -1.3, 2, -3, 1]) ** 2)


class Problem(NamedTuple):
    function: Callable  # Returns the objectives, and then margins that are >= 0 if feasible.
    bounds: list
    optimum: list  # Stays inside the shifted box. For a front, it is a point of the Pareto set.
    budget: int
    batch: int = 1
    types: str = ""  # A letter for each parameter: real, integer or category.
    noise: Callable | None = None  # The standard deviation, given the true value.
    size: int = 0  # The number of parameters, including those that have no effect.
    corners: tuple = ()  # Hypervolume is a share of the box between these two points.


BRANIN = branin, [(-5, 10), (0, 15)], [np.pi, 2.275]
CAMEL = camel, [(-3, 3), (-2, 2)], [0.089842, -0.712656]
HARTMANN3 = hartmann, [(0, 1)] * 3, [0.114589, 0.555649, 0.852547]
HARTMANN6 = hartmann, [(0, 1)] * 6, [0.20169, 0.150011, 0.476874, 0.275332, 0.311652, 0.657301]
BOWL = lambda x: 1 + x**2 @ [1, 2, 3, 4, 5] / 3, [(-2, 2)] * 5, [0] * 5
KINDS = {
    "multimodal": {
        "Branin": Problem(*BRANIN, 30),
        "Shekel": Problem(shekel, [(0, 10)] * 4, [4.000747, 3.999509] * 2, 60),
        "Ackley-4": Problem(ackley, [(-15, 15)] * 4, [0] * 4, 60),
        "Levy-5": Problem(levy, [(-10, 10)] * 5, [1] * 5, 80),
        "Hartmann-6": Problem(*HARTMANN6, 80),
    },
    "batches": {
        "Hartmann-3 by 4": Problem(*HARTMANN3, 40, 4),
        "Styblinski-Tang-4 by 4": Problem(styblinski_tang, [(-5, 5)] * 4, [-2.903534] * 4, 64, 4),
        "Rosenbrock-3 by 8": Problem(rosen, [(-2, 2)] * 3, [1] * 3, 64, 8),
        "Hartmann-6 by 8": Problem(*HARTMANN6, 80, 8),
    },
    "fronts": {
        "Fonseca-3": Problem(fonseca, [(-2, 2)] * 3, [0] * 3, 40, corners=([0, 0], [1, 1])),
        "Poloni": Problem(poloni, [(-np.pi, np.pi)] * 2, [1, 2], 40, corners=([1, 0], [18, 28])),
        "Kursawe": Problem(kursawe, [(-5, 5)] * 3, [0] * 3, 60, corners=([-20, -12], [-10, 5])),
        "DTLZ2-5": Problem(dtlz2, [(0, 1)] * 5, [0.5] * 5, 40, corners=([0] * 3, [1.1] * 3)),
    },
    "constraints": {
        "Townsend": Problem(townsend, [(-2.25, 2.25), (-2.5, 1.75)], [2.0052927, 1.1944529], 40),
        "Gardner": Problem(gardner, [(0, 6)] * 2, [1.5 * np.pi, np.arcsin(0.95)], 40),
        "Simionescu": Problem(simionescu, [(-1.25, 1.25)] * 2, [0.72**0.5, -(0.72**0.5)], 40),
        "Rosen-Suzuki": Problem(rosen_suzuki, [(-4, 4)] * 4, [0, 1, 2, -1], 40),
    },
    "mixed": {
        "Five methods": Problem(
            five_methods, [(0, 1)] * 3 + [(0, 4)], [*METHODS[0], 0], 50, types="rrrc"
        ),
        "Branin variants": Problem(
            branin_variants, BRANIN[1] + [(0, 2)] * 2, [*BRANIN[2], 0, 0], 50, types="rrcc"
        ),
        "Integer bowl": Problem(
            coupled_bowl, [(-8, 8)] * 5, [0.4, -1.3, 2, -3, 1], 50, types="rriii"
        ),
        "Integer Levy-4": Problem(levy, [(-10, 10)] * 4, [1] * 4, 60, types="riri"),
    },
    "noise": {
        "Bowl-5, noise 20%": Problem(*BOWL, 80, noise=lambda value: 0.2 * value),
        "Branin, noise 1": Problem(*BRANIN, 50, noise=lambda value: 1.0),
        "Camel, noise 0.1": Problem(*CAMEL, 50, noise=lambda value: 0.1),
        "Hartmann-3, noise 0.1": Problem(*HARTMANN3, 60, noise=lambda value: 0.1),
    },
    "few of many": {
        "Branin in 20": Problem(*BRANIN, 50, size=20),
        "Levy-4 in 30": Problem(levy, [(-10, 10)] * 4, [1] * 4, 70, size=30),
        "Hartmann-6 in 50": Problem(*HARTMANN6, 100, size=50),
        "Hartmann-3 in 100": Problem(*HARTMANN3, 100, size=100),
    },
}


class Run:
    """One solver's run on a problem. The seed gives every solver the same box and noise."""

    def __init__(self, name, problem, seed):
        self.problem, self.seed, self.budget, self.outputs = problem, seed, problem.budget, []
        self.rng = rng = np.random.default_rng([crc32(name.encode()), seed])
        low, high = np.array(problem.bounds, dtype=float).T
        optimum, width = np.array(problem.optimum, dtype=float), high - low
        types = np.array(list(problem.types or "r" * len(low)))
        # The box moves by 5% to 20% of its width, and the other way if it would lose the optimum.
        shift = width * rng.uniform(0.05, 0.2, len(low)) * rng.choice([-1, 1], len(low))
        shift[abs(optimum - (low + high) / 2 - shift) > 0.48 * width] *= -1
        shift = np.select([types == "r", types == "i"], [shift, shift.round()], 0)
        self.labels = {i: rng.permutation(int(high[i]) + 1) for i in np.flatnonzero(types == "c")}

        size = problem.size or len(low)
        self.active = rng.permutation(size)[: len(low)]
        self.low, self.high, self.types = np.zeros(size), np.ones(size), np.full(size, "r")
        self.low[self.active], self.high[self.active] = low + shift, high + shift
        self.types[self.active] = types
        self.centre = self.scaled(np.full(size, 0.5))
        self.n_objectives = len(problem.corners[0]) if problem.corners else 1
        best = np.atleast_1d(problem.function(optimum))
        self.n_constraints = len(best) - self.n_objectives
        self.best = 0 if problem.corners else best[0]

    def scaled(self, unit):
        """Map points of the unit box to this one."""
        discrete = self.types != "r"
        x = self.low + unit * (self.high - self.low + discrete)
        return np.where(discrete, np.floor(x), x)

    def exact(self, x):
        x = np.array(x, dtype=float)[self.active]
        for index, labels in self.labels.items():
            x[index] = labels[round(x[index])]
        return np.atleast_1d(self.problem.function(x))

    def evaluate(self, x):
        output = self.exact(x)
        if self.problem.noise:
            output = output + self.problem.noise(output[0]) * self.rng.normal()
        self.outputs.append(output)
        return output

    @property
    def left(self):
        return self.budget - len(self.outputs)

    def scale(self):
        """The median distance of a random point's value from the optimum, or 1 for a front."""
        if self.problem.corners:
            return 1
        points = self.scaled(np.random.default_rng(0).random((100, len(self.low))))
        return np.median([abs(self.exact(x)[0] - self.best) for x in points])

    def score(self, returned):
        """The regret, or minus the hypervolume. Evaluations beyond the budget do not count."""
        if self.problem.noise:
            return self.exact(returned)[0] - self.best
        outputs = np.array(self.outputs[: self.budget])
        if self.problem.corners:
            ideal, reference = np.array(self.problem.corners)
            return -HV(ref_point=np.ones(len(ideal)))((outputs - ideal) / (reference - ideal))
        feasible = np.all(outputs[:, 1:] >= -SLACK, axis=1)
        return outputs[feasible, 0].min(initial=np.inf) - self.best
