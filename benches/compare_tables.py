"""Measure `TableKMeans` and `choose_k` on labelled, damaged, shuffled and mixed tables.

    python benches/compare_tables.py DATA [labels] [gaps] [shuffled] [mixed]

DATA is a folder with `labelled.npz`, which holds each set as NAME.X and NAME.y, and real tables as
CSV files. docs/benchmarks/tables.md says where they are published.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score as agreement

from speciate import GeneticKMeans, TableKMeans, choose_k

SEEDS = range(10)
#: The columns of the Statlog heart table that its description calls binary or nominal.
HEART_CATEGORIES = [1, 2, 5, 6, 8, 12]


def labelled(folder):
    sets = np.load(folder / "labelled.npz")
    for name in sorted({key.rpartition(".")[0] for key in sets}):
        yield name, sets[f"{name}.X"].astype(float), sets[f"{name}.y"]


def with_typos(X, rng):
    X = X.copy()
    for column in rng.choice(X.shape[1], max(X.shape[1] // 3, 1), replace=False):
        X[rng.choice(np.flatnonzero(X[:, column])), column] *= rng.uniform(80, 120)
    return X


def with_flags(X, rng):
    return np.hstack([X, rng.integers(2, size=(len(X), 2))])


def labels(folder):
    damages = {"as published": lambda X, _: X, "typos": with_typos, "flags": with_flags}
    for name, X, y in labelled(folder):
        row = {}
        for scale in ("range", "auto"):
            for kind, damage in damages.items():
                found = [
                    TableKMeans(len(set(y)), scale=scale, random_state=seed).fit_predict(
                        pd.DataFrame(damage(X, np.random.default_rng(seed))).add_prefix("x")
                    )
                    for seed in SEEDS
                ]
                row[f"{scale}, {kind}"] = np.mean([agreement(y, each) for each in found])
        yield name, row


def timed(model, X):
    start = time.perf_counter()
    return model.fit(X), time.perf_counter() - start


def gaps(folder):
    sets = [(name, X, len(set(y))) for name, X, y in labelled(folder)]
    rng = np.random.default_rng(0)
    blobs = 2 * rng.normal(size=(12, 10))[rng.integers(12, size=10**6)] + rng.normal(
        size=(10**6, 10)
    )
    for name, X, k in [*sets, ("generated, a million rows", blobs, 12)]:
        rows = []
        for seed in range(3 if X is blobs else 40):
            holed = np.where(np.random.default_rng(seed).random(X.shape) < 0.2, np.nan, X)
            filled = np.where(np.isnan(holed), np.nanmean(holed, axis=0), holed)
            (whole, base), (ours, seconds), (peer, _) = (
                timed(GeneticKMeans(k, scale="range", random_state=seed), each)
                for each in (X, holed, filled)
            )
            scores = (agreement(whole.labels_, each.labels_) for each in (peer, ours))
            rows.append([*scores, seconds / base])
        means, ours, ratio = np.array(rows).T
        yield name, {"means": means.mean(), "observed": ours.mean(), "time": np.median(ratio)}


def shuffled(folder):
    frames = {name: pd.DataFrame(X).add_prefix("x") for name, X, _ in labelled(folder)}
    for name in ("penguins", "mall", "mpg", "planets", "midwest", "Cars93", "marketing_campaign"):
        frames[name] = pd.read_csv(folder / f"{name}.csv").select_dtypes("number")
    for name, frame in frames.items():
        choices = []
        for seed in range(5):
            rng = np.random.default_rng(seed)
            mixed = pd.DataFrame({column: rng.permutation(frame[column]) for column in frame})
            choices.append(TableKMeans(random_state=seed).fit(mixed).k_choice_)
            choices.append(choose_k(mixed, scale="range", random_state=seed))
        named = np.mean([each.clear and bool(each.lone_columns) for each in choices])
        unnamed = np.mean([each.clear and not each.lone_columns for each in choices])
        yield name, {"clear, naming the column": named, "clear otherwise": unnamed}


def mixed_tables(folder):
    sets = {name: (X, y) for name, X, y in labelled(folder)}
    for name, text in [("heart-statlog", HEART_CATEGORIES), ("zoo", {*range(16)} - {12})]:
        frame = pd.DataFrame(sets[name][0]).astype(dict.fromkeys(text, str))
        yield name, frame.add_prefix("x"), sets[name][1]
    for name, answer, others in [
        ("penguins", "species", []),
        ("Cars93", "Type", ["Manufacturer", "Model", "Make"]),
        ("mpg", "cylinders", ["name"]),
        ("midwest", "inmetro", ["PID", "county", "category"]),
    ]:
        frame = pd.read_csv(folder / f"{name}.csv", keep_default_na=False, na_values=["", "NA"])
        frame = frame.drop(columns=others).dropna()
        yield name, frame.drop(columns=answer), frame[answer]
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=100_000)
    frame = pd.DataFrame(rng.normal(size=(5, 6))[y] + rng.normal(size=(len(y), 6))).add_prefix("x")
    for column in "abcd":
        own = rng.integers(6, size=5)[y]
        frame[column] = np.array([*"uvwxyz"])[
            np.where(rng.random(len(y)) < 0.6, own, rng.integers(6, size=len(y)))
        ]
    yield "generated, 100,000 rows", frame, y


def mixed(folder):
    from kmodes.kprototypes import KPrototypes

    for name, frame, y in mixed_tables(folder):
        k, numbers = len(set(y)), frame.select_dtypes("number")
        ours, seconds = timed(TableKMeans(k, list(frame), random_state=0), frame)
        # The peer does not scale, so it is given standardised numbers. A large table gets one start
        # of ten rounds, since a whole start takes over four minutes.
        scaled = frame.assign(**((numbers - numbers.mean()) / numbers.std()))
        budget = {"n_init": 10} if len(y) < 10_000 else {"n_init": 1, "max_iter": 10}
        peer = KPrototypes(k, n_jobs=2, random_state=0, **budget)
        start = time.perf_counter()
        found = peer.fit_predict(
            scaled, categorical=[at for at, each in enumerate(frame) if each not in numbers]
        )
        ratio = (time.perf_counter() - start) / seconds
        row = {"speciate": agreement(y, ours.labels_), "kmodes": agreement(y, found)}
        yield name, row | {"seconds": seconds, "times as fast": ratio}


def main():
    parts = {part.__name__: part for part in (labels, gaps, shuffled, mixed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    for part in options.parts:
        table = pd.DataFrame(dict(parts[part](options.data))).T
        table.loc["mean of the real tables"] = table[
            ~table.index.str.startswith("generated")
        ].mean()
        print(f"\n{part}\n{table.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
