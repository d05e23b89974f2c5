"""Equivalent loads, tables of cycles, duty cycles, gates and cutoffs."""

import numpy as np
import pandas as pd
import pytest
import rainflow as peer

from speciate import fatigue

MODEL = fatigue.StressLife(5)


def test_the_equivalent_load_is_that_of_the_peers_cycles(road):
    signal, expected = road(5000, 2), []
    for channel, slope in zip(signal.T, (4, 10), strict=True):
        total = sum(count * size**slope for size, count in peer.count_cycles(channel))
        expected.append((total / 600) ** (1 / slope))
    assert fatigue.equivalent_load(signal, [4, 10], 600) == pytest.approx(expected)
    assert fatigue.equivalent_load(fatigue.rainflow(signal[:, 0]), 4, 600) == pytest.approx(
        expected[0]
    )


@pytest.mark.parametrize(
    "model",
    [
        fatigue.StressLife(4, ultimate_strength=9000, gate=300),
        fatigue.StrainLife("SAE 1045", unit="microstrain", gate=300),
    ],
)
def test_a_table_of_cycles_does_the_damage_of_its_signal(road, model):
    signal = road(5000)[:, 0]
    table = pd.DataFrame(fatigue.rainflow(signal)).rename(columns=str.title)
    ungated = type(model)(**vars(model) | {"gate": 0})
    assert fatigue.damage(table, model) == pytest.approx(fatigue.damage(signal, model), 1e-12)
    assert fatigue.damage(table.query("Range >= 300"), ungated) == pytest.approx(
        fatigue.damage(signal, model), 1e-12
    )
    assert fatigue.damage(table, ungated) > fatigue.damage(table, model)


def test_eurocodes_curve_has_its_published_limits():
    weld = fatigue.StressLife(
        3, reference_range=100, reference_cycles=2e6, knee_cycles=5e6, cutoff_cycles=1e8
    )
    # The constant-amplitude limit is 0.737 of the category, and the cutoff 0.549 of that.
    damages = [fatigue.damage({"range": [size], "count": [1]}, weld) for size in (73.7, 40.5, 40.4)]
    assert damages == pytest.approx([1 / 5e6, 1 / 1e8, 0], rel=0.005, abs=0)


@pytest.mark.parametrize("residue", ["half", "repeat"])
@pytest.mark.parametrize("seed", range(5))
def test_a_duty_cycle_does_the_damage_of_the_whole_sequence(seed, residue):
    rng = np.random.default_rng(seed)
    signals, repeats = [rng.normal(rng.normal(0, 3), 1, (40, 2)) for _ in range(3)], [4, 1, 7]
    whole = np.vstack(
        [np.tile(signal, (count, 1)) for signal, count in zip(signals, repeats, strict=True)]
    )
    cycles = fatigue.duty_cycle(signals, repeats, residue)
    assert fatigue.damage(cycles, MODEL) == pytest.approx(fatigue.damage(whole, MODEL, residue))


def test_a_matrix_on_chosen_bins_is_numpys(road):
    cycles, edges = fatigue.rainflow(road()[:, 0]), ([0, 100, 500, 1e5], [-1e4, 0, 50, 1e4])
    expected, *_ = np.histogram2d(cycles["range"], cycles["mean"], edges, weights=cycles["count"])
    np.testing.assert_array_equal(fatigue.rainflow_matrix(cycles, edges)[0], expected)
    with pytest.raises(ValueError, match="must cover every cycle"):
        fatigue.rainflow_matrix(cycles, ([0, 100], edges[1]))


def test_a_low_pass_leaves_the_slow_wave_where_it_was():
    time = np.arange(4000) / 200
    slow = np.cos(2 * np.pi * time)
    assert fatigue.low_pass(slow + np.sin(120 * np.pi * time), 15, 200)[40:-40] == pytest.approx(
        slow[40:-40], abs=1e-3
    )


def test_a_model_that_needs_more_than_the_table_holds_is_rejected():
    table = {"range": [100.0], "count": [1]}
    with pytest.raises(ValueError, match="each cycle's mean"):
        fatigue.damage(table, fatigue.StressLife(5, ultimate_strength=900))
    with pytest.raises(ValueError, match="order of the cycles"):
        fatigue.damage(table | {"mean": [0]}, fatigue.StrainLife("SAE 1045", "swt", "microstrain"))


RANGES, COUNTS = np.array([90.0, 40, 60]), [10, 2000.5, 300]


@pytest.mark.parametrize(
    "columns",
    [
        {"stress_range": RANGES, "n_cycles": COUNTS},
        {"Range [%]": RANGES, "Count [-]": COUNTS, "Cumulative count": np.cumsum(COUNTS)},
        {"StressRange": RANGES, "Number of cycles": COUNTS, "Cycles to failure": [1, 2, 3]},
        {"Δσ (MPa)": RANGES, "n": COUNTS, "damage": [0.1, 0.2, 0.3]},
        {"Block": [1, 2, 3], "Amplitude": RANGES / 2, "Cycles": COUNTS, "Cycles (%)": [1, 2, 3]},
        {"from": [5, 45, -55], "to": [95, 5, 5], "count": COUNTS},
        {"Max load": RANGES - 7, "Min load": [-7] * 3, "cycles": COUNTS},
        {"Smax": RANGES + 5, "Smin": [5] * 3, "N": COUNTS},
        {"Sa": RANGES / 2, "Sm": [0] * 3, "N": COUNTS},
        {"Half range": RANGES / 2, "cycles": COUNTS},
        {"Double amplitude [MPa]": RANGES, "cycles": COUNTS},
        {"Amplitude (pk-pk)": RANGES, "cycles": COUNTS},
        {"range_MPa": RANGES, "n_cycles": COUNTS, "start_time": [1, 2, 3], "note": list("abc")},
        {"range_low": RANGES - 5, "range_high": RANGES + 5, "Frequency": COUNTS},
        {"time": [1, 2, 3], "range": RANGES, "count": COUNTS},
    ],
)
def test_a_table_is_detected_by_its_usual_names(columns):
    model, frame = fatigue.StressLife(3), pd.DataFrame(columns)
    expected = RANGES**3 @ COUNTS
    assert fatigue.damage(frame, model) == pytest.approx(expected)
    played = fatigue.duty_cycle([frame, {"range": [10], "count": [1]}], [2, 3])
    assert fatigue.damage(played, model) == pytest.approx(2 * expected + 3000)
    for job in fatigue.rainflow, lambda table: fatigue.edit(table, model):
        with pytest.raises(ValueError, match="got a table of cycles"):
            job(frame)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"stress": RANGES, "cycles": COUNTS}, "rename 'stress' to .range. or .amplitude"),
        ({"torque": RANGES, "cycles": COUNTS}, "rename 'torque' to .range. or .amplitude"),
        ({"block": [1, 2, 3], "amplitude": RANGES, "hours": COUNTS}, 'no column named "count"'),
        ({"amplitude": RANGES, "frequency": COUNTS}, 'no column named "count"'),
        ({"max stress": RANGES, "R": [-1] * 3, "cycles": COUNTS}, "rename 'max stress' to"),
        ({"range": RANGES, "mean": RANGES}, 'no column named "count"'),
        ({"range": RANGES, "half cycles": COUNTS}, 'no column named "count"'),
        ({"stress range": RANGES, "cycles [millions]": COUNTS}, 'no column named "count"'),
        ({"range": RANGES, "count A": COUNTS, "count B": COUNTS}, "'count A' and 'count B'"),
        ({"range": RANGES, "n": COUNTS, "N": COUNTS}, "'n' and 'N'"),
        ({"range": RANGES, "count": COUNTS, "gauge": ["a", None, "b"]}, "Row 2 .* no channel name"),
        ({"cycles": 2 ** np.arange(12), "max": [9, 8] * 6, "min": [1] * 12}, "never decreases"),
    ],
)
def test_an_ambiguous_table_is_rejected(columns, message):
    with pytest.raises(ValueError, match=message):
        fatigue.damage(pd.DataFrame(columns), fatigue.StressLife(3))


@pytest.mark.parametrize(
    "names",
    [
        ("count", "amplitude"),
        ("cycles", "max", "min"),
        ("time", "amplitude", "counts"),
        ("x", "delta"),
    ],
)
def test_a_record_with_such_names_stays_a_record(road, names):
    values = np.column_stack([np.arange(500) % 256, road(500), -road(500)])[:, : len(names)]
    model = fatigue.StressLife(3)
    actual = fatigue.damage(pd.DataFrame(values, columns=names), model)
    assert actual == pytest.approx(fatigue.damage(values, model))


def test_a_histogram_may_be_indexed_by_range():
    frame = pd.DataFrame({"range": RANGES, "count": COUNTS}).set_index("range")
    bins = pd.IntervalIndex.from_arrays(RANGES - 5, RANGES + 5, name="range")
    for table in frame, frame["count"], pd.Series(COUNTS, bins):
        assert fatigue.damage(table, fatigue.StressLife(3)) == pytest.approx(RANGES**3 @ COUNTS)
    assert frame.columns.tolist() == ["count"]


def test_a_bearings_loads_are_not_cycles(road):
    frame = pd.DataFrame(abs(road(500, 3)), columns=["Fr", "Fa", "n"])
    assert len(fatigue.rainflow(frame)) == 3
