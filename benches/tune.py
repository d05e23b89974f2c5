"""Tune numbers of rust/optimization/constants.rs, on problems that no published figure uses.

    maturin develop --release --features python,tuning --extras bench
    python benches/tune.py Bbob [NAME ...]

Each trial multiplies all the numbers by random factors, and a second divides them by the same,
on the same problems. The numbers then drift towards the better of the two (SPSA: Spall, 1992).
A score is noisy, so confirm what is printed on fresh seeds before it goes into the table.
"""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
TABLE = HERE.parent / "rust" / "optimization" / "constants.rs"
ROW = re.compile(r"^ +(\w+) = (\S+), (\w+);", re.MULTILINE)


def score(source, numbers, seed):
    """Return the score of one seed's problems. It takes a process, which reads `numbers` once."""
    given = {f"SPECIATE_{name}": str(value) for name, value in numbers.items()}
    command = [sys.executable, HERE / "tuning_suites.py", source, str(seed)]
    return float(subprocess.check_output(command, env=os.environ | given))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("source", choices=["Bbob", "Basins", "Small", "Fits", "Designs", "Fronts"])
    parser.add_argument("names", nargs="*", help="by default, all the numbers of that source")
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--spread", type=float, default=0.2, help="of the factors' logarithms")
    parser.add_argument("--rate", type=float, default=0.01, help="drift for a point of score")
    options = parser.parse_args()
    rows = ROW.findall(TABLE.read_text("utf-8"))
    names = options.names or [name for name, _, source in rows if source == options.source]
    logs = np.log([{name: float(value) for name, value, _ in rows}[name] for name in names])
    with ThreadPoolExecutor(2) as threads:
        for seed in range(options.trials):
            signs = np.random.default_rng(seed).choice([-1, 1], len(names))
            pair = [np.exp(logs + side * options.spread * signs) for side in (1, -1)]
            jobs = [
                threads.submit(score, options.source, dict(zip(names, each, strict=True)), seed)
                for each in pair
            ]
            ahead, behind = (job.result() for job in jobs)
            logs += options.rate * (ahead - behind) * signs
            print(f"trial {seed}: {ahead:.1f}, {behind:.1f}", file=sys.stderr)
    for name, value in zip(names, np.exp(logs), strict=True):
        print(f"{name} = {value:.3g}")


if __name__ == "__main__":
    main()
