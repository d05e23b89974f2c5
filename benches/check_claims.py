"""Whether `converged` and `feasible` are true, on random convex problems in 2 to 6 dimensions.

A claim of convergence is false if SLSQP, on a smooth form of the problem, finds a feasible point
that is better by over 1e-4 of the problem's scale, and by over `rtol`. That point may differ from
the result by one step in one integer. The scale is the median excess cost of a random point.
"""

import argparse
from collections import defaultdict

import numpy as np
import scipy.optimize
from tables import row, table

from speciate import Integer, Outcome, minimize

SMOOTH = {
    "quadratic": lambda z: z @ z,
    "quartic": lambda z: np.sum(z**4 + z**2),
    "log-cosh": lambda z: np.sum(np.logaddexp(z, -z) - np.log(2)),
    "linear": np.sum,
}
NONSMOOTH = {"sum": lambda z: abs(z).sum(), "max": lambda z: abs(z).max()}
CONSTRAINTS = ["no constraint", "never binds", "binds", "minimum of margins", "cheap"]
FAILURES = ["no failures"] * 4 + ["random failures", "regional failures"]


class Problem:
    """A convex function of rotated coordinates, on the box from -5 to 5."""

    def __init__(self, seed, noisy=False):
        self.rng = rng = np.random.default_rng([seed, noisy])
        self.size = size = int(rng.integers(2, 7))
        self.shape = str(rng.choice(list(SMOOTH if noisy or rng.random() < 0.5 else NONSMOOTH)))
        self.constraint = "binds" if noisy else str(rng.choice(CONSTRAINTS))
        self.failure = "no failures" if noisy else str(rng.choice(FAILURES))
        self.n_integers = 0 if noisy or rng.random() < 0.75 else int(rng.integers(1, size))
        self.rtol = None if noisy or rng.random() < 0.6 else float(rng.choice([1e-2, 1e-4, 1e-6]))
        self.unit, self.offset = 10 ** rng.uniform(-2, 2), rng.choice([0, 1, 1, 10])
        rotation = np.linalg.qr(rng.normal(size=(size, size)))[0]
        self.matrix = 10 ** rng.uniform(-1, 0, (size, 1)) * rotation
        # Binding constraints separate the minimum without them, `centre`, from a point `inside`.
        self.centre = self.inside = rng.uniform(-4, 4, size)
        while np.linalg.norm(self.centre - self.inside) < 3:
            self.inside = rng.integers(-3, 4, size).astype(float)
        towards = self.centre - self.inside
        if self.shape == "linear":
            self.matrix *= -np.sign(self.matrix @ towards)[:, None]
        # One plane for each constraint, and a last one that bounds the region of failures.
        self.normals = rng.normal(size=(rng.integers(1, size + 1) + 1, size))
        self.normals += towards / np.linalg.norm(towards)
        self.normals /= (self.normals @ towards)[:, None]
        self.limits = np.append(rng.uniform(0.4, 0.9, len(self.normals) - 1), rng.uniform(0.6, 1.5))
        self.radius = np.linalg.norm(towards) * rng.choice([rng.uniform(0.5, 0.9), 20])
        self.samples = rng.uniform(-5, 5, (200, size))

    def value(self, x):
        shape = (SMOOTH | NONSMOOTH)[self.shape]
        return self.unit * (self.offset + shape(self.matrix @ (x - self.centre)))

    def margins(self, x):
        """Concave functions that are >= 0 if feasible. The last is >= 0 outside the failures."""
        planes = self.limits - self.normals @ (x - self.inside)
        margins = np.append(1 - np.sum((x - self.inside) ** 2) / self.radius**2, planes)
        if self.constraint in ("no constraint", "never binds"):
            margins[:-1] += 200
        if self.failure != "regional failures":
            margins[-1] = 1
        return margins

    def scale(self, least):
        return np.median([abs(self.value(x) - least) for x in self.samples])

    def least(self, integers=()):
        """Return the lowest feasible value with these integers, or infinity if there is none."""
        size, n_reals = self.size, self.size - len(integers)
        # Each |z| is replaced by a variable t >= |z|. For the maximum, one t bounds them all.
        n_slacks = {"sum": size, "max": 1}.get(self.shape, 0)

        def point(v):
            return np.append(integers, v[:n_reals])

        def cost(v):
            return v[n_reals:].sum() if n_slacks else self.value(point(v)) / self.unit

        def margins(v):
            z, slacks = self.matrix @ (point(v) - self.centre), v[n_reals:]
            epigraph = [slacks - z, slacks + z] if n_slacks else []
            return np.concatenate([self.margins(point(v)), *epigraph])

        values = [np.inf]
        for start in self.inside, self.centre:
            found = scipy.optimize.minimize(
                cost,
                np.append(start[len(integers) :], np.full(n_slacks, 30)),
                method="SLSQP",
                bounds=[(-5, 5)] * n_reals + [(0, None)] * n_slacks,
                constraints={"type": "ineq", "fun": margins},
                options={"ftol": 1e-11, "maxiter": 300},
            )
            if self.margins(point(found.x)).min() >= -1e-8:
                values.append(self.value(point(found.x)))
        return min(values)


def vector(x):
    return np.array(list(x.values()), dtype=float)


def check_convergence(seed, verbose):
    """Return the problem's kinds, whether convergence was claimed, and whether that was false."""
    problem = Problem(seed)
    size, n_integers = problem.size, problem.n_integers

    def simulate(x):
        value, margins = problem.value(vector(x)), problem.margins(vector(x))
        if margins[-1] < 0 or (problem.failure == "random failures" and problem.rng.random() < 0.1):
            return np.nan
        if problem.constraint == "minimum of margins":
            return Outcome(value, [margins[:-1].min()])
        return Outcome(value, margins[:-1]) if "binds" in problem.constraint else value

    space = {f"x{i}": Integer(-5, 5) if i < n_integers else (-5, 5) for i in range(size)}
    options = {"rng": seed, "rtol": problem.rtol}
    if problem.constraint == "cheap":
        options["constraints"] = [lambda x: problem.margins(vector(x))[:-1]]
    if problem.constraint == "cheap" or problem.failure == "regional failures":
        options["x0"] = dict(zip(space, map(int, problem.inside), strict=True))
    result = minimize(simulate, space, 50 * size, **options)

    smoothness = "smooth" if problem.shape in SMOOTH else "nonsmooth"
    kinds = [f"{smoothness}, {problem.constraint}", f"with {problem.failure}"]
    kinds.append("with integers" if n_integers else "with reals only")
    kinds.append("with rtol" if problem.rtol else "without rtol")
    integers, steps = vector(result.x)[:n_integers], np.eye(n_integers)
    neighbours = [integers, *(integers + steps), *(integers - steps)]
    least = min(problem.least(n) for n in neighbours if np.all(abs(n) <= 5))
    tolerance = max(1e-4 * problem.scale(least), (problem.rtol or 0) * abs(result.fun))
    is_beaten = result.fun - least > tolerance if result.feasible else least < np.inf
    if verbose:
        print(f"{problem.shape} in {size} dimensions", *kinds, f"rtol={problem.rtol}", sep="; ")
        for field in "x", "fun", "nfev", "nfail", "feasible", "converged", "message":
            print(f"{field}: {result[field]}")
        print(f"lowest value: {least}\ntolerance: {tolerance:.3g}")
    return kinds, result.converged, result.converged and is_beaten


def check_noise(seed, verbose):
    """Return whether the result is called feasible, whether it is, and its true excess cost."""
    problem = Problem(seed, noisy=True)
    rng, least = problem.rng, problem.least()
    scale = problem.scale(least)
    # A plane's margin falls by 1 between the inner point and the minimum without constraints.
    value_noise, margin_noise = scale * rng.choice([0, 0.003, 0.03]), rng.uniform(0.02, 0.15)

    def simulate(x):
        value = rng.normal(problem.value(x), value_noise)
        return Outcome(value, rng.normal(problem.margins(x)[:-1], margin_noise))

    result = minimize(simulate, [(-5, 5)] * problem.size, 50 * problem.size, noisy=True, rng=seed)
    margins, excess = problem.margins(result.x)[:-1], (problem.value(result.x) - least) / scale
    if verbose:
        print(f"feasible: {result.feasible}\nmessage: {result.message}")
        print(f"true margins: {margins}, with noise {margin_noise:.3g}\nexcess cost: {excess:.3g}")
    return result.feasible, margins.min() >= 0, excess


def report_convergence(seeds, verbose):
    groups = defaultdict(list)
    for seed in seeds:
        kinds, is_claimed, is_false = check_convergence(seed, verbose)
        for kind in ["all", *kinds]:
            groups[kind].append((seed, is_claimed, is_false))
    table("Kind", "Problems", "Claims", "False claims", "Their seeds")
    for kind, runs in sorted(groups.items()):
        false = [str(seed) for seed, _, is_false in runs if is_false]
        n_claims = sum(is_claimed for _, is_claimed, _ in runs)
        listed = " ".join(false) if "," in kind else ""  # Each seed is listed once.
        row(kind, str(len(runs)), str(n_claims), str(len(false)), listed)


def report_noise(seeds, verbose):
    runs = [check_noise(seed, verbose) for seed in seeds]
    called, is_feasible, excess = map(np.array, zip(*runs, strict=True))
    table("Noisy constraints", "Results", "Share", "Median true excess cost, in scales")
    for label, chosen, total in [
        ("feasible=True, of all", called, len(seeds)),
        ("Truly feasible, of those", called & is_feasible, called.sum()),
    ]:
        figures = ["", ""]
        if chosen.any():
            figures = [f"{chosen.sum() / total:.0%}", f"{np.median(excess[chosen]):.2g}"]
        row(label, f"{chosen.sum()} of {total}", *figures)
    print("\nSeeds wrongly called feasible:", *np.array(seeds)[called & ~is_feasible])


CHECKS = {"convergence": (report_convergence, 1000), "noise": (report_noise, 100)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", nargs="+", default=list(CHECKS), choices=CHECKS)
    parser.add_argument("--count", type=int, help="default: 1,000 for convergence, 100 for noise")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", type=int, metavar="SEED", help="run one, and print its result")
    options = parser.parse_args()
    for name in options.checks:
        report, count = CHECKS[name]
        if options.only is None:
            report(range(options.first_seed, options.first_seed + (options.count or count)), False)
        else:
            report([options.only], True)


if __name__ == "__main__":
    main()
