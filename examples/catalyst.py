"""Estimate a catalyst's constants with three methods, and compare them as Park, Kim and Lee do.

The paper does not publish its model of passive selective catalytic reduction (SCR), so this example
uses a synthetic one: ammonia SCR on one kind of site, in ten stirred tanks in series. The constants
are those of the Z2Cu site of Cu-SSZ-13 in Ladshaw's CATS. The "measurements" are this model's own
outlet curves. Units are mol, L, min and J.

    python examples/catalyst.py [--plot comparison.png]
"""

import argparse

import numpy as np
from scipy.integrate import odeint

from speciate import Real, minimize

R = 8.3145
TANKS = 10
GENERATIONS = 35
POPULATION = 20
KELVIN = np.array([150.0, 250.0, 300.0, 500.0]) + 273.15
MINUTES = np.linspace(0, 30, 16)

# Rate constants are estimated at a temperature inside the data's range, since a pre-exponential
# factor and its activation energy are very highly correlated.
TRUE = {
    "capacity": 0.0231257,
    "scr_rate_500K": 2.7634277e14 * np.exp(-63945.597 / (R * 500)),
    "scr_energy": 63945.597,
    "oxidation_rate_750K": 7.5039256e10 * np.exp(-104631.97 / (R * 750)),
    "desorption_energy": 78073.843,
}
BOUNDS = {
    "capacity": Real(0.005, 0.05),
    "scr_rate_500K": Real(1e7, 2e8, log=True),
    "scr_energy": Real(40e3, 110e3),
    "oxidation_rate_750K": Real(1e3, 1e4, log=True),
    "desorption_energy": Real(60e3, 110e3),
}


def outlet_curves(constants):
    """Return outlet NH3 and NO as fractions of the feed, with shape (time, temperature, 2)."""
    kelvin = np.repeat(KELVIN, TANKS)
    gas = 101.35 / (R * kelvin)
    feed, oxygen, flow = 300e-6 * gas, 0.1 * gas, TANKS * 1000 * kelvin / 273.15
    k_desorption = 278200 * np.exp((35.311574 - constants["desorption_energy"] / kelvin) / R)
    k_scr = constants["scr_rate_500K"] * np.exp(
        constants["scr_energy"] / R * (1 / 500 - 1 / kelvin)
    )
    k_oxidation = constants["oxidation_rate_750K"] * np.exp(104631.97 / R * (1 / 750 - 1 / kelvin))
    k_scr, k_oxidation, capacity = k_scr * oxygen, k_oxidation * oxygen, constants["capacity"]
    inflow = np.empty((len(kelvin), 3))

    def rates(state, _minute):
        """Return the time derivatives of NH3, NO and stored NH3 in each tank."""
        tanks = state.reshape(-1, 3)
        inflow[1:], inflow[::TANKS] = tanks[:-1], feed[::TANKS, None]
        ammonia, no, stored = tanks.T
        uptake = 278200 * ammonia * (capacity - stored) - k_desorption * stored
        scr = k_scr * stored * no
        change = np.empty_like(tanks)
        change[:, 0] = (flow * (inflow[:, 0] - ammonia) - uptake) / 0.88
        change[:, 1] = (flow * (inflow[:, 1] - no) - scr) / 0.88
        change[:, 2] = uptake - k_oxidation * stored - scr
        return change.ravel()

    # A tank depends only on itself and the one before, so the Jacobian is a narrow band.
    states = odeint(rates, np.zeros(inflow.size), MINUTES, ml=3, mu=2, rtol=1e-4, atol=1e-8)
    fractions = states.reshape(len(MINUTES), -1, 3)[:, :, :2] / feed[:, None]
    return fractions[:, TANKS - 1 :: TANKS]


def progress(result):
    """Return a row per generation: angle and distance to TRUE, best objective, and evaluations."""
    history, rows = result.history, []
    for generation in range(result.nit):
        count = np.searchsorted(history["generation"], generation, side="right")
        best = np.nanargmin(history["value"][:count])
        # Divide by the true values, so that units do not matter and the solution is all ones.
        vector = np.array([history["x"][best][name] / TRUE[name] for name in TRUE])
        angle = np.degrees(np.arctan2(vector.std(), vector.mean()))
        distance = np.linalg.norm(vector - 1)
        rows.append((angle, distance, history["value"][best], count))
    return np.array(rows)


def plot_progress(tables, path):
    """Plot each method's `progress` table against the generation, and save the figure."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6), layout="constrained")
    titles = ["Angle to solution (degrees)", "Distance to solution", "Objective", "Evaluations"]
    for column, (axes, title) in enumerate(zip(figure.subplots(2, 2).flat, titles, strict=True)):
        for method, table in tables.items():
            axes.plot(np.arange(1, len(table) + 1), table[:, column], label=method)
        axes.set(title=title, xlabel="Generation", yscale="log" if column < 3 else "linear")
    axes.legend()
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plot", help="save a figure of each method's progress to this file")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    measured = outlet_curves(TRUE)
    print("NO conversion at 150, 250, 300 and 500 C:", (1 - measured[-1, :, 1]).round(3))
    print(f"{'method':<12}{'angle':>10}{'distance':>10}{'objective':>11}{'evaluations':>13}")
    tables = {}
    for method in ("plain", "similarity", "adaptive"):
        result = minimize(
            lambda constants: np.sum((outlet_curves(constants) - measured) ** 2),
            BOUNDS,
            max_evals=GENERATIONS * POPULATION,
            method=method,
            rng=options.seed,
            max_generations=GENERATIONS,
            population_size=POPULATION,
        )
        tables[method] = progress(result)
        angle, distance, objective, evaluations = tables[method][-1]
        print(f"{method:<12}{angle:>10.3g}{distance:>10.3g}{objective:>11.3g}{evaluations:>13.0f}")
    if options.plot:
        plot_progress(tables, options.plot)


if __name__ == "__main__":
    main()
