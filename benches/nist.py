"""NIST's 27 reference problems for nonlinear regression, read from their published .dat files."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Reference:
    residuals: Callable
    starts: np.ndarray
    errors: np.ndarray
    squares: float
    certified: np.ndarray

    @property
    def box(self):
        """From a tenth of the starts to ten times, and on to a best value of the other sign."""
        beyond = np.where(
            (self.certified * self.starts < 0).all(axis=0), self.certified, self.starts
        )
        ends = np.concatenate([self.starts / 10, self.starts * 10, beyond * 10])
        return list(zip(ends.min(axis=0), ends.max(axis=0), strict=True))


def load(path):
    text = path.read_text()
    left, formula = re.search(r"^ *(y|log\[y\]) += (.*?)\+ +e\s", text, re.M | re.S).groups()
    code = compile(" ".join(formula.split()).replace("[", "(").replace("]", ")"), path, "eval")
    rows = np.loadtxt(re.findall(r"^ +b\d+ = (.*)", text, re.M))
    y, *xs = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:]).T
    known = {name: getattr(np, name) for name in ("exp", "sin", "cos", "arctan", "pi")}
    known |= {"x": xs[0], "x1": xs[0], "x2": xs[-1], "__builtins__": {}}
    measured = y if left == "y" else np.log(y)

    def residuals(b):
        with np.errstate(all="ignore"):
            return eval(code, known, {f"b{i}": each for i, each in enumerate(b, 1)}) - measured

    squares = float(re.search(r"Residual Sum of Squares: +(\S+)", text)[1])
    return Reference(residuals, rows[:, :2].T, rows[:, 3], squares, rows[:, 2])
