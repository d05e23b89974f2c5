"""Compare fatigue with pyLife, in Markdown tables: python benches/compare_fatigue.py --help"""

import argparse
import os
import subprocess
import sys
import timeit
from io import BytesIO
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.signal import butter, lfilter, sosfilt
from tables import row, table

from speciate import fatigue, plot
from speciate.io.signals import read_signals

STRESS = fatigue.StressLife(5)
STRAIN = fatigue.StrainLife("SAE 1045", "swt", "microstrain")
JOBS = {
    "rainflow": fatigue.rainflow,
    "damage": lambda signal: fatigue.damage(signal, STRESS),
    "damage, SWT": lambda signal: fatigue.damage(signal, STRAIN),
    "analyze": lambda signal: fatigue.analyze(signal, STRESS),
    "edit": lambda signal: fatigue.edit(signal, STRESS),
    "edit, SWT": lambda signal: fatigue.edit(signal, STRAIN),
}
KINDS = ("white noise", "resonance", "random walk", "narrow band")


def generate(kind, n):
    signal = np.random.default_rng(0).normal(size=n)
    if kind == "narrow band":  # like an acceleration
        signal = sosfilt(butter(6, [4, 20], "band", fs=256, output="sos"), signal)
    elif kind != "white noise":
        signal = lfilter([1], [1, -1.8, 0.9] if kind == "resonance" else [1, -1], signal)
    signal *= 300 / signal.std()
    return signal


def pylife_count(signal):
    from pylife.stress import rainflow

    return rainflow.FourPointDetector(recorder=rainflow.FullRecorder()).process(signal)


def best_time(job, signal, repeats=2):
    return min(timeit.repeat(lambda: job(signal), number=1, repeat=repeats))


def counting(_arguments):
    table("Samples", *KINDS)
    for n in (10**5, 10**6, 10**7, 10**8):
        cells, repeats = [], max(3, 10**7 // n)
        for kind in KINDS:
            signal = generate(kind, n)
            peer, ratios = best_time(pylife_count, signal, repeats), []
            for threads in "1", "2":
                with patch.dict(os.environ, OMP_NUM_THREADS=threads):  # read again at every call
                    ratios.append(f"{peer / best_time(fatigue.rainflow, signal, repeats):.1f}x")
            cells.append(f"{1e3 * peer:,.1f} ms; {', '.join(ratios)}")
        row(f"{n:,}", *cells)


def speed(_arguments):
    table("Signal", "pyLife's count", *JOBS)
    for kind in KINDS:
        signal = generate(kind, 10**7)
        peer = best_time(pylife_count, signal)
        times = [best_time(job, signal) for job in JOBS.values()]
        cells = [f"{1e3 * seconds:.0f} ms ({seconds / peer:.2f})" for seconds in times]
        row(kind, f"{1e3 * peer:.0f} ms", *cells)


def growth(_arguments):
    jobs = {"pyLife's count": pylife_count, **JOBS}
    table("Samples", *jobs)
    for n in (10**4, 10**5, 10**6, 10**7, 10**8):
        signal = generate("resonance", n)
        times = [best_time(job, signal, 2 if n == 10**8 else 3) for job in jobs.values()]
        row(f"{n:,}", *(f"{1e3 * seconds:,.1f}" for seconds in times))


def others(_arguments):
    def saved(figure):
        figure.savefig(BytesIO(), format="png")

    def times(signal):
        cycles, with_gaps = fatigue.rainflow(signal), np.where(signal > 900, np.nan, signal)
        analysis, edit = fatigue.analyze(signal, STRESS), fatigue.edit(signal, STRESS)
        jobs = {
            "find_spikes": fatigue.find_spikes,
            "fill_gaps": lambda _: fatigue.fill_gaps(with_gaps),
            "rainflow_matrix": lambda _: fatigue.rainflow_matrix(cycles),
            "analyze, classic": lambda x: fatigue.analyze(x, STRESS, method="classic"),
            "plot.record_clusters": lambda x: saved(plot.record_clusters(x, analysis)),
            "plot.kurtosis_damage": lambda _: saved(plot.kurtosis_damage(analysis)),
            "plot.rainflow_matrix": lambda _: saved(plot.rainflow_matrix(cycles)),
            "plot.shortened_record": lambda x: saved(plot.shortened_record(x, edit)),
        }
        return {name: f"{1e3 * best_time(job, signal, 2):.3g}" for name, job in jobs.items()}

    sizes = (10**5, 10**6, 10**7)
    columns = [times(generate("resonance", n)) for n in sizes]
    table("Samples", *(f"{n:,}" for n in sizes))
    for name in columns[0]:
        row(name, *(column[name] for column in columns))


def peak_memory(kind, job):
    """Print a job's peak extra resident memory, divided by the record's size. Linux only."""

    def resident(field):
        lines = Path("/proc/self/status").read_text().splitlines()
        return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])

    JOBS[job](generate(kind, 10**5))
    signal = generate(kind, 10**7)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    JOBS[job](signal)
    print(f"{(resident('VmHWM') - before) / signal.nbytes:.2f}")


def memory(_arguments):
    def in_new_process(kind, job):
        code = f"import compare_fatigue; compare_fatigue.peak_memory({kind!r}, {job!r})"
        command = [sys.executable, "-c", code]
        return subprocess.check_output(command, cwd=Path(__file__).parent, text=True).strip()

    table("Signal", *JOBS)
    for kind in KINDS[:2]:
        row(kind, *(in_new_process(kind, job) for job in JOBS))


def length(arguments):
    sae, road, series = (
        read_signals(arguments.data / "signals" / name).values
        for name in ("sae_transmission.txt", "belgian_road_20kph.rsp", "rfcnt_long_series.csv")
    )
    cases = [
        ("SAE transmission", sae, fatigue.StrainLife("SAE 1045", unit="microstrain")),
        ("Belgian road, channel 1", road[:, :1], STRESS),
        ("Belgian road, six channels", road, STRESS),
        ("rfcnt long series", series, STRESS),
    ]
    table("Record", "Length kept", "Joins", "Damage kept", "From joins", "At slope 3", "RMS")
    for name, signal, model in cases:
        edit, slope_3 = fatigue.edit(signal, model), fatigue.StressLife(3)
        at_slope_3 = fatigue.damage(edit.signal, slope_3) / fatigue.damage(signal, slope_3)
        fractions = [edit.damage_kept.min(), edit.join_damage.max(), at_slope_3.min()]
        rms_change = (edit.rms_after / edit.rms_before).max() - 1
        cells = [f"{edit.length_kept:.1%}", f"{edit.n_joins}", *(f"{s:.1%}" for s in fractions)]
        row(name, *cells, f"{rms_change:+.0%}")


if __name__ == "__main__":
    tables = {job.__name__: job for job in (counting, speed, growth, others, memory, length)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--data", type=Path, help="the folder that holds signals/, for 'length'")
    parsed = parser.parse_args()
    if parsed.table == "length" and parsed.data is None:
        parser.error("'length' needs --data")
    tables[parsed.table](parsed)
