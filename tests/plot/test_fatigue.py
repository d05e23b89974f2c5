import numpy as np
import pytest
from matplotlib.colors import to_hex

from speciate import fatigue
from speciate.plot import fatigue as plot

MODEL = fatigue.StressLife(5)
SIGNAL = np.sin(np.arange(300_000) / 4) * np.where(np.arange(300_000) // 3000 == 40, 9, 1)


def drawn(collection):
    return np.concatenate(collection.get_segments())


def test_a_long_record_is_thinned_but_keeps_its_peaks_and_colours():
    analysis = fatigue.analyze(SIGNAL, MODEL, 2, segmentation="equal", n_segments=100)
    lines = plot.record_clusters(SIGNAL, analysis, rate=100).axes[0].collections[0]
    assert len(drawn(lines)) < 10_000
    assert drawn(lines)[:, 1].max() == SIGNAL.max()
    colours = [to_hex(colour) for colour in lines.get_colors()]
    times = [s[0, 0] for s, c in zip(lines.get_segments(), colours, strict=True) if c != colours[0]]
    assert (min(times), max(times)) == (1200, 1228)
    with pytest.raises(ValueError, match="computed from a record of shape"):
        plot.record_clusters(SIGNAL[1:], analysis)


def test_every_segment_is_a_point():
    analysis = fatigue.analyze(SIGNAL, MODEL)
    axes = plot.kurtosis_damage(analysis).axes[0]
    points = np.concatenate([layer.get_offsets() for layer in axes.collections])
    assert sorted(points.tolist()) == sorted(analysis.features.tolist())
    assert axes.get_ylabel() == "relative damage"


def test_the_matrix_holds_every_cycle():
    cycles = fatigue.rainflow(SIGNAL)
    assert plot.rainflow_matrix(cycles).axes[0].collections[0].get_array().sum() == sum(
        cycles["count"]
    )


def test_the_shortened_record_shares_the_time_axis():
    edit = fatigue.edit(SIGNAL, MODEL)
    above, below = plot.shortened_record(SIGNAL, edit).axes
    assert drawn(below.collections[0])[:, 0].max() == pytest.approx(len(edit.signal), abs=3)
    assert below.get_xlim() == above.get_xlim()
