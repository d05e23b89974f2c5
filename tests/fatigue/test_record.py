import numpy as np
import pandas as pd
import pytest

from speciate import fatigue

MODEL = fatigue.StressLife(5)


@pytest.mark.parametrize("function", [fatigue.damage, fatigue.analyze, fatigue.edit])
def test_gaps_are_rejected_with_channel_and_sample(road, function):
    frame = pd.DataFrame(road(channels=2), columns=["left", "right"])
    frame.loc[[7, 9000, 9001, 9002, 19_999], "right"] = np.nan
    with pytest.raises(ValueError, match=r"'right' has missing .* samples 7, 9000-9002, 19999 "):
        function(frame, MODEL)


@pytest.mark.parametrize(
    ("signal", "message"),
    [
        ([], "not be empty"),
        (3.0, "must be an array of samples"),
        (np.zeros((2, 2, 2)), "must have shape"),
        (np.zeros((3, 5000)), "looks transposed"),
        (np.broadcast_to(0.0, 2_000_000_001), "the limit is 2,000,000,000"),
        ([0, np.inf, 1], "infinite .* sample 1 "),
        ([0, 1, -9.9e99], "impossibly large .* sample 2 "),
        ([1j, 2], "real numbers"),
        (["a", "b"], "real numbers"),
        (np.ma.masked_equal([1, -999, 2], -999), "missing .* sample 1 "),
        (pd.DataFrame({"a": [1, None, 2], "b": 0.5}).convert_dtypes(), "'a' has missing"),
    ],
    ids=range(11),
)
def test_bad_signals_are_named(signal, message):
    with pytest.raises(ValueError, match=message):
        fatigue.rainflow(signal)


def test_fill_gaps_draws_straight_lines_on_a_copy():
    signal = np.array([np.nan, 1, np.nan, np.nan, 4, 0, np.nan])
    assert fatigue.fill_gaps(signal).tolist() == [1, 1, 2, 3, 4, 0, 0]
    assert np.isnan(signal[0])
    with pytest.raises(ValueError, match="only missing values"):
        fatigue.fill_gaps([np.nan, np.nan])


def test_spikes_are_reported_and_can_be_removed(road):
    clean = road()[:, 0]
    indices = [500, 3000, 3001, 8191, 8192, 15_000, 15_004]
    signal = clean.copy()
    signal[indices] = 3 * clean.max()
    assert np.flatnonzero(fatigue.find_spikes(signal)).tolist() == indices
    with pytest.warns(fatigue.RecordWarning, match="at samples 500, 3000-3001.* 7 samples"):
        assert fatigue.analyze(signal, MODEL, 1).spikes[0].tolist() == indices
    repaired = fatigue.fill_gaps(np.where(fatigue.find_spikes(signal), np.nan, signal))
    assert fatigue.damage(repaired, MODEL) == pytest.approx(fatigue.damage(clean, MODEL), rel=0.01)


def test_valid_records_have_no_spikes(road):
    rng, time = np.random.default_rng(0), np.arange(200_000)
    impact = rng.normal(size=len(time)) + 100 * np.exp(-(time % 5000) / 40) * np.sin(time % 5000)
    for signal in (road(200_000), rng.normal(size=10**6), time // 100 % 2, impact):
        assert not fatigue.find_spikes(signal).any()


@pytest.mark.parametrize("ticks", [np.r_[:2000], np.r_[:2000] * 0.4, np.r_[:900, 901:2001] * 64])
def test_a_time_column_is_reported(road, ticks):
    signal = np.column_stack([ticks / 256, road(2000)]).round(3)
    with pytest.warns(fatigue.RecordWarning, match="Channel 0 never decreases"):
        fatigue.damage(signal, MODEL)


@pytest.mark.parametrize("shape", [(1, 500), (3, 100)])
def test_a_short_transposed_record_is_rejected(shape):
    with pytest.raises(ValueError, match="looks transposed"):
        fatigue.damage(np.random.default_rng(0).normal(size=shape), fatigue.StressLife(5))


@pytest.mark.parametrize("shape", [(100_000, 1100), (1025, 1025), (1100, 100_000)])
def test_too_many_channels_are_not_blamed_on_transposing(shape):
    with pytest.raises(ValueError, match=f"has {shape[1]:,} channels .* limit is 1,024 channels"):
        fatigue.damage(np.broadcast_to(0.0, shape), MODEL)


def test_residue_may_be_positional_and_words_of_any_case():
    signal = 500 * np.sin(np.arange(400.0)) * np.arange(400) / 400
    model = fatigue.StrainLife("SAE 1045", "SWT", "Microstrain")
    assert model == fatigue.StrainLife("SAE 1045", "swt", "microstrain")
    repeated = fatigue.damage(signal, model, "repeat")
    assert fatigue.analyze(signal, model, 1, "repeat").damage == pytest.approx(repeated)
    short = fatigue.edit(signal, model, 0.9, "repeat")
    kept = fatigue.damage(short.signal, model, "repeat") / repeated
    assert short.damage_kept == pytest.approx(kept)


@pytest.mark.parametrize("spikes", [{0: 9}, {-1: -9}, {-2: 9, -1: 9}, {50: 300, 900: 6}, {110: 9}])
def test_spikes_are_found_at_the_ends_beside_a_gap_and_beside_larger_ones(road, spikes):
    signal = road(2000)[:, 0]
    signal[list(spikes)] = np.array(list(spikes.values())) * abs(signal).max()
    signal[100:110] = np.nan
    assert set(np.flatnonzero(fatigue.find_spikes(signal))) == {i % 2000 for i in spikes}


@pytest.mark.parametrize("codes", [[-9999], [32767, -32768], [9.9e37, 99999], [-1e6], [2**23 - 1]])
def test_a_missing_value_code_is_a_gap(road, codes):
    signal = road(2000, rms=100)[:, 0]
    signal[500:520] = np.resize(codes, 20)
    assert np.flatnonzero(fatigue.find_gaps(signal)).tolist() == list(range(500, 520))
    assert abs(fatigue.fill_gaps(signal)).max() < 999
    with pytest.raises(ValueError, match=r"samples 500-519 .* missing-value code"):
        fatigue.damage(signal, MODEL)


def test_a_dropout_is_a_gap_but_a_switched_load_is_not(road):
    signal = np.column_stack([road(2000, rms=10) - 1500, np.full(2000, 20)])
    signal[700:740, 0] = signal[1900:, 0] = 0
    assert np.flatnonzero(fatigue.find_gaps(signal)[:, 0]).tolist() == [
        *range(700, 740),
        *range(1900, 2000),
    ]
    switched = np.where(np.arange(2000) // 100 % 3 == 1, 0, road(2000, rms=10)[:, 0] + 500)
    assert not fatigue.find_gaps(switched[:1900]).any()


def test_zeros_are_padding_only_in_all_channels(road):
    signal = road(2000, 2, rms=10) + 500
    signal[1500:, 0] = 0
    assert not fatigue.find_gaps(signal).any()
    signal[1500:] = 0
    with pytest.warns(fatigue.RecordWarning, match="jumps to zero at samples 1500-1999"):
        fatigue.damage(signal, MODEL)
    assert fatigue.damage(fatigue.fill_gaps(signal), MODEL) == pytest.approx(
        fatigue.damage(signal[:1500], MODEL)
    )
