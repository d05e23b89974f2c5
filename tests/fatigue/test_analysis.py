from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import rainflow as peer
from scipy.stats import kurtosis

from speciate import fatigue

MODEL = fatigue.StressLife(5)


@pytest.mark.parametrize("segmentation", ["peak-valley", "equal"])
def test_the_table_equals_plain_calculations(road, segmentation):
    frame = pd.DataFrame(road(channels=2) + np.array([0, 1e7]), columns=["left", "right"])
    analysis = fatigue.analyze(frame, MODEL, segmentation=segmentation)
    assert (analysis.segments.groupby("segment")["cluster"].nunique() == 1).all()
    for channel, name in enumerate(frame):
        signal, table = frame[name].to_numpy(), analysis.segments.query("channel == @name")
        assert table["start"].tolist() == [0, *table["stop"][:-1]]
        assert table["stop"].iloc[-1] == len(signal)
        at_samples = np.zeros(len(signal))
        for size, _, count, start, end in peer.extract_cycles(signal):
            at_samples[[start, end]] += count * size**5 / 2
        parts = np.split(signal, table["start"][1:])
        np.testing.assert_allclose(table["damage"], np.add.reduceat(at_samples, table["start"]))
        np.testing.assert_allclose(table["kurtosis"], [kurtosis(p, fisher=False) for p in parts])
        np.testing.assert_allclose(table["rms"], [np.sqrt(np.mean(p**2)) for p in parts])
        assert analysis.damage[channel] == pytest.approx(at_samples.sum())


@pytest.mark.parametrize("residue", ["half", "repeat"])
def test_segments_and_clusters_add_up_to_the_record(road, residue):
    signal, model = road()[:, 0], fatigue.StrainLife("SAE 1045", "swt", "microstrain")
    analysis = fatigue.analyze(signal, model, residue=residue)
    total = pytest.approx(fatigue.damage(signal, model, residue), rel=1e-12, abs=0)
    assert analysis.segments["damage"].sum() == total
    assert analysis.clusters["damage"].sum() == total
    assert analysis.damage == total
    assert "relative" not in repr(analysis)


@pytest.mark.parametrize("method", ["genetic", "classic"])
def test_clusters_find_planted_events_in_order_of_damage(method):
    levels = np.ones(40)
    levels[[5, 20, 21]], levels[[11, 30]] = 8.7, 10
    signal = np.repeat(levels, 400) * np.sin(np.arange(16_000) * np.pi / 10)
    options = {"method": method, "segmentation": "equal", "n_segments": 40}
    analysis = fatigue.analyze(signal, MODEL, **options)
    assert analysis.labels.tolist() == np.searchsorted([1, 8.7, 10], levels).tolist()
    assert "relative" in repr(analysis)


def test_a_seed_fixes_the_result(road):
    first, second = (fatigue.analyze(road(), MODEL, 6, rng=3).segments for _ in range(2))
    pd.testing.assert_frame_equal(first, second)


def test_boundaries_are_reversals_and_segments_are_long_enough(road):
    signal = road()[:, 0]
    boundaries = fatigue.analyze(signal, MODEL, 1, n_segments=100, min_length=30).boundaries
    assert set(boundaries[:-1]) <= {index for index, _ in peer.reversals(signal)}
    assert np.diff(boundaries).min() >= 30
    assert 90 <= len(boundaries) - 1 <= 100


def test_a_slow_first_channel_does_not_limit_the_segments(road):
    signal = np.column_stack([np.sin(np.arange(20_000) / 2000), road()])
    assert len(fatigue.analyze(signal, MODEL, 1, n_segments=50).labels) == 50


def test_peak_valley_recovers_the_corners_of_straight_lines():
    corners = [0, 700, 1000, 2400, 2900, 4000]
    signal = np.interp(np.arange(4000), corners, [0, 5, -3, 8, 1, 6])
    assert fatigue.analyze(signal, MODEL, 1, n_segments=5).boundaries.tolist() == corners


def test_the_scale_of_a_channel_changes_nothing(road):
    values = road(channels=2)
    first, second = (fatigue.analyze(signal, MODEL) for signal in (values, values * [1, 1024]))
    assert first.boundaries.tolist() == second.boundaries.tolist()
    assert first.labels.tolist() == second.labels.tolist()


@pytest.mark.parametrize("segmentation", ["peak-valley", "equal"])
def test_intervals_with_no_cycle(road, segmentation):
    quiet = np.r_[np.zeros(3000), road(3000)[:, 0], np.linspace(0, 9, 3000)]
    constant_first = np.column_stack([np.ones(9000), quiet])
    for signal in (quiet, constant_first, np.ones(500), np.arange(500.0), [1.0], [0, 3, 1]):
        analysis = fatigue.analyze(signal, MODEL, segmentation=segmentation)
        assert np.isfinite(analysis.segments.to_numpy(float)).all()
        assert np.isfinite(analysis.clusters.to_numpy(float)).all()
        assert analysis.damage == pytest.approx(fatigue.damage(signal, MODEL))
        assert all(start < stop for start, stop in pairwise(analysis.boundaries))


@pytest.mark.parametrize(
    "options",
    [{"n_clusters": 0}, {"method": "x"}, {"n_segments": 10**7}, {"min_length": 1}, {"rng": -1}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fatigue.analyze([0, 1, 0], MODEL, **options)


def test_a_segment_that_is_severe_on_one_channel_of_many_is_never_called_mild():
    signal = np.random.default_rng(0).normal(size=(30_000, 6))
    for channel in range(6):
        signal[4000 * channel + 1000 :][:300, channel] *= 3
    analysis = fatigue.analyze(signal, fatigue.StressLife(5), segmentation="equal", n_segments=30)
    assert np.flatnonzero(analysis.labels).tolist() == list(range(1, 24, 4))
