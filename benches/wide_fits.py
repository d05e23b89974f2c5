"""Generated fits of many parameters. Each function returns a model and its true parameters."""

import numpy as np
from scipy.linalg import expm, solve_banded


def spectrum(rng, d):
    """Overlapping peaks, each with a height, a place and a width."""
    x, places = np.linspace(0, d + 3, 8 * d), 3.0 * np.arange(1, d // 3 + 1)

    def model(p):
        height, shift, width = p.reshape(3, -1, 1)
        return np.sum(height / (1 + ((x - places[:, None] - shift) / width) ** 2), axis=0)

    return model, rng.uniform(0.6, 1.4, d // 3 * 3)


def conduction(rng, d):
    """Temperatures in a rod of `d` conductivities, with a source at each of three places."""
    sources = np.eye(d - 1)[:, [d // 5, d // 2, 4 * d // 5]]

    def model(p):
        return solve_banded((1, 1), np.array([-p[:-1], p[:-1] + p[1:], -p[1:]]), sources).ravel()

    return model, rng.uniform(0.5, 2, d)


def compartments(rng, d):
    """Amounts in a ring of compartments, with a rate each way between neighbours."""
    n = d // 2
    doses = np.eye(n)[:, ::3]

    def model(p):
        flows = np.roll(np.diag(p[:n]), 1, axis=0) + np.roll(np.diag(p[n:]), -1, axis=0)
        step = expm(0.5 * (flows - np.diag(flows.sum(axis=0))))
        return np.ravel([step @ doses, step @ step @ step @ doses])

    return model, rng.uniform(0.3, 2, 2 * n)


def modes(rng, d):
    """The natural frequencies of a chain of springs, with three sets of masses."""
    masses = rng.uniform(0.5, 2, (3, d, 1)) ** -0.5

    def model(p):
        stiffness = np.diag(p + np.append(p[1:], 0)) - np.diag(p[1:], 1) - np.diag(p[1:], -1)
        return np.sqrt(abs(np.linalg.eigvalsh(masses * stiffness * masses.mT))).ravel()

    return model, rng.uniform(0.5, 2, d)


def shadows(rng, d):
    """Light that passes through random paths of absorbing cells."""
    paths = rng.exponential(size=(3 * d, d)) * (rng.random((3 * d, d)) < 5 / d) / 5
    return lambda p: np.exp(-paths @ p), rng.uniform(0.3, 2, d)


def doses(rng, d):
    """Saturating responses of many substances, which share one baseline and one steepness."""
    dose = np.geomspace(0.1, 10, 7)[:, None]

    def model(p):
        top, half = p[2:].reshape(2, -1)
        return (p[0] + top / (1 + (half / dose) ** p[1])).ravel()

    return model, rng.uniform(0.5, 2, d // 2 * 2)


def network(rng, d):
    """Smooth, dense and mildly nonlinear."""
    inner, outer = rng.normal(size=(2 * d, d)) / np.sqrt(d), rng.normal(size=(3 * d, 2 * d))
    return lambda p: outer @ np.tanh(inner @ (p - 1)), rng.uniform(0.5, 2, d)


def products(rng, d):
    """Power laws in a few parameters each."""
    powers = rng.normal(size=(3 * d, d)) * (rng.random((3 * d, d)) < 4 / d) / 2
    return lambda p: np.exp(powers @ np.log(p)), rng.uniform(0.5, 2, d)


def decays(rng, d):
    """Separate curves, each with a size and a rate."""
    t = np.linspace(0, 3, 6)[:, None]
    return lambda p: (p[::2] * np.exp(-p[1::2] * t)).ravel(), rng.uniform(0.5, 2, d // 2 * 2)


REPORTED = [
    (spectrum, 30),
    (conduction, 40),
    (compartments, 30),
    (modes, 30),
    (shadows, 50),
    (doses, 40),
]
TUNING = [network, products, decays]


def posed(make, d, rng):
    """Return residuals with 0.1% of noise, bounds, a start within 30%, and the truth's squares."""
    model, true = make(rng, d)
    exact = model(true)
    noise = 1e-3 * exact.std() * rng.normal(size=exact.size)
    start = true * np.exp(rng.uniform(-0.3, 0.3, len(true)))
    return lambda p: model(p) - exact - noise, [(0.1, 5)] * len(true), start, noise @ noise
