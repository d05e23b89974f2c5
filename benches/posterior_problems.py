"""The fits of compare_posteriors.py, and their posteriors from long chains on the real model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import nist
import numpy as np
import scipy.optimize
from tuning_suites import CURVES, TIMES

PROBABILITIES = [0.025, 0.975]


@dataclass
class Fit:
    residuals: Callable
    bounds: list
    start: np.ndarray
    best: np.ndarray

    @cached_property
    def is_correlated(self):
        """The documented test for correlated noise, at the best point."""
        r = self.residuals(self.best)
        return r[1:] @ r[:-1] / (r @ r) >= max(0.3, 2.33 / np.sqrt(len(r) - 1))

    def log_density(self, points):
        """Return the log posterior of each row, with the noise's parameters integrated out."""
        low, high = np.transpose(self.bounds)
        rho = np.sin(np.linspace(0, np.pi / 2, 32, endpoint=False) if self.is_correlated else [0])
        with np.errstate(all="ignore"):
            r = self.residuals(points.T[..., None])
            sums = [np.sum(a * b, 1) for a, b in [(r, r), (r[:, 1:], r[:, :-1]), [r[:, 1:-1]] * 2]]
            squares = np.transpose(sums) @ [rho**0, -2 * rho, rho**2]
            terms = np.log1p(-(rho**2)) / 2 - r.shape[1] / 2 * np.log(squares)
            density = terms.max(1) + np.log(np.exp(terms - terms.max(1, keepdims=True)).sum(1))
        is_inside = ((points >= low) & (points <= high)).all(axis=1)
        return np.where(is_inside & np.isfinite(density), density, -np.inf)

    def near_best(self, count, rng):
        """Return points within a tenth of a standard error of the best one."""
        jacobian = scipy.optimize.approx_fprime(self.best, self.residuals, 1e-7 * abs(self.best))
        r, size = self.residuals(self.best), len(self.best)
        root = np.linalg.inv(np.linalg.qr(jacobian, "r")) * np.sqrt(r @ r / (len(r) - size))
        low, high = np.transpose(self.bounds)
        points = self.best + 0.1 * rng.normal(size=(count, size)) @ root.T
        return np.clip(points, low + 1e-9 * (high - low), high - 1e-9 * (high - low))

    @np.errstate(all="ignore")
    def true_ends(self, n_chains=200):
        """Return the intervals' ends from differential-evolution chains on the real model.

        The run doubles in length until its ends move by less than 0.02 of the interval.
        """
        rng = np.random.default_rng(0)
        x = self.near_best(n_chains, rng)
        density, states = self.log_density(x), [x.copy()]
        has_logs = (np.prod(self.bounds, axis=1) > 0).all()
        for step in range(1, 2**17 + 1):
            if step % 256 == 1:
                chosen = rng.integers(len(states) // 2, len(states), 8)
                past = np.concatenate([states[index] for index in chosen])
                logs = np.log(abs(past)) if has_logs else past
                ridges = Ridge(past), Ridge(logs)
            if step % 2 and has_logs:
                new = np.sign(x) * np.exp(ridges[1].step(np.log(abs(x)), rng))
                log_jacobian = np.log(new / x).sum(axis=1)
            else:
                new, log_jacobian = ridges[0].step(x, rng), 0
            new_density = self.log_density(new)
            is_accepted = np.log(rng.random(n_chains)) < new_density - density + log_jacobian
            x[is_accepted], density[is_accepted] = new[is_accepted], new_density[is_accepted]
            if step % 16 == 0:
                states.append(x.copy())
            if step >= 2**13 and step.bit_count() == 1:
                found = ends(np.array(states))
                if error(ends(np.array(states[: len(states) // 2])), found) < 0.02:
                    break
        return found


class Ridge:
    """Differential-evolution steps that can follow a curve through some past states."""

    def __init__(self, past):
        self.past, standardised = past, (past - past.mean(0)) / past.std(0)
        widest = np.linalg.svd(standardised, full_matrices=False)[2][0]
        self.direction = widest / past.std(0) / np.std(standardised @ widest)
        self.origin = past.mean(0) @ self.direction
        self.curve = np.linalg.lstsq(self.powers(past), past)[0]

    def powers(self, x):
        return np.vander(x @ self.direction - self.origin, 6)

    def bend(self, x):
        """The curve's nonlinear part. It is orthogonal to `direction`, so it keeps volumes."""
        return self.powers(x)[:, :-2] @ self.curve[:-2]

    def step(self, x, rng):
        first, second = self.past[rng.integers(len(self.past), size=(2, len(x)))]
        length, follows = 10 ** rng.uniform(-1.5, 0, (len(x), 1)), rng.integers(2, size=(len(x), 1))
        straight = x + length * (first - second - follows * (self.bend(first) - self.bend(second)))
        return straight + follows * (self.bend(straight) - self.bend(x))


def ends(chain):
    """Return the ends of each 95% interval, with shape (2, parameters), after a burn-in."""
    kept = chain[len(chain) // 4 :]
    return np.quantile(kept.reshape(-1, chain.shape[-1]), PROBABILITIES, axis=0)


def error(found, true):
    """Return the largest error of an end, as a fraction of the true interval."""
    return float((abs(found - true) / (true[1] - true[0])).max())


def nist_fits(folder):
    """Yield NIST's fits of up to 7 parameters. Lanczos1's residuals are only rounding."""
    for path in sorted(folder.glob("fits/nist/*.dat")):
        reference = nist.load(path)
        if len(reference.certified) <= 7 and path.stem != "Lanczos1":
            start, best = reference.starts[1], reference.certified
            bounds = reference.box
            if path.stem.startswith(
                "Lanczos"
            ):  # A chain cannot find the permutations of the rates.
                bounds[1::2] = (0.1, 2), (2, 4.5), (4.5, 50)
            yield path.stem, Fit(reference.residuals, bounds, start, best)


def tuning_fits():
    """Yield synthetic fits, with few enough points and enough noise to be far from normal."""
    for number, (size, curve) in enumerate(CURVES * 2):
        rng = np.random.default_rng([22, number])
        true, times = np.exp(rng.uniform(-0.7, 0.7, size)), TIMES[:: rng.integers(1, 4)]
        exact = curve(true, times)
        measured = rng.normal(exact, 10 ** rng.uniform(-2, -0.8) * exact.std())

        def residuals(p, curve=curve, times=times, measured=measured):
            with np.errstate(all="ignore"):
                return curve(p, times) - measured

        bounds = list(zip(true / 6, true * 6, strict=True))
        if number % len(CURVES) == 4:  # The two exponentials must not be able to swap places.
            bounds[1], bounds[3] = (0.25, bounds[1][1]), (bounds[3][0], 2.5)
        best = scipy.optimize.least_squares(residuals, true, bounds=np.transpose(bounds)).x
        yield f"curve {number}", Fit(residuals, bounds, true, best)
