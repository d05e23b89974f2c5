from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from speciate import fatigue
from speciate.io.signals import read_signals

EXAMPLE = Path(__file__).parents[2] / "examples" / "synthetic_road.csv"
VALUES = np.loadtxt(EXAMPLE, delimiter=",", skiprows=3)[:, 1:]
MODEL = fatigue.StressLife(5)


@pytest.mark.parametrize("name", ["short.csv", "short.rsp"])
def test_the_written_record_does_the_reported_damage(speciate, tmp_path, name):
    result = speciate("fatigue", EXAMPLE, "--slope", 5, "-o", tmp_path / name, "--json").json
    assert result["relative"]
    assert result["damage"] == pytest.approx(fatigue.damage(VALUES, MODEL))
    short = read_signals(tmp_path / name)
    assert (short.names, short.units, short.rate) == (["arm", "link"], ["microstrain"] * 2, 200)
    kept = fatigue.damage(short.values, MODEL) / result["damage"]
    assert kept == pytest.approx(result["edit"]["damage_kept"])
    assert kept.min() >= 0.95
    assert len(short.values) == result["edit"]["n_samples"] < len(VALUES) / 3


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("--slope 3,4", [fatigue.StressLife(3), fatigue.StressLife(4)]),
        (
            "--slope 3 --reference 900 1e6 --knee 1e7 --slope-after-knee 9 --ultimate 4000",
            fatigue.StressLife(
                3,
                reference_range=900,
                reference_cycles=1e6,
                knee_cycles=1e7,
                slope_after_knee=9,
                ultimate_strength=4000,
            ),
        ),
        (
            "--material man-ten --unit Microstrain --correction SWT --zero 20",
            fatigue.StrainLife("Man-Ten", "swt", "microstrain", 20),
        ),
        (
            "--constants 206000,948,-0.092,0.26,-0.445,1258,0.208 --unit microstrain",
            fatigue.StrainLife("SAE 1045", unit="microstrain"),
        ),
    ],
)
def test_options_build_the_model(speciate, options, model):
    result = speciate("fatigue", EXAMPLE, *options.split(), "--residue", "repeat", "--json").json
    assert result["damage"] == pytest.approx(
        fatigue.damage(VALUES, model, "repeat"), abs=0, rel=1e-9
    )


def test_summary_table_and_report_say_that_damage_is_relative(speciate, tmp_path):
    source, table, page = tmp_path / "a.csv", tmp_path / "segments.csv", tmp_path / "report.html"
    source.write_text(EXAMPLE.read_text().replace("arm", "<b>$arm_$"))
    outputs = ["--table", table, "--report", page, "--keep-damage", 0.9]
    done = speciate("fatigue", source, "--slope", 5, "--classic", "--free-stroke", *outputs)
    assert "keep stroke</th><td>no<" in page.read_text()
    assert "relative damage" in done.out
    assert "relative damage" in page.read_text()
    assert page.read_text().count("<img") == 5
    assert "<b>$arm" not in page.read_text()
    sums = pd.read_csv(table).groupby("channel", sort=False)["relative_damage"].sum()
    assert sums.to_numpy() == pytest.approx(fatigue.damage(VALUES, MODEL))


def test_gaps_and_spikes(speciate, tmp_path):
    frame = pd.DataFrame(VALUES, columns=["arm", "link"], copy=True)
    frame.loc[10:12, "link"], frame.loc[900, "arm"] = np.nan, 20_000
    frame.to_csv(tmp_path / "a.csv", index=False)
    command = ["fatigue", tmp_path / "a.csv", "--slope", 5, "--json"]
    rejected = speciate(*command)
    assert rejected.status == 2
    assert (
        f"'link' of {command[1]} has missing values at rows 12-14. Pass --fill-gaps" in rejected.err
    )
    filled = speciate(*command, "--fill-gaps")
    assert filled.json["spikes"] == [[900], []]
    assert filled.err.count("spikes at row 902, 1 sample in all") == 1
    assert filled.err.count("--remove-spikes") == 1
    repaired = speciate(*command, "--fill-gaps", "--remove-spikes").json
    assert repaired["damage"] == pytest.approx(fatigue.damage(VALUES, MODEL), rel=1e-3)


def test_an_array_has_no_rate_until_given_one(speciate, tmp_path):
    np.save(tmp_path / "a.npy", VALUES.astype(np.int16))
    command = [
        "fatigue",
        tmp_path / "a.npy",
        "--channels",
        2,
        "--slope",
        5,
        "-o",
        tmp_path / "b.rsp",
    ]
    assert "needs the sample rate" in speciate(*command).err
    result = speciate(*command, "--rate", 512, "--json").json
    assert result["damage"] == pytest.approx([fatigue.damage(VALUES[:, 1], MODEL)])
    assert read_signals(tmp_path / "b.rsp").rate == 512


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Give exactly one life curve"),
        (["--material", "SAE 1045"], "needs --unit"),
        (["--material", "SAE 1045", "--unit", "percent"], "'arm' is in microstrain"),
        (["--slope", 5, "--correction", "swt"], "with --slope. For Goodman's mean-stress"),
        (["--slope", "3,4,5"], "3 values for 2 counted channels"),
        (["--slope", 5, "--channels", "lnk"], "Did you mean 'link'"),
        (["--slope", 5, "--keep-damage", 95], "--keep-damage"),
        (["--slope", 5, "--ramp", 1e308], "--ramp"),
        (["--slope", 5, "--bin-width", "nan"], "--bin-width"),
        (["--slope", 5, "--knee", 0], "--knee needs --reference"),
        (["--slope", 5, "--repeats", 2, "--window", 9], "--window cannot be used with a duty"),
        (["--slope", 5, "--reference", 0, 1e6], "--reference's range must"),
        (["--slope", 5, "--reference", 9, 1e6, "--knee", 10], "--knee must"),
        (["--slope", 5, "--reference", 9, 1e6, "--cutoff", 10], "--cutoff must"),
        (["--slope", 5, "--reference", 9, 1, "--knee", 5, "--cutoff", 2], "5, which is --knee,"),
        (["--slope", 5, "--ultimate", 0.1], "at or above --ultimate 0.1."),
        (["--slope", 5, "--uncounted", "2,3"], "--uncounted names every channel."),
        (["--slope", 5, "--ramp", 0.001], "--ramp must be at least 0.01 seconds"),
        (["--slope", 5, "--loop", 0.001], "--loop must be at least 0.01 seconds"),
        (["--slope", 5, "--ramp", 1e9], "--ramp must be at most 100 times"),
        (["--slope", 5, "--loop", 1e99, "--keep-stroke"], "--loop must be at most 100 times"),
        (["--slope", 5, "--low-pass", 150], "--low-pass must be below 100 Hz, which is half"),
        (["--slope", 5, "--ultimate", 0], "--ultimate must"),
        (["--slope", 5, "--keep-slopes", 0], "of --keep-slopes must"),
        (["--slope", 5, "--segments", 10**7], "--segments must"),
        (["--slope", 5, "-o", EXAMPLE], "it is an input"),
        (["--slope", 5, "-o", "short.wav"], ".parquet, .rsp"),
    ],
)
def test_invalid_options_give_a_one_line_error(speciate, options, message):
    done = speciate("fatigue", EXAMPLE, *options)
    assert (done.status, done.out) == (2, "")
    assert message in done.err.splitlines()[-1]


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ("--bins 10", "no effect without --matrix"),
        ("--free-stroke", "no effect without --keep-damage"),
        ("--segments 5 -k 9", "too few distinct segments for 9 clusters"),
        ("--window 100000", "Try a --window below 100,000"),
    ],
)
def test_a_doubtful_option_is_pointed_out(speciate, options, text):
    done = speciate("fatigue", EXAMPLE, "--slope", 5, *options.split())
    assert done.status == 0
    assert text in done.out + done.err


def test_counting_only_a_time_gives_a_warning(speciate, tmp_path):
    np.savetxt(tmp_path / "a.dat", np.c_[np.arange(99) / 4, VALUES[:99, 0]])
    done = speciate("fatigue", tmp_path / "a.dat", "--slope", 5, "--channels", 1)
    assert "Warning: Channel 'column 1' never decreases" in done.err


def test_only_a_guessed_acceleration_is_doubted(speciate, tmp_path):
    frame = pd.DataFrame({"acc": VALUES[:2000, 0]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    command = "fatigue", tmp_path / "a.csv", "--slope", 5, "--keep-damage", 0.9
    fact = "the cuts must add almost no displacement or resonance on the test rig."
    out = speciate(*command).out
    assert "The values of channel 'acc' were treated as accelerations." in out
    assert f"{fact} If no channel is an acceleration, pass --free-stroke." in out
    assert f"{fact}\n" in speciate(*command, "--keep-stroke").out
    assert repr(fatigue.edit(frame, MODEL)).endswith("acceleration, pass keep_stroke=False.")
    assert repr(fatigue.edit(frame, MODEL, keep_stroke=True)).endswith(fact)


def test_a_spike_next_to_a_gap_in_the_only_channel(speciate, tmp_path):
    frame = pd.DataFrame({"time": np.arange(len(VALUES)) / 200, "arm": VALUES[:, 0]})
    frame.loc[900, "arm"], frame.loc[901:950, "arm"] = 20_000, np.nan
    frame.to_csv(tmp_path / "a.csv", index=False)
    command = "fatigue", tmp_path / "a.csv", "--slope", 5
    assert "--channels" not in speciate(*command).err
    done = speciate(*command, "--fill-gaps")
    assert "Any cycles in the gaps are not counted." in done.out
    assert "has spikes at row 902" in done.err
    assert (done.out + done.err).count("--remove-spikes") == 1


@pytest.mark.parametrize(("offset", "is_explained"), [(500, False), (20_000, True)])
def test_fractions_are_explained_only_if_they_visibly_do_not_add_up(
    speciate, tmp_path, offset, is_explained
):
    np.save(a := tmp_path / "a.npy", VALUES[:, 0])
    np.save(b := tmp_path / "b.npy", VALUES[:, 0] + offset)
    done = speciate("fatigue", a, "--repeats", 900, "--then", b, 900, "--slope", 3)
    assert ("do not add up" in done.out) == is_explained


def test_a_duty_cycle_and_its_exports(speciate, tmp_path):
    outputs = "--cycles", tmp_path / "c.parquet", "--matrix", tmp_path / "m.csv", "--bin-width", 250
    sequence = EXAMPLE, "--repeats", 2, "--then", EXAMPLE, 3
    result = speciate(
        "fatigue", *sequence, "--slope", 5, "--scale-factor", "2,1", *outputs, "--json"
    ).json
    whole = np.tile(VALUES * [2, 1], (5, 1))
    assert result["equivalent_load"] == pytest.approx(fatigue.equivalent_load(whole, 5, 300))
    cycles, matrix = pd.read_parquet(tmp_path / "c.parquet"), pd.read_csv(tmp_path / "m.csv")
    assert fatigue.damage(cycles.query("channel == 'arm'"), MODEL) == pytest.approx(
        result["damage"][0]
    )
    assert (
        matrix.query("range_from >= 500")["count"].sum()
        == cycles.query("range >= 500")["count"].sum()
    )


def test_an_edit_does_not_count_a_distance_and_lists_its_cuts(speciate, tmp_path):
    frame = pd.DataFrame({"distance": abs(VALUES[:, 1]).cumsum(), "arm [kN]": VALUES[:, 0]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    options = [
        "--slope",
        "5",
        "--keep-slopes",
        "3",
        "--scale-factor",
        "4",
        "--rate",
        "200",
        "--ramp",
        "1",
    ]
    outputs = "-o", tmp_path / "b.csv", "--cuts", tmp_path / "cuts.csv"
    result = speciate("fatigue", tmp_path / "a.csv", *options, *outputs, "--json").json
    written, cuts = (
        pd.read_csv(tmp_path / "b.csv", skiprows=[1]),
        pd.read_csv(tmp_path / "cuts.csv"),
    )
    assert (result["counted"], result["edit"]["limiting_channel"]) == ([False, True], "arm [kN]")
    assert result["edit"]["length_kept"] < 0.6
    assert result["edit"]["slopes_kept"]["3"][1] >= 0.95
    removed = (cuts["cut_stop"] - cuts["cut_start"]) - (cuts["join_stop"] - cuts["join_start"])
    assert removed.sum() == len(VALUES) - result["edit"]["n_samples"]
    cuts = cuts[cuts["cut_stop"] < len(VALUES)]
    assert written["arm [kN]"][cuts["join_stop"]].tolist() == VALUES[cuts["cut_stop"], 0].tolist()


def test_exported_cycles_do_each_channels_damage_again(speciate, tmp_path):
    cycles, matrix = tmp_path / "cycles.csv", tmp_path / "matrix.csv"
    exports = "--cycles", cycles, "--matrix", matrix, "--bins", "200"
    expected = speciate("fatigue", EXAMPLE, "--slope", "3", *exports, "--json").json
    twice = speciate("fatigue", cycles, "--slope", "3", "--repeats", "2", "--json").json
    assert twice["channels"] == expected["channels"]
    assert twice["damage"] == pytest.approx(2 * np.array(expected["damage"]))
    binned = fatigue.damage(pd.read_csv(matrix), fatigue.StressLife(3))
    assert binned == pytest.approx(expected["damage"], 0.02)
    assert (
        "--ramp needs a load record"
        in speciate("fatigue", cycles, "--slope", "3", "--ramp", "1").err
    )
    (tmp_path / "typed.csv").write_text("Range;Count\n10;1000\n2,5;64\n")
    typed = speciate("fatigue", tmp_path / "typed.csv", "--slope", "3", "--json").json
    assert typed["damage"] == [pytest.approx(1_001_000)]


def test_a_gauge_at_an_offset_is_ramped_from_its_zero(speciate, tmp_path):
    pd.DataFrame({"gauge": VALUES[:, 0] + 1e5}).to_csv(tmp_path / "a.csv", index=False)
    command = "fatigue", tmp_path / "a.csv", "--slope", "5", "--rate", "200", "--ramp", "1"
    assert "times that of the original" in speciate(*command).err
    assert "Warning" not in speciate(*command, "--zero", "1e5", "-o", tmp_path / "b.csv").err
    assert (
        pd.read_csv(tmp_path / "b.csv", skiprows=[1])["gauge"].iloc[[0, -1]].tolist() == [1e5] * 2
    )


@pytest.mark.parametrize(
    ("unit", "wrong", "right"),
    [
        ("kN", 1, 0.5),
        ("mV/V", 1, 2),
        ("°C", 1, 2),
        ("mm/m", 1, 1000),
        ("‰", 2, 1000),
        ("%", 2, 1e4),
    ],
)
def test_another_unit_is_a_strain_only_once_converted(speciate, tmp_path, unit, wrong, right):
    pd.DataFrame({f"a [{unit}]": VALUES[:, 0] / right}).to_csv(tmp_path / "a.csv", index=False)
    command = "fatigue", tmp_path / "a.csv", "--material", "Man-Ten", "--unit", "microstrain"
    assert f"'a [{unit}]' is in {unit}" in speciate(*command, "--scale-factor", wrong).err
    expected = fatigue.damage(VALUES[:, 0], fatigue.StrainLife("Man-Ten", unit="microstrain"))
    result = speciate(*command, "--scale-factor", right, "--json").json
    assert result["damage"] == [pytest.approx(expected)]


def test_the_zero_is_in_the_files_unit(speciate, tmp_path):
    pd.DataFrame({"gauge": VALUES[:, 0] + 700}).to_csv(tmp_path / "a.csv", index=False)
    options = "--slope 5 --ultimate 900 --scale-factor 0.2 --zero 700 --rate 200 --ramp 1 --json"
    result = speciate(
        "fatigue", tmp_path / "a.csv", *options.split(), "-o", tmp_path / "b.csv"
    ).json
    expected = fatigue.damage(0.2 * VALUES[:, 0], fatigue.StressLife(5, ultimate_strength=900))
    assert result["damage"] == [pytest.approx(expected)]
    assert read_signals(tmp_path / "b.csv").values[0, 0] == pytest.approx(700)


def test_uncounted_channels_are_numbered_as_the_others(speciate):
    for options in ["--uncounted", "2"], ["--channels", "3", "--uncounted", "2"]:
        result = speciate("fatigue", EXAMPLE, "--slope", 5, *options, "--json").json
        counted = dict(zip(result["channels"], result["counted"], strict=True))
        assert (counted, result["warnings"]) == (
            {"arm": False, "link": True},
            ["Not counted: arm."],
        )
    assert "not a channel" in speciate("fatigue", EXAMPLE, "--slope", 5, "--uncounted", 1).err


@pytest.mark.parametrize("residue", ["half", "repeat"])
@pytest.mark.parametrize("seed", range(3))
def test_strain_life_damage_of_a_duty_cycle_includes_material_memory(
    speciate, tmp_path, seed, residue
):
    rng = np.random.default_rng(seed)
    records = [rng.normal(rng.normal(0, 900), rng.uniform(400, 2000), 60) for _ in range(3)]
    for name, record in zip("abc", records, strict=True):
        np.save(tmp_path / f"{name}.npy", record)
    a, b, c = (tmp_path / f"{name}.npy" for name in "abc")
    sequence = a, "--repeats", 7, "--then", b, 1, "--then", c, 4
    options = f"--material Man-Ten --unit microstrain --correction swt --residue {residue} --json"
    whole = np.concatenate(list(map(np.tile, records, [7, 1, 4])))
    expected = fatigue.damage(whole, fatigue.StrainLife("Man-Ten", "swt", "microstrain"), residue)
    assert speciate("fatigue", *sequence, *options.split()).json["damage"] == [
        pytest.approx(expected, 1e-9, 0)
    ]


def test_typed_tables_of_cycles_add_up_by_channel(speciate, tmp_path):
    (a := tmp_path / "a.csv").write_text(
        "Gauge,Amplitude [MPa],Cycles,Note\nA,5,2,x\nB,1,1,y\na ,1,1,z"
    )
    (b := tmp_path / "b.csv").write_text("channel,range,count\nb,10,1\na,1,1")
    result = speciate("fatigue", a, "--then", b, 4, "--slope", 3, "--json").json
    assert (result["channels"], result["units"]) == (["A", "B"], ["MPa"] * 2)
    assert result["damage"] == pytest.approx([2012, 4008])
    assert "Columns not used: Note" in result["warnings"][0]
    assert speciate("fatigue", a, "--channels", "b", "--slope", 3, "--json").json["damage"] == [8]
    assert (
        "must be of the same kind" in speciate("fatigue", EXAMPLE, "--then", a, 1, "--slope", 3).err
    )
    # Ranges that increase by one must not be mistaken for row numbers.
    b.write_text("range,count\n" + "\n".join(f"{size},{size % 3}" for size in range(1, 41)))
    expected = sum(size**3 * (size % 3) for size in range(1, 41))
    assert speciate("fatigue", b, "--slope", 3, "--json").json["damage"] == [
        pytest.approx(expected)
    ]


@pytest.mark.parametrize(
    ("header", "found", "expected"),
    [
        ("link,arm", "'link'", "'arm'"),
        ("arm,link [kN]", "'link [kN]'", "'link'"),
        ("arm,link,hub", "'hub'", "no channel"),
    ],
)
def test_a_duty_cycle_names_the_first_channel_that_differs(
    speciate, tmp_path, header, found, expected
):
    a, b = tmp_path / "a.csv", tmp_path / "b.csv"
    for path, names in (a, ["arm", "link"]), (b, header.split(",")):
        pd.DataFrame(dict.fromkeys(names, VALUES[:, 0])).to_csv(path, index=False)
    error = speciate("fatigue", a, "--then", b, 1, "--slope", 3).err
    assert f"{b} has {found} where {a} has {expected}." in error


def test_a_single_record_does_all_the_damage_of_its_duty_cycle(speciate, tmp_path):
    (tmp_path / "a.csv").write_text("load\n" + "\n".join(map(str, [0, 1, 0, 9, 8, 9])))
    result = speciate(
        "fatigue", tmp_path / "a.csv", "--slope", "5", "--repeats", "2", "--json"
    ).json
    assert result["records"][0]["shares"] == [pytest.approx(1)]


def test_a_channel_that_only_rises_has_cycles_in_a_duty_cycle(speciate, tmp_path):
    frame = pd.DataFrame({"pitch": np.linspace(0, 2, 50) ** 2, "load": VALUES[:50, 0]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    command = "fatigue", tmp_path / "a.csv", "--slope", 3, "--json"
    assert speciate(*command).json["damage"][0] is None
    assert speciate(*command, "--repeats", 10).json["damage"][0] == pytest.approx(9.5 * 4**3)


def test_a_ramp_that_damages_an_undamaged_channel_gives_a_warning(speciate, tmp_path):
    pd.DataFrame({"a": VALUES[:, 0], "b": VALUES[:, 1] / 1e3 + 900}).to_csv(tmp_path / "a.csv")
    options = "--slope", 5, "--gate", 50, "--rate", 200, "--ramp", 1
    assert "damage of b is far more than" in speciate("fatigue", tmp_path / "a.csv", *options).err


@pytest.mark.parametrize(
    "names",
    [
        ["Cycles", "Force (N)"],
        ["Gesamtzeit (s)", "Stroke count", "Stroke rate (/min)", "Peak force"],
        ["stroke count", "min pace", "max pace", *"abcde"],
    ],
)
def test_a_log_with_names_of_cycles_is_a_record(speciate, tmp_path, names):
    rows = np.arange(len(VALUES))
    frame = pd.DataFrame(dict.fromkeys(names, VALUES[:, 0]) | {names[0]: rows // 3000})
    frame.to_csv(tmp_path / "a.csv", index=False)
    result = speciate("fatigue", tmp_path / "a.csv", "--slope", 5, "--json").json
    assert result["damage"][-1] == pytest.approx(fatigue.damage(VALUES[:, 0], MODEL))


def test_chosen_channels_are_a_record_whatever_their_names(speciate, tmp_path):
    pd.DataFrame(VALUES, columns=["range", "count"]).to_csv(tmp_path / "a.csv", index=False)
    result = speciate(
        "fatigue", tmp_path / "a.csv", "--slope", 5, "--channels", "1,2", "--json"
    ).json
    assert result["damage"] == pytest.approx(fatigue.damage(VALUES, MODEL))
