"""Eight published least-squares problems (COPS 3 and NIST StRD), in log10 of their parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.integrate import odeint


@dataclass(frozen=True)
class Fit:
    name: str
    residuals: Callable
    box: np.ndarray
    best: float


def pinene(y, _, p):
    return [
        -(p[0] + p[1]) * y[0],
        p[0] * y[0],
        p[1] * y[0] - (p[2] + p[3]) * y[2] + p[4] * y[4],
        p[2] * y[2],
        p[3] * y[2] - p[4] * y[4],
    ]


def gasoil(y, _, p):
    return [-(p[0] + p[2]) * y[0] ** 2, p[0] * y[0] ** 2 - p[1] * y[1]]


def methanol(y, _, p):
    q = (p[1] + p[4]) * y[0] + y[1]
    return [
        -(2 * p[1] - p[0] * y[1] / q + p[2] + p[3]) * y[0],
        p[0] * y[0] * (p[1] * y[0] - y[1]) / q + p[2] * y[0],
        p[0] * y[0] * (y[1] + p[4] * y[0]) / q + p[3] * y[0],
    ]


def thurber(b, x):
    return np.polyval(b[3::-1], x) / (1 + x * np.polyval(b[:3:-1], x))


# name: (rates, initial state, best sum of squares, box)
KINETICS = {
    "pinene": (pinene, [100, 0, 0, 0, 0], 19.872167, [(-7, -2)] * 5),
    "gasoil": (gasoil, [1, 0], 5.2365958e-3, [(-2, 2)] * 3),
    "methanol": (methanol, [1, 0, 0], 9.02229e-3, [(-3, 1.5)] * 5),
}
# name: (model, best sum of squares, box)
CURVES = {
    "MGH09": (
        lambda b, x: b[0] * (x**2 + b[1] * x) / (x**2 + b[2] * x + b[3]),
        3.0750560385e-4,
        [(-2, 1.7)] * 4,
    ),
    "Rat43": (
        lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)) ** (1 / b[3]),
        8786.4049080,
        [(2, 3.5), (-1, 1.3), (-1, 0.5), (-1, 0.7)],
    ),
    "MGH10": (
        lambda b, x: b[0] * np.exp(b[1] / (x + b[2])),
        87.945855171,
        [(-4, 1), (2, 6), (1, 5)],
    ),
    "Thurber": (thurber, 5642.7082397, [(2, 4)] * 3 + [(1, 3), (-1, 1), (-1.5, 0.5), (-2.5, -0.5)]),
    "BoxBOD": (lambda b, x: b[0] * (1 - np.exp(-b[1] * x)), 1168.0088766, [(0, 3), (-2, 1)]),
}


def load(name, folder):
    """Return the fit whose data are in `folder/name.csv`: a header, then the abscissa first."""
    table = np.loadtxt(Path(folder) / f"{name}.csv", delimiter=",", skiprows=1)
    abscissa, measured = table[:, 0], table[:, 1:]
    if name in KINETICS:
        rates, initial, best, box = KINETICS[name]

        def predict(p):
            return odeint(rates, initial, [0, *abscissa], (p.tolist(),), rtol=1e-10, atol=1e-12)[1:]
    else:
        model, best, box = CURVES[name]

        def predict(p):
            return model(p, abscissa)[:, None]

    def residuals(logs):
        with np.errstate(all="ignore"):
            return (predict(10.0**logs) - measured).ravel()

    return Fit(name, residuals, np.array(box, dtype=float), best)
