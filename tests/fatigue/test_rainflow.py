from collections import Counter

import numpy as np
import pandas as pd
import pytest
import rainflow as peer
from hypothesis import given, settings
from hypothesis import strategies as st

from speciate import fatigue

ASTM = [-2, 1, -3, 5, -1, 3, -4, 4, -2]


def by_range(cycles):
    counts = Counter()
    for cycle in cycles:
        counts[cycle[0]] += cycle[2]
    return counts


def counted_by_peer(signal):
    return sorted(peer.extract_cycles(np.asarray(signal, float).tolist()), key=lambda c: c[3])


def test_astm_example():
    assert by_range(fatigue.rainflow(ASTM)) == {3: 0.5, 4: 1.5, 6: 0.5, 8: 1, 9: 0.5}
    assert by_range(fatigue.rainflow(ASTM, "repeat")) == {3: 1, 4: 1, 7: 1, 9: 1}


def signals(n):
    rng, time = np.random.default_rng(n), np.arange(n)
    return {
        "noise": rng.normal(size=n),
        "walk": rng.normal(size=n).cumsum(),
        "ties": rng.integers(0, 4, n),
        "plateaus": np.repeat(rng.integers(-9, 9, n), rng.geometric(0.02, n))[:n],
        "long plateaus": np.resize([0, 2, 2, 1, 3], n)[time * 5 // n],
        "ring down": np.append((n - time) * (-1.0) ** time, 2 * n),
        "ring up": np.append(2 * n, time * (-1.0) ** time),
        "steady": (-1) ** time,
    }


@pytest.mark.parametrize("n", [65, 1000, 8192, 8193, 30_001])
def test_equals_the_rainflow_package_with_indices(n):
    for name, signal in signals(n).items():
        if np.ptp(signal):
            assert fatigue.rainflow(signal).tolist() == counted_by_peer(signal), name


def test_a_record_long_enough_for_threads():
    signal = np.random.default_rng(0).normal(size=150_000)
    assert fatigue.rainflow(signal).tolist() == counted_by_peer(signal)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(-5, 5), min_size=2, max_size=150).filter(np.ptp))
def test_both_residue_rules_on_any_history(signal):
    assert fatigue.rainflow(signal).tolist() == counted_by_peer(signal)
    # What one more pass adds to a repeated record is the record's closed count.
    added = by_range(counted_by_peer(signal * 4)) - by_range(counted_by_peer(signal * 3))
    cycles = fatigue.rainflow(signal, "repeat")
    assert by_range(cycles) == added
    values = np.array(signal)
    assert (abs(values[cycles["start"]] - values[cycles["end"]]) == cycles["range"]).all()


def test_repeat_across_blocks():
    for name, signal in signals(20_000).items():
        top = np.argmax(signal)
        expected = by_range(counted_by_peer(np.r_[signal[top:], signal[: top + 1]]))
        assert by_range(fatigue.rainflow(signal, "repeat")) == expected, name


@pytest.mark.parametrize("residue", ["half", "repeat"])
@pytest.mark.parametrize("signal", [[1.0], [2, 2], np.zeros(20_000)])
def test_a_constant_signal_has_no_cycles(signal, residue):
    assert len(fatigue.rainflow(signal, residue)) == 0
    assert fatigue.damage(signal, fatigue.StressLife(5), residue) == 0


def test_int16_does_not_overflow():
    signal = np.array([0, 32767, -32768, 32767], np.int16)
    assert fatigue.rainflow(signal)["range"].tolist() == [32767, 65535, 65535]


def test_any_layout_gives_the_same_channels(road):
    values = road(3000, 3)
    expected = [counted_by_peer(channel) for channel in values.T]
    strided = np.repeat(values, 2, axis=0)[::2]
    for form in (values, np.asfortranarray(values), values.astype(">f8"), strided):
        assert [table.tolist() for table in fatigue.rainflow(form)] == expected
    assert fatigue.rainflow(pd.Series(values[:, 1])).tolist() == expected[1]


def test_matrix_equals_a_histogram(road):
    cycles = fatigue.rainflow(road()[:, 0])
    counts, *edges = fatigue.rainflow_matrix(cycles, 16)
    expected = np.histogram2d(cycles["range"], cycles["mean"], edges, weights=cycles["count"])[0]
    assert (counts == expected).all()
    assert counts.sum() == cycles["count"].sum()


@pytest.mark.parametrize(
    ("name", "residue", "count", "fifth_powers"),
    [
        ("sae_transmission.txt", "repeat", 854, 7.829255e16),
        ("sae_transmission.txt", "half", 853.5, 7.64231427e16),
        ("belgian_road_20kph.rsp", "half", 5179.5, 2.50734184e8),
        ("rfcnt_long_series.csv", "half", 2363.5, 2.43989743e18),
    ],
)
def test_public_records(public, name, residue, count, fifth_powers):
    cycles = fatigue.rainflow(public(name)[:, 0], residue)
    assert cycles["count"].sum() == count
    assert cycles["count"] @ cycles["range"] ** 5 == pytest.approx(fifth_powers, rel=1e-7)


def test_the_ncode_record(public):
    values = public("ncode_SignalExample_rpc3js.rsp")[:, :3]
    # The published figures come from a counter that bins the samples first.
    expected = pytest.approx([1.20005e14, 1.28079e8, 4.19604e8], rel=2e-5)
    assert fatigue.damage(values, fatigue.StressLife(5), "repeat") == expected
