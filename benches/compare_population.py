"""The population study on segments of two load records, as in Nopiah et al.'s Tables 2 and 3.

python benches/compare_population.py --data FOLDER [--seeds 20]

FOLDER holds signals/sae_transmission.txt and signals/belgian_road_20kph.rsp.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.metrics import r2_score
from tables import row, table

from speciate import complexity, fatigue
from speciate.io.signals import read_signals

RECORDS = {"SAE transmission": "sae_transmission.txt", "Belgian road": "belgian_road_20kph.rsp"}


def segments(path):
    """The kurtosis and damage of the first channel's Peak-Valley segments."""
    signal = read_signals(path).values[:, 0]
    return fatigue.analyze(signal, fatigue.StressLife(slope=5), method="classic").features


def spread(values, form):
    low, middle, high = (format(value, form) for value in np.percentile(values, [0, 50, 100]))
    return middle if low == high else f"{middle} ({low} to {high})"


def orders(runs):
    counts = Counter(run.fit.order if run.fit.conclusive else "undecided" for run in runs)
    return ", ".join(f"{order} {count}" for order, count in counts.most_common())


def order_of_mean(runs):
    fit = complexity.fit(runs[0].fit.sizes, np.mean([run.fit.seconds for run in runs], axis=0))
    return f"{fit.order}, R² {fit.r_squared:.4f}"


def plain_r_squared(run, degree):
    """R² of ordinary least squares on the running total, which is what the paper reports."""
    n, seconds = run.fit.sizes, run.fit.seconds
    return r2_score(seconds, np.polynomial.Polynomial.fit(n, seconds, degree)(n))


def findings(X, seeds):
    studies = [complexity.population_study(X, rng=seed) for seed in range(seeds)]
    free, held = [s.unlimited for s in studies], [s.limited for s in studies]
    return {
        "Segments": str(len(X)),
        "Peak population, no limit": spread([run.peak_population for run in free], ",.0f"),
        "Peak population, limit": spread([run.peak_population for run in held], ",.0f"),
        "Population saved, %": spread([s.population_saved for s in studies], ".1f"),
        "Milliseconds, no limit": spread([1e3 * run.seconds for run in free], ".0f"),
        "Milliseconds, limit": spread([1e3 * run.seconds for run in held], ".1f"),
        "Time saved, %": spread([s.time_saved for s in studies], ".1f"),
        "Evaluations saved, %": spread([s.evaluations_saved for s in studies], ".1f"),
        "Order, limit (runs)": orders(held),
        "Order, no limit (runs)": orders(free),
        "Order of the mean run, no limit": order_of_mean(free),
        **{
            f"Plain R² of degree {degree}, no limit": spread(
                [plain_r_squared(run, degree) for run in free], ".4f"
            )
            for degree in (2, 3, 5)
        },
        "Inertia, limit over no limit": spread(
            [s.limited.model.inertia_ / s.unlimited.model.inertia_ for s in studies], ".3f"
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    paths = [options.data / "signals" / name for name in RECORDS.values()]
    columns = [findings(segments(path), options.seeds) for path in paths]
    table("", *RECORDS)
    for name in columns[0]:
        row(name, *(column[name] for column in columns))


if __name__ == "__main__":
    main()
