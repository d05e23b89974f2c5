import struct
import sys

import numpy as np
import pandas as pd
import pytest

from speciate._messages import Flags, command_spelling
from speciate.io.signals import Signals, check_signals_output, read_signals, write_signals
from speciate.io.signals.time_base import fit_constant_rate

VALUES = np.random.default_rng(0).normal(size=(3000, 2)).astype(np.float32).astype(float)


@pytest.mark.parametrize("rate", [256.0, 204.8, 50_000.0, 1.0])
@pytest.mark.parametrize("suffix", [".csv", ".rsp", ".RSP"])
def test_names_units_rate_and_values_survive_writing(tmp_path, suffix, rate):
    path = tmp_path / f"record{suffix}"
    write_signals(path, Signals(["Federbein, vorn", "Lenker ä"], ["kN", "µm/m"], VALUES, rate))
    read = read_signals(path)
    assert (read.names, read.units) == (["Federbein, vorn", "Lenker ä"], ["kN", "µm/m"])
    assert read.rate == rate
    assert (read.values == VALUES).all()
    assert list(tmp_path.iterdir()) == [path]


def test_a_channel_named_as_time_is_left_out_for_that_reason(tmp_path):
    write_signals(tmp_path / "a.rsp", Signals(["Time", "load"], ["s", "N"], VALUES, 100.0))
    note = read_signals(tmp_path / "a.rsp").notes[1]
    assert note == "Channels left out because their names denote time: Time."


def test_rpc_text_that_does_not_fit_leaves_the_header_whole(tmp_path):
    with pytest.warns(UserWarning, match="at most 95 Latin-1 characters"):
        write_signals(tmp_path / "a.rsp", Signals(["x" * 200, "力"], ["", "1"], VALUES, 100.0))
    read = read_signals(tmp_path / "a.rsp")
    assert (read.names, read.units) == (["x" * 95, "?"], ["", "1"])
    assert (read.values == VALUES).all()


@pytest.mark.parametrize(
    ("header", "step", "rate"),
    [("t,a,b", 0.005, 200), ("Time (ms),a,b", 5, 200), ("Zeit,a,b\n[min],[N],[N]", 0.5, 1 / 30)],
)
def test_a_time_column_gives_the_rate_and_is_not_a_channel(tmp_path, header, step, rate):
    table = np.column_stack([100 + step * np.arange(3000), VALUES])
    np.savetxt(tmp_path / "a.csv", table, "%.9g", ",", header=header, comments="")
    read = read_signals(tmp_path / "a.csv")
    assert (read.names, read.rate) == (["a", "b"], pytest.approx(rate))
    write_signals(tmp_path / "b.csv", read)
    assert read_signals(tmp_path / "b.csv").rate == pytest.approx(rate)
    with pytest.raises(ValueError, match="is a time column, not a channel"):
        read_signals(tmp_path / "a.csv", ["1", "a"])


def test_rounded_times_give_the_true_rate():
    for decimals in (2, 3, 6):
        assert fit_constant_rate((np.arange(5000) / 256).round(decimals)) == 256
    assert fit_constant_rate((37.0 + np.arange(1500)) // 100) == 100
    assert fit_constant_rate(np.delete(np.arange(5000) / 256, 2500)) is None


def test_times_that_go_backwards_give_a_warning(tmp_path):
    table = np.column_stack([np.r_[:1000, :2000] / 10, VALUES])
    np.savetxt(tmp_path / "a.csv", table, "%.9g", ",", header="time,a,b", comments="")
    with pytest.warns(UserWarning, match="most irregular step is at row 1002"):
        read = read_signals(tmp_path / "a.csv")
    assert (read.names, read.rate) == (["a", "b"], None)


def test_only_the_command_is_advised_to_pass_the_rate(tmp_path):
    (path := tmp_path / "a.csv").write_text("Time [ticks],a\n1,5\n2,3\n3,4\n")
    with pytest.warns(UserWarning, match=r"the sample rate is unknown\.$"):
        read_signals(path)
    with pytest.raises(ValueError, match=r"Set the rate, or use \.csv"):
        check_signals_output("a.rsp", None)
    with command_spelling({"rate": Flags("--rate")}):
        with pytest.warns(UserWarning, match="set it with --rate"):
            read_signals(path)
        with pytest.raises(ValueError, match="Pass --rate"):
            check_signals_output("a.rsp", None)


TICKS = np.r_[:1000, 1020:3020]
DATES = pd.Timestamp("2024-05-01 23:59:50") + pd.to_timedelta(TICKS * 10, "ms")


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("Time (milliseconds)", TICKS * 10),
        ("Total time (s)", TICKS / 100),
        ("Prüfzeit [ms]", TICKS * 10),
        ("TimeUS", TICKS * 10_000),
        ("millis", TICKS * 10),
        ("Time [hr]", TICKS / 360_000),
        ("timestamp", 1_714_000_000_000 + TICKS * 10),
        ("when", DATES),
        ("when", DATES.tz_localize("Asia/Tokyo")),
        ("when", DATES.strftime("%d.%m.%Y %H:%M:%S,%f")),
    ],
)
def test_any_time_column_gives_its_rate_and_its_gap_beside_an_index(tmp_path, name, times):
    pd.DataFrame({name: times, "load": VALUES[:, 0]}).to_csv(tmp_path / "a.csv")
    read = read_signals(tmp_path / "a.csv")
    assert (read.names, read.rate) == (["load"], 100)
    assert np.flatnonzero(~np.isnan(read.values)).tolist() == TICKS.tolist()


def test_a_time_column_in_hhmmss_or_with_empty_cells_gives_its_rate(tmp_path):
    moments = pd.date_range("2026-01-01 23:58:50", periods=3000, freq="100ms")
    blanks = np.where(np.isin(np.arange(3000), [0, 700, 701, 2999]), np.nan, np.arange(3000) / 10)
    for times in moments.strftime("%H%M%S.%f").astype(float), blanks:
        pd.DataFrame({"time": times, "a": VALUES[:, 0]}).to_csv(tmp_path / "a.csv", index=False)
        read = read_signals(tmp_path / "a.csv")
        assert (read.rate, read.names, read.values.shape) == (10, ["a"], (3000, 1))


def test_time_columns_that_restart_are_not_channels(tmp_path):
    rows = np.arange(3000)
    parts = {"hour": 9, "minute": rows // 600, "second": rows // 10 % 60, "millis": rows % 10 * 100}
    laps = {"t": rows / 10, "lap time": rows % 700 / 10}
    for time_columns in parts, laps:
        pd.DataFrame(time_columns | {"a": VALUES[:, 0]}).to_csv(tmp_path / "a.csv", index=False)
        read = read_signals(tmp_path / "a.csv")
        assert (read.names, read.rate) == (["a"], 10)
    wrapped = {"micros": (rows * 997 - 10**6) % 2**32}
    for time_columns in wrapped, {"minute": rows // 2000}:
        gauges = {"first": VALUES[:, 0], "second": VALUES[:, 1]}
        pd.DataFrame(time_columns | gauges).to_csv(tmp_path / "a.csv", index=False)
        with pytest.warns(UserWarning, match="the sample rate is unknown"):
            assert read_signals(tmp_path / "a.csv").names == ["first", "second"]


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p", "%d %m %Y %H:%M"]
)
def test_dates_give_the_rate_and_gaps_of_days(tmp_path, spelling):
    ticks = np.r_[:400, 700:1100]
    dates = pd.Timestamp("2024-03-02 09:00") + pd.to_timedelta(10 * ticks, "min")
    frame = pd.DataFrame({"when": dates.strftime(spelling), "a": VALUES[:800, 0]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    read = read_signals(tmp_path / "a.csv")
    assert read.rate == pytest.approx(1 / 600)
    assert np.flatnonzero(~np.isnan(read.values)).tolist() == ticks.tolist()


def test_a_testing_machines_log_has_the_rate_of_its_time(tmp_path):
    rows = np.arange(3000)
    times = np.append(rows[:-1] / 10, 299.81)
    columns = {"Elapsed cycles": rows // 500, "Total time (s)": times, "Force": VALUES[:, 0]}
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    assert read_signals(tmp_path / "a.csv").rate == 10


def test_time_columns_that_disagree_give_no_rate(tmp_path):
    stamps = pd.date_range("2026-01-01 19:05", periods=3000, freq="100ms").strftime("%H:%M:%S")
    columns = {"Timestamp": stamps, "t [ms]": np.arange(3000) / 10, "a": VALUES[:, 0]}
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    with pytest.warns(UserWarning, match="10000 Hz, but .* 'Timestamp' imply 10 Hz"):
        assert read_signals(tmp_path / "a.csv").rate is None


def test_raw_bus_frames_are_not_channels(tmp_path):
    asammdf = pytest.importorskip("asammdf")
    with asammdf.MDF() as file:
        file.append([asammdf.Signal(np.arange(50) % 7, np.arange(50.0), name="CAN_DataFrame.ID")])
        file.save(tmp_path / "a.mf4")
    with pytest.raises(ValueError, match="only raw bus frames"):
        read_signals(tmp_path / "a.mf4")


def test_what_a_counter_skips_is_a_gap(tmp_path):
    frame = pd.DataFrame({"sample": range(3000), "a": VALUES[:, 0]})
    frame.drop(range(500, 520)).to_csv(tmp_path / "a.csv", index=False)
    read = read_signals(tmp_path / "a.csv")
    assert read.rate is None
    assert np.flatnonzero(np.isnan(read.values)).tolist() == list(range(500, 520))


def test_a_controllers_blocks_are_one_record(tmp_path):
    head = "\t\t\t\nData Acquisition\t\t\t372.4\nRunning Time\tForce\t\t\ns\tkN\t\t\n"
    rows = [head * (i % 1000 == 0) + f"{i / 50}\t{x}\t\t\n" for i, x in enumerate(VALUES[:, 0])]
    (tmp_path / "specimen.dat").write_text("".join(rows))
    read = read_signals(tmp_path / "specimen.dat")
    assert (read.names, read.units, read.rate) == (["Force"], ["kN"], 50)
    assert (read.values == VALUES[:, :1]).all()


def test_a_time_column_without_a_name_survives_writing(tmp_path):
    np.savetxt(tmp_path / "a.dat", np.column_stack([np.arange(3000) / 4, VALUES]))
    write_signals(tmp_path / "b.csv", first := read_signals(tmp_path / "a.dat"))
    second = read_signals(tmp_path / "b.csv")
    assert (second.names, second.rate) == (first.names, 4)


def test_neither_a_count_nor_a_ramp_nor_an_unknown_unit_gives_a_rate(tmp_path):
    load = np.r_[:12_000, VALUES[:, 0]]
    for columns in {"Sample": range(15_000), "load": load}, {"load": load, "strain": -load}:
        pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
        read = read_signals(tmp_path / "a.csv")
        assert (read.names[0], read.rate) == ("load", None)
    pd.DataFrame({"Time [ticks]": range(15_000), "load": load}).to_csv(tmp_path / "a.csv")
    with pytest.warns(UserWarning, match="is in 'ticks'"):
        assert read_signals(tmp_path / "a.csv").rate is None
    rows = np.arange(15_000)
    for times in (
        10 * rows,
        np.rint(2499.6 * rows),
        *(45_000 + rows / per_day for per_day in (144, 864e4)),
    ):
        pd.DataFrame({"time": times, "load": load}).to_csv(tmp_path / "a.csv")
        with pytest.warns(UserWarning, match="is unlikely to be seconds"):
            assert read_signals(tmp_path / "a.csv").rate is None


@pytest.mark.parametrize(
    ("name", "head", "row", "foot"),
    [
        (
            "a.dat",
            '"TOA5","Bridge"\n"TIMESTAMP","RECORD","F"\n"TS","RN","kN"\n"","","Smp"\n',
            '"2024-05-01 10:00:{0:05.2f}",1,{1}\n',
            "",
        ),
        (
            "a.ASC",
            "HBM_CATMAN_DATAFILE_40\n\nSEPARATOR: 59\n\nZeit 1;F\ns;kN\ndt =10 ms;dt =10 ms\n\n",
            "{0};{1};\n",
            "",
        ),
        (
            "a.lvm",
            "LabVIEW Measurement\t\nY_Unit_Label\tkN\nDelta_X\t0.01\nX_Value\tF\tComment\n",
            "\t{1}\n",
            "",
        ),
        ("a.out", "\nA title\n\n  Time  F\n  (sec)  (kN)\n", "  {0}  {1}\n", "\nIt was closed.\n"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_loggers_text(tmp_path, name, head, row, foot, newline):
    rows = "".join(row.format(i / 100, load) for i, load in enumerate(VALUES[:, 0]))
    (tmp_path / name).write_text(head + rows + foot, newline=newline)
    read = read_signals(tmp_path / name)
    assert (read.names, read.units, read.rate) == (["F"], ["kN"], 100)
    assert read.values[:, 0] == pytest.approx(VALUES[:, 0])


def test_openfasts_packed_output(tmp_path):
    head = struct.pack("<hhiiddffi2s", 4, 6, 1, 3, 5.0, 0.05, 100, -50, 2, b"no")
    (tmp_path / "a.outb").write_bytes(
        head + b"Time  Mx    (s)   (kN-m)" + struct.pack("<3h", 50, -50, 250)
    )
    read = read_signals(tmp_path / "a.outb")
    assert (read.names, read.units, read.rate, read.values.T.tolist()) == (
        ["Mx"],
        ["kN-m"],
        20,
        [[1, 0, 3]],
    )


def test_rpc_is_what_a_peer_reads_and_writes(tmp_path):
    peer = pytest.importorskip("rpc3")
    write_signals(tmp_path / "ours.rsp", Signals(["a", "b"], ["N", "g"], VALUES, 20_000.0))
    channels, _ = peer.read(str(tmp_path / "ours.rsp"))
    np.testing.assert_array_equal([channel.data for channel in channels], VALUES.T)
    peer.write(str(tmp_path / "theirs.rsp"), channels, pts_per_group=512)
    read = read_signals(tmp_path / "theirs.rsp")
    assert (read.rate, read.values) == (20_000, pytest.approx(VALUES, abs=1e-4))
    with pytest.raises(ValueError, match="128 channels"):
        write_signals(tmp_path / "a.rsp", Signals(["a"] * 129, [""] * 129, np.ones((3, 129)), 1.0))


def test_rpc_with_half_frames_and_zeros_in_big_endian(tmp_path):
    keys = (
        "FORMAT NUM_HEADER_BLOCKS CHANNELS DELTA_T PTS_PER_FRAME PTS_PER_GROUP FRAMES HALF_FRAMES"
    )
    fields = zip(
        [*keys.split(), "SCALE.CHAN_1"],
        ["BINARY_IEEE_BIG_END", 3, 1, 5e-5, 256, 512, 1, 1, 2],
        strict=True,
    )
    head = "".join(f"{key:\0<32}{value:\0<96}" for key, value in fields).ljust(1536, "\0")
    samples = np.pad(np.arange(30_000, 30_300), (0, 212)).astype(">i2")
    (tmp_path / "a.rsp").write_bytes(head.encode() + samples.tobytes())
    read = read_signals(tmp_path / "a.rsp")
    assert (read.rate, read.values.ravel().tolist()) == (20_000, list(range(60_000, 60_600, 2)))


def test_tdms_with_a_stale_index_another_run_a_strange_scale_or_half_of_it(tmp_path):
    tdms, path = pytest.importorskip("nptdms"), tmp_path / "a.tdms"

    def segment(group, day, **others):
        began = np.datetime64(f"2024-01-0{day}T10:00:00")
        timing = {"wf_increment": 10.0, "wf_xunit_string": "ms", "wf_start_time": began}
        return [tdms.ChannelObject(group, "F", VALUES[:, 0].copy(), timing | others)]

    with tdms.TdmsWriter(str(path), index_file=True) as writer:
        writer.write_segment(segment("first", 1))
    with tdms.TdmsWriter(path, "a") as writer:
        writer.write_segment(segment("first", 1))
        writer.write_segment(segment("second", 2, **{"NI_Scale[0]_Scale_Type": "Odd"}))
    read = read_signals(path)
    assert (read.names, read.rate, len(read.values)) == (["first/F"], 100, 6000)
    with pytest.raises(ValueError, match="unsupported scale type: Odd"):
        read_signals(path, ["second/F"])
    path.write_bytes(path.read_bytes()[:-999])
    with pytest.raises(ValueError, match="truncated"):
        read_signals(path)


def test_mdf_with_text_values_a_conversions_unit_an_invalid_channel_and_a_distance(tmp_path):
    mdf = pytest.importorskip("asammdf")
    times, raw = np.arange(100) / 50, np.arange(100, dtype=np.uint8) % 7
    words = {"val_0": 0, "text_0": b"no signal", "default_addr": {"a": 2.0, "b": 0.0}}
    with mdf.MDF(version="4.10") as file:
        file.append(
            [
                mdf.Signal(raw, times, "kN", "force", conversion=words),
                mdf.Signal(raw, times, "", "travel", conversion={"a": 1.5, "b": 0, "unit": "mm"}),
                mdf.Signal(raw, times, "", "broken"),
            ]
        )
        file.groups[0].channels[3].flags |= 1
        file.groups[0].channels[0].sync_type = 3
        file.save(tmp_path / "a.mf4")
    with pytest.warns(UserWarning, match="a distance"):
        read = read_signals(tmp_path / "a.mf4")
    assert (read.names, read.units, read.rate) == (["force", "travel"], ["kN", "mm"], None)
    np.testing.assert_array_equal(read.values[:, 0], np.where(raw, 2.0 * raw, np.nan))


def test_tdms(tmp_path):
    tdms = pytest.importorskip("nptdms")
    fast, slow = {"wf_increment": 0.001, "unit_string": "N"}, {"wf_increment": 0.1}
    with tdms.TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment(
            [
                tdms.ChannelObject("slow", "load", np.arange(30, dtype=np.int16), slow),
                tdms.ChannelObject("fast", "load", VALUES[:, 0].copy(), fast),
                tdms.ChannelObject("fast", "Torque", VALUES[:, 1].copy(), fast),
                tdms.ChannelObject("fast", "remarks", ["start", "stop"]),
            ]
        )
    read = read_signals(tmp_path / "a.tdms")
    assert (read.names, read.units, read.rate) == (["fast/load", "Torque"], ["N", "N"], 1000)
    assert (read.values == VALUES).all()
    assert "differ from those of the channels read: slow/load." in read.notes[1]
    assert read_signals(tmp_path / "a.tdms", ["SLOW/load"]).rate == 10
    with pytest.raises(ValueError, match="different time bases"):
        read_signals(tmp_path / "a.tdms", ["slow/load,torque"])


def test_mdf_converts_values_and_marks_invalid_ones(tmp_path):
    mdf = pytest.importorskip("asammdf")
    times, raw = np.arange(100) / 50, np.arange(100, dtype=np.int16) % 7
    with mdf.MDF(version="4.10") as file:
        file.append(
            [
                mdf.Signal(raw, times, "kN", "force", conversion={"a": 0.5, "b": 1.0}),
                mdf.Signal(raw * 1.0, times, "mm", "travel", invalidation_bits=times < 0.03),
            ]
        )
        file.save(tmp_path / "a.mf4")
    read = read_signals(tmp_path / "a.mf4")
    assert (read.names, read.units, read.rate) == (["force", "travel"], ["kN", "mm"], 50)
    assert (read.values[:, 0] == raw / 2 + 1).all()
    assert np.flatnonzero(np.isnan(read.values[:, 1])).tolist() == [0, 1]


@pytest.mark.parametrize(("name", "library"), [("a.tdms", "nptdms"), ("a.mf4", "asammdf")])
def test_a_damaged_file_and_a_missing_extra_are_named(tmp_path, monkeypatch, name, library):
    pytest.importorskip(library)
    (tmp_path / name).write_text("time,load\n" * 100)
    with pytest.raises(ValueError, match="cannot be read as"):
        read_signals(tmp_path / name)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=r'pip install "\w[^"]+", or .* "\.\[signals\]"'):
        read_signals(tmp_path / name)


def test_a_timestamp_may_be_missing(tmp_path):
    stamps = pd.date_range("2026-01-01 23:58", periods=3000, freq="s").strftime("%d.%m.%Y %X")
    frame = pd.DataFrame({"when": stamps, "a": VALUES[:, 0]})
    frame.loc[[0, 1500], "when"] = None
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert read_signals(tmp_path / "a.csv").rate == 1
