"""Time the table reader, the writers and `speciate cluster` beside pandas and scikit-learn.

    python benches/compare_command.py [read] [write] [command] [--rows 100000 1000000]

All data are generated. Each figure is the best of `--repeats` runs.
"""

import argparse
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from speciate.io import read_table, write_table, write_with_columns
from speciate.io.arrays import from_numpy

WINE = Path(__file__).parents[1] / "examples" / "wine.csv"
SPECIATE = (sys.executable, "-m", "speciate")
PEER_SCRIPT = """
import sys
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import MinMaxScaler
table = pd.read_csv(sys.argv[1])
numbers = table.select_dtypes("number")
X = MinMaxScaler().fit_transform(numbers.fillna(numbers.mean()))
model = KMeans(int(sys.argv[2]), n_init=10, random_state=0).fit(X)
if sys.argv[3:]:
    table.assign(cluster=model.labels_).to_csv(sys.argv[3], index=False)
print(model.inertia_, numbers.groupby(model.labels_).mean())
"""
#: Workbooks are slow for everyone, and hold a million rows at most.
WORKBOOK_SHARE = 50
TEXT_FORMS = {
    "commas": {},
    "semicolons, decimal commas": {"sep": ";", "decimal": ","},
    "spaces": {"sep": " "},
    "tabs, UTF-16": {"sep": "\t", "encoding": "utf-16"},
}


def make_frame(n_rows, n_columns=8):
    rng = np.random.default_rng(0)
    groups = rng.integers(12, size=n_rows)
    X = rng.normal(size=(12, n_columns))[groups] * 3 + rng.normal(size=(n_rows, n_columns))
    return (
        pd.DataFrame(X.round(4))
        .add_prefix("x")
        .assign(site=np.array(["north", "south"])[groups % 2])
    )


def save_text(frame, path, sep=",", decimal=".", encoding="utf-8"):
    write_table(path, list(frame), [frame[name] for name in frame])
    path.write_text(path.read_text().replace(",", sep).replace(".", decimal), encoding)


def read_numbers(path):
    table = read_table(path)
    return table.numbers(table.numeric_columns)


def peer_numbers(read, path, **options):
    return np.ascontiguousarray(read(path, **options).select_dtypes("number"))


def reading(folder, n_rows):
    frame, path = make_frame(n_rows), folder / "table.csv"
    for form, options in TEXT_FORMS.items():
        save_text(frame, path, **options)
        peers = [
            partial(peer_numbers, pd.read_csv, path, engine=engine, **options)
            for engine in ("c", "pyarrow")
        ]
        np.testing.assert_allclose(read_numbers(path), peers[0]())
        yield f"{form}, {n_rows:,} rows", partial(read_numbers, path), *peers
    frame.to_parquet(path := folder / "table.parquet")
    yield (
        f".parquet, {n_rows:,} rows",
        partial(read_numbers, path),
        None,
        partial(peer_numbers, pd.read_parquet, path),
    )
    frame = frame[: n_rows // WORKBOOK_SHARE]
    write_table(path := folder / "table.xlsx", list(frame), [frame[name] for name in frame])
    peers = [
        partial(peer_numbers, pd.read_excel, path, engine=engine)
        for engine in ("openpyxl", "calamine")
    ]
    yield f".xlsx, {len(frame):,} rows", partial(read_numbers, path), *peers


def writing(folder, n_rows):
    # pandas starts from parsed numbers, and speciate from the user's own cells.
    for suffix, peer in {".csv": "to_csv", ".parquet": "to_parquet", ".xlsx": "to_excel"}.items():
        frame = make_frame(n_rows // (WORKBOOK_SHARE if suffix == ".xlsx" else 1))
        save_text(frame, folder / "table.csv")
        labels, path = np.arange(len(frame)) % 12, folder / f"out{suffix}"
        ours = partial(
            write_with_columns,
            path,
            read_table(folder / "table.csv"),
            {"cluster": from_numpy(labels)},
        )
        yield (
            f"{suffix}, {len(frame):,} rows",
            ours,
            partial(getattr(frame.assign(cluster=labels), peer), path, index=False),
        )


def run(*arguments):
    return partial(subprocess.run, list(map(str, arguments)), check=True, capture_output=True)


def peak_memory(*arguments):
    """Return the most memory, in bytes, that a command holds. This works on Linux."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return 1024 * int(run(sys.executable, "-c", script, *arguments)().stdout)


def commands(folder, n_rows):
    path, k, out, model = WINE, 3, folder / "out.csv", folder / "model.json"
    if n_rows:
        path, k, frame = folder / "table.csv", 12, make_frame(n_rows)
        frame.mask(np.random.default_rng(1).random(frame.shape) < 0.05).to_csv(path, index=False)
    else:
        yield "--help", run(*SPECIATE, "--help"), None
    ours, peer = (*SPECIATE, "cluster", path, "-k", k), (sys.executable, "-c", PEER_SCRIPT, path, k)
    name = f"{n_rows:,} rows" if n_rows else "wine"
    memory = peak_memory(*ours, "-o", out, "--save", model)
    sizes = f"{memory / 1e6:.0f} MB for a file of {path.stat().st_size / 1e6:.0f} MB"
    yield f"{name}, k = {k}, with -o ({sizes})", run(*ours, "-o", out), run(*peer, out)
    yield f"{name}, k = {k}, summary only", run(*ours), run(*peer)
    yield f"{name}, k chosen", run(*ours[:-2]), None
    yield f"{name}, with --report", run(*ours, "--report", folder / "out.html"), None
    yield f"{name}, predict with -o", run(*SPECIATE, "predict", model, path, "-o", out), None


def main():
    parts = {
        "read": (reading, ["pandas, default engine", "pandas, pyarrow or calamine engine"]),
        "write": (writing, ["pandas"]),
        "command": (commands, ["pandas and scikit-learn"]),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help="read, write or command")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts:
            cases, peers = parts[part]
            print(
                f"\n| {part} | speciate | {' | '.join(peers)} |\n|---|{'---:|' * (len(peers) + 1)}"
            )
            for n_rows in dict.fromkeys([0] * (part == "command") + options.rows):
                for name, *jobs in cases(Path(folder), n_rows):
                    ours, *others = (
                        job and min(timeit.repeat(job, number=1, repeat=options.repeats))
                        for job in jobs
                    )
                    cells = [
                        f"{seconds:.3f} s ({seconds / ours:.1f}x)" if seconds else ""
                        for seconds in others
                    ]
                    print(f"| {name} | {ours:.3f} s | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
