import numpy as np
import pandas as pd
import pytest

from speciate.io import read_table
from speciate.io.signals import read_signals
from speciate.tables.selection import select_columns
from speciate.tables.source import ColumnReader, MissingValueRule

N = 40
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=N)
SCATTERED = RNG.choice(9000, N, replace=False)
REPEATING = RNG.integers(1, 9, N)


def choose_features(table, **options):
    selection = select_columns(ColumnReader(table, MissingValueRule()), **options)
    return [table.names.index(name) for name in selection.used], selection.left_out


@pytest.fixture
def table_with(tmp_path):
    def make(name, column):
        pd.DataFrame({name: column, "load": NOISE}).to_csv(path := tmp_path / "t.csv", index=False)
        return read_table(path)

    return make


@pytest.mark.parametrize(
    ("name", "column", "reason"),
    [
        ("CustomerID", SCATTERED, "an id"),
        ("store_id", REPEATING, "an id"),
        ("customerid", SCATTERED, "an id"),
        ("Order No.", SCATTERED, "an id"),
        ("Unnamed: 0", SCATTERED, "an id"),
        ("zip code", REPEATING, "an id"),
        ("id", [*SCATTERED[1:], "lost"], "an id"),
        ("piece", np.arange(N) + 1001, "row numbers"),
        ("piece", RNG.permutation(N), "row numbers"),
        ("piece", np.delete(np.arange(N + 3), [4, 9, 30]), "row numbers"),
        ("customer", np.sort(SCATTERED) + 100_000, "an id"),
        ("EAN", SCATTERED * 1_000_003 + 4 * 10**13, "an id"),
        ("agent", [f"{number:03}" for number in REPEATING], "codes with leading zeros"),
        ("timestamp", SCATTERED + 1_700_000_000, "time stamps"),
        ("created_at", (SCATTERED + 1_700_000_000) * 1000, "time stamps"),
        ("logged", np.sort(SCATTERED) + 1_700_000_000, "time stamps"),
        ("Date", REPEATING + 45_000, "time stamps"),
        ("day", REPEATING + 20240100, "time stamps"),
        ("Time [s]", np.cumsum(NOISE**2), "time stamps"),
        ("Invoice Number", REPEATING + 5000, "an id"),
        ("region code", REPEATING, "an id"),
        ("press_number", REPEATING, "an id"),
        ("Platz", np.arange(N) // 2 * 2 + 1, "row numbers"),
        ("acctid", SCATTERED, "an id"),
        ("period", REPEATING + 201700, "time stamps"),
        ("idno", REPEATING, "an id"),
        ("tract", np.r_[100:120, 3000:3020], "row numbers"),
        ("Year", np.r_[1990:2010, 1990:2010], "time stamps"),
        ("rate", np.where(REPEATING > 4, 0.1 + 0.2, 0.3), "constant"),
        ("cluster", REPEATING, "labels"),
        ("day", pd.date_range("2024-01-01", periods=N), "not numbers"),
    ],
)
def test_leaves_out_what_is_not_a_measurement(table_with, name, column, reason):
    table = table_with(name, column)
    assert choose_features(table) == ([1], {name: reason})
    assert choose_features(table, columns=["1,2"]) == ([0, 1], {})


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("ID", NOISE + 20),  # an inner diameter
        ("lipid", SCATTERED),
        ("NO", REPEATING),
        ("sensor (NO2)", REPEATING),
        ("heat index", REPEATING),
        ("number of visits", SCATTERED),
        ("phone calls", REPEATING),
        ("reaction time", NOISE**2),
        ("time", NOISE**2),
        ("T", np.sort(NOISE) + 300),
        ("sales to date", SCATTERED),
        ("income", np.sort(SCATTERED)),
        ("revenue", SCATTERED * 100_003 + 10**9),
        ("x", np.arange(N)),
        ("age", REPEATING),
        ("age", np.arange(N) // 2 + 20),
        ("depth", np.arange(N) / 4),
        ("Reynolds number", REPEATING * 1000),
        ("year", REPEATING + 2000),
    ],
)
def test_keeps_measurements(table_with, name, column):
    assert choose_features(table_with(name, column)) == ([0, 1], {})


def test_the_parts_of_a_date_are_left_out(tmp_path):
    columns = {"load": NOISE, "yr": REPEATING + 2000, "Month": REPEATING, "Day": REPEATING[::-1]}
    pd.DataFrame(columns | {"rain mm": REPEATING * 9}).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    assert choose_features(read_table(path))[0] == [0, 4]


def test_a_date_in_another_language(tmp_path):
    columns = {"load": NOISE, "Vuosi": np.arange(N) // 12 + 2015, "Kuukausi": np.arange(N) % 12 + 1}
    pd.DataFrame(columns).to_csv(path := tmp_path / "t.csv", index=False)
    assert choose_features(read_table(path))[0] == [0]


def test_keys_and_classes_are_detected_without_names(tmp_path):
    columns = [SCATTERED * 13 + 500_000, NOISE, np.arange(N) // 20]
    pd.DataFrame(zip(*columns, strict=True)).to_csv(
        path := tmp_path / "t.csv", index=False, header=False
    )
    assert choose_features(read_table(path)) == ([1], {"column 1": "an id", "column 3": "labels"})


def test_a_lone_column_is_used_whatever_its_values(tmp_path):
    (path := tmp_path / "t.csv").write_text("\n".join(map(str, range(N))))
    assert choose_features(read_table(path)) == ([0], {})


def test_excludes_and_says_when_nothing_is_left(table_with):
    table = table_with("id", SCATTERED)
    with pytest.raises(ValueError, match=r"id \(looks like an ID\), load \(excluded\)"):
        choose_features(table, exclude=["LOAD"])


@pytest.mark.parametrize(
    ("unit", "is_time"), [("s", True), ("ns", True), ("µs", True), ("μs", True), ("H", False)]
)
def test_a_rising_column_with_a_unit_of_time_is_the_time_column(tmp_path, unit, is_time):
    rows = "".join(f"{load},{i / 4}\n" for i, load in enumerate(NOISE))
    (path := tmp_path / "t.csv").write_text(f"load,age\n[N],[{unit}]\n{rows}", encoding="utf-8")
    assert read_signals(path).names == (["load"] if is_time else ["load", "age"])
