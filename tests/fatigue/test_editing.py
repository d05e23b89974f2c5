import tracemalloc

import numpy as np
import pandas as pd
import pytest
import rainflow as peer
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.signal import butter, lfilter, sosfilt, sosfiltfilt
from scipy.stats import kurtosis

from speciate import fatigue

MODEL = fatigue.StressLife(5)


def check_guarantees(signal, model, keep, residue="half", **options):
    edit = fatigue.edit(signal, model, keep, residue=residue, **options)
    before, after = (
        np.atleast_1d(fatigue.damage(x, model, residue)) for x in (signal, edit.signal)
    )
    assert (after >= keep * before * (1 - 1e-11)).all()
    assert (after <= 1.05 * before).all()
    np.testing.assert_allclose(edit.damage_kept * before, after)
    assert np.all(edit.damage_kept - edit.join_damage >= keep - 1e-11)
    assert edit.mask.sum() == len(edit.signal) == round(edit.length_kept * len(signal))
    assert (edit.signal.max(axis=0) <= signal.max(axis=0)).all()
    assert (edit.signal.min(axis=0) >= signal.min(axis=0)).all()
    for order in (1, 2):
        new, old = (abs(np.diff(x, order, 0)).max(0, initial=0) for x in (edit.signal, signal))
        assert (new <= old * (1 + 1e-9)).all()
    untouched = np.zeros(len(signal), bool)
    for start, stop in edit.pieces:
        untouched[start:stop] = True
    assert (edit.signal[untouched[edit.mask]] == signal[untouched]).all()
    return edit


@pytest.mark.parametrize("residue", ["half", "repeat"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("keep", [0.5, 0.95, 0.999])
def test_the_target_is_met_closely_with_smooth_joins(road, keep, channels, residue):
    edit = check_guarantees(road(channels=channels), MODEL, keep, residue)
    assert edit.length_kept < 0.9
    assert edit.damage_kept.min() < keep + 0.05


@pytest.mark.parametrize("correction", [None, "morrow", "swt"])
def test_strain_life(road, correction):
    model = fatigue.StrainLife("SAE 1045", correction, "microstrain")
    assert check_guarantees(road(channels=2) + 300, model, 0.95).length_kept < 0.4


@pytest.mark.filterwarnings("ignore::speciate.fatigue.RecordWarning")
@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    arrays(float, st.tuples(st.integers(2, 120), st.integers(1, 3)), elements=st.integers(-50, 50)),
    st.sampled_from([0.01, 0.6, 0.95, 1.0]),
    st.sampled_from(["half", "repeat"]),
)
def test_the_guarantees_hold_for_any_record(signal, keep, residue):
    if np.ptp(signal, axis=0).any():
        check_guarantees(signal, MODEL, keep, residue)


def test_the_report_equals_plain_calculations(road):
    signal = road()[:, 0] + 100
    edit = fatigue.edit(signal, MODEL, 0.8, window=40)
    for values, rms, peakedness in (
        (signal, edit.rms_before, edit.kurtosis_before),
        (edit.signal, edit.rms_after, edit.kurtosis_after),
    ):
        assert rms == pytest.approx(np.sqrt(np.mean(values**2)))
        assert peakedness == pytest.approx(kurtosis(values, fisher=False))
    assert "relative" in repr(edit)

    original = {value for _, value in peer.reversals(signal)} | {*edit.signal[[0, -1]]}
    made = sum(
        count * size**5 / 2 * (edit.signal[tip] not in original)
        for size, _, count, *tips in peer.extract_cycles(edit.signal)
        for tip in tips
    )
    # A few of the original's reversals survive unblended at the ends of joins.
    assert 0 < made / fatigue.damage(signal, MODEL) <= edit.join_damage * (1 + 1e-9) < 0.02


def test_only_the_bursts_remain_and_channels_stay_in_phase():
    time = np.arange(50_000)
    bursts = time % 10_000 // 1000 == 4
    wave = np.where(bursts, 1, 0.05) * np.sin(time * np.pi / 20)
    edit = check_guarantees(
        np.column_stack([wave, -2 * wave, np.ones(len(time))]), MODEL, 0.99, keep_stroke=False
    )
    assert 0.095 < edit.length_kept < 0.105
    assert (edit.signal[:, 1] == -2 * edit.signal[:, 0]).all()


def test_a_steady_wave_is_cut_in_proportion():
    edit = check_guarantees(np.sin(np.arange(20_000) / 5), MODEL, 0.6, keep_stroke=False)
    assert edit.length_kept == pytest.approx(0.6, abs=0.01)


def test_all_of_the_damage_can_be_kept(road):
    signal = np.r_[np.zeros(5000), road(5000)[:, 0]]
    assert check_guarantees(signal, MODEL, 1.0).length_kept < 0.55


def test_arrays_take_under_three_times_the_record():
    signal = np.random.default_rng(0).normal(size=(300_000, 2))
    tracemalloc.start()
    fatigue.edit(signal, MODEL)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * signal.nbytes


def test_mistakes_are_named():
    for keep in (0, 95, np.nan):
        with pytest.raises(ValueError, match="keep_damage"):
            fatigue.edit([0, 1, 0], MODEL, keep)
    with pytest.raises(ValueError, match="no damage"):
        fatigue.edit(np.ones(100), MODEL)


@pytest.mark.parametrize(
    ("name", "channels", "model", "longest"),
    [
        ("sae_transmission.txt", 1, fatigue.StrainLife("SAE 1045", unit="microstrain"), 0.47),
        ("belgian_road_20kph.rsp", 1, MODEL, 0.5),
        ("belgian_road_20kph.rsp", 6, MODEL, 0.8),
        ("rfcnt_long_series.csv", 1, MODEL, 0.04),
    ],
)
def test_public_records(public, name, channels, model, longest):
    assert check_guarantees(public(name)[:, :channels], model, 0.95).length_kept < longest


@pytest.mark.parametrize("seed", range(4))
def test_joins_add_no_low_frequency_displacement_to_an_acceleration(seed):
    def stroke(values):
        values = np.pad(values, [(2000, 2000), (0, 0)])
        high_pass = butter(4, 0.7, "high", fs=256, output="sos")
        for _ in range(2):
            values = sosfiltfilt(high_pass, values, axis=0).cumsum(axis=0)
        return np.ptp(sosfiltfilt(high_pass, values, axis=0), axis=0)

    def sdof_damage(values, hertz):
        omega = 2 * np.pi * hertz / 256
        decay = np.exp(-0.05 * omega)
        return fatigue.damage(
            lfilter([1], [1, -2 * decay * np.cos(omega), decay**2], values, 0), MODEL
        )

    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(20_000, 2)) * np.hanning(20_000)[:, None] ** 0.2
    signal = sosfilt(butter(6, [4, 20], "band", fs=256, output="sos"), noise, axis=0)
    edit, plain = (
        check_guarantees(signal, MODEL, 0.8),
        fatigue.edit(signal, MODEL, 0.8, keep_stroke=False),
    )
    assert (edit.stroke_kept, edit.length_kept < 0.85) == ((0, 1), True)
    assert (
        (stroke(edit.signal) / stroke(signal)).max()
        < 1.1
        < (stroke(plain.signal) / stroke(signal)).max()
    )
    for hertz in np.geomspace(0.7, 60, 37):
        assert (sdof_damage(edit.signal, hertz) <= 1.2 * sdof_damage(signal, hertz)).all()


def test_further_slopes_are_kept_and_uncounted_channels_are_cut_too(road):
    load = road()[:, 0]
    signal = np.column_stack([np.arange(len(load)) * 0.1, load])
    edit = fatigue.edit(signal, [None, MODEL], slopes=[3])
    lower = fatigue.StressLife(3)
    kept = fatigue.damage(edit.signal[:, 1], lower) / fatigue.damage(load, lower)
    assert 0.95 <= kept == pytest.approx(edit.slopes_kept[3][1])
    assert edit.limiting_channel == 1
    np.testing.assert_array_equal(edit.signal[:, 1], fatigue.edit(load, MODEL, slopes=[3]).signal)
    start, stop, join_start, join_stop = edit.cuts.T
    np.testing.assert_array_equal(edit.signal[join_start - 1], signal[start - 1])
    np.testing.assert_array_equal(edit.signal[join_stop], signal[stop])


def test_ramps_start_at_rest_and_a_loop_closes_without_a_step(road):
    signal = road(3000)[:, 0] + 5000
    ramped, looped = fatigue.with_ramps(signal, 400), fatigue.with_loop(signal, 400)
    assert (ramped[0], ramped[-1], ramped[400:-400].tolist()) == (0, 0, signal.tolist())
    for played in ramped, np.tile(looped, 2):
        assert abs(np.diff(played)).max() <= 1.1 * abs(np.diff(signal)).max()
    assert fatigue.damage(looped, MODEL, "repeat") < 1.5 * fatigue.damage(signal, MODEL, "repeat")


def test_a_record_with_low_frequency_content_overtests_no_resonance():
    rng, time = np.random.default_rng(0), np.arange(6000)
    quake = lfilter([1, -1], [1, -1.96, 0.965], rng.normal(size=6000) * np.exp(-time / 1500))
    short = check_guarantees(quake, MODEL, 0.95, keep_stroke=True).signal
    assert len(short) < 3000
    for omega in np.geomspace(0.03, 1, 30):
        poles = [1, -2 * np.exp(-0.05 * omega) * np.cos(omega), np.exp(-0.1 * omega)]
        after, before = (fatigue.damage(lfilter([1], poles, x), MODEL) for x in (short, quake))
        assert after < 1.2 * before


@pytest.mark.parametrize("seed", range(3))
def test_low_frequency_content_hides_no_resonance_that_joins_excite(seed):
    rng = np.random.default_rng(seed)
    engine = sosfilt(butter(4, [0.15, 0.3], "band", output="sos"), rng.normal(size=20_000))
    bends = sosfilt(butter(2, 0.002, output="sos"), rng.normal(size=20_000))
    signal = engine + 8 * bends
    short = check_guarantees(signal, MODEL, 0.9, keep_stroke=True).signal
    for omega in np.geomspace(0.05, 1, 40):
        poles = [1, -2 * np.exp(-0.05 * omega) * np.cos(omega), np.exp(-0.1 * omega)]
        after, before = (fatigue.damage(lfilter([1], poles, x), MODEL) for x in (short, signal))
        assert after < 1.2 * before


def test_a_long_quiet_interval_after_a_quake_is_cut_despite_the_ringing():
    rng, time = np.random.default_rng(1), np.arange(20_000)
    size = np.exp(-(((time - 800) / 300) ** 2)) + 0.01
    quake = lfilter([1, -1], [1, -1.9, 0.92], rng.normal(size=20_000) * size)
    assert check_guarantees(quake, MODEL, 0.95, keep_stroke=True).length_kept < 0.15


@pytest.mark.parametrize("slope", [3, 8, 11, 14])
def test_oscillators_are_checked_at_the_models_own_slope(slope):
    rng, model = np.random.default_rng(2), fatigue.StressLife(slope)
    noise = rng.normal(size=20_000) * np.exp(rng.normal(size=40) / 4).repeat(500)
    signal = sosfilt(butter(6, [4, 20], "band", fs=256, output="sos"), noise)
    short = check_guarantees(signal, model, 0.95).signal
    assert len(short) < 18_000
    for omega in np.geomspace(0.025, 0.9, 50):
        poles = [1, -2 * np.exp(-0.05 * omega) * np.cos(omega), np.exp(-0.1 * omega)]
        after, before = (fatigue.damage(lfilter([1], poles, x), model) for x in (short, signal))
        assert after < 1.2 * before


def test_a_label_says_which_channels_are_accelerations():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4000, 5)) + 0.2 * rng.normal(size=(4000, 5)).cumsum(axis=0)
    frame = pd.DataFrame(values, columns=["hub [m/s²]", "AccZ", "force (kN)", "accelerator", "z"])
    edit = fatigue.edit(frame, MODEL)
    assert (edit.stroke_kept, edit.stroke_unknown) == (("hub [m/s²]", "AccZ"), ("accelerator", "z"))
    assert "not known whether the values of channels 'accelerator', 'z'" in repr(edit)
    assert fatigue.edit(frame["AccZ"], MODEL).stroke_kept == (0,)


@pytest.mark.parametrize("loop", [None, 0, 150])
@pytest.mark.parametrize("seed", range(3))
def test_a_short_shock_overtests_no_resonance_in_ring_down_or_in_a_loop(seed, loop):
    rng, time = np.random.default_rng(seed), np.arange(12_000)
    size = np.exp(-(((time - 500) / 80) ** 2)) + 0.05 * np.exp(-time / 2000)
    quake = lfilter([1, -1], [1, -1.9, 0.92], rng.normal(size=12_000) * size)
    residue = "half" if loop is None else "repeat"
    short = fatigue.edit(quake, MODEL, residue=residue, keep_stroke=True, loop=loop or None).signal
    assert len(short) < 6000

    def sdof_damage(values, omega):
        poles = [1, -2 * np.exp(-0.05 * omega) * np.cos(omega), np.exp(-0.1 * omega)]
        if loop is None:
            return fatigue.damage(lfilter([1], poles, np.pad(values, (0, 9000))), MODEL)
        values = fatigue.with_loop(values, loop) if loop else values
        played = lfilter([1], poles, np.tile(values, 2 + 20_000 // len(values)))
        return fatigue.damage(played[-len(values) :], MODEL, "repeat")

    for omega in np.geomspace(0.02, 0.6, 50):
        assert sdof_damage(short, omega) < 1.2 * sdof_damage(quake, omega)


@pytest.mark.parametrize("residue", ["half", "repeat"])
def test_one_large_displacement_does_not_undo_the_other_cuts(residue):
    rng = np.random.default_rng(2)
    signal = lfilter([1], [1, -1.8, 0.9], rng.normal(size=400_000))
    signal += 0.1 * rng.normal(size=400_000).cumsum()
    assert check_guarantees(signal, MODEL, 0.95, residue, keep_stroke=True).length_kept < 0.7
