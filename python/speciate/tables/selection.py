"""Which columns form the clusters, which describe them, and why the others are left out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pyarrow as pa

from speciate._messages import listed, option, option_name
from speciate._validation import FloatArray
from speciate._vectors import most_common_length
from speciate.io.arrays import as_text, is_numeric, is_text
from speciate.io.cells import is_number
from speciate.io.column_roles import NumberColumn, Role, date_parts, is_label_name, words_of
from speciate.io.table import sample_cells
from speciate.tables.features import MAX_CATEGORIES
from speciate.tables.source import BOOLEAN_WORDS, ColumnReader, canonical_text

# A column that varies by a smaller share of its size is a constant and its rounding errors.
ROUNDING = 1e-12
# Words are no strays among numbers if they are this many and this share, of several kinds or in a
# column of few values.
_MANY_WORDS, _SHARE_OF_WORDS, _KINDS_OF_WORDS, _FEW_VALUES = 4, 0.15, 3, 12
_RANKINGS = 3
_LATITUDE, _LONGITUDE = re.compile(r"\blat(itude)?\b"), re.compile(r"\b(lon|long|lng|longitude)\b")


class ColumnKind(Enum):
    """What a column's cells are."""

    NUMBERS = auto()
    BOOLEAN = auto()
    TEXT = auto()
    VECTORS = auto()
    OTHER = auto()  # dates and the like
    EMPTY = auto()


@dataclass(frozen=True)
class Selection:
    """The part that each of a table's columns plays, by name."""

    used: dict[str, ColumnKind]
    left_out: dict[str, str]
    """With the reason."""
    describing: list[str]
    """Those of them whose categories may help to explain the clusters."""
    naming: str | None
    """The one that best tells a person which row is meant."""


def select_columns(
    source: ColumnReader,
    columns: Sequence[str] = (),
    exclude: Sequence[str] = (),
    categories: Sequence[str] = (),
    weights: str | None = None,
) -> Selection:
    """Use the `columns`, or else all that are measurements, and the `categories` besides."""
    table = source.table
    named, as_words, excluded = map(table.select, (columns, categories, exclude))
    kinds = [
        ColumnKind.TEXT if at in as_words else _kind_of(source, at, at in named)
        for at in range(len(table.names))
    ]
    wanted = [at for at in dict.fromkeys(named + as_words) if at not in excluded]
    for at in wanted:
        if kinds[at] in (ColumnKind.OTHER, ColumnKind.EMPTY):
            values = "missing" if kinds[at] is ColumnKind.EMPTY else table.columns[at].type
            raise ValueError(
                f"{table.source} has only {values} values in column {table.names[at]!r}, but "
                "clustering needs numbers or text. Leave this column out."
            )
    reasons, dates = dict.fromkeys(excluded, "excluded"), date_parts(table)
    has_vectors = any(
        kind is ColumnKind.VECTORS for at, kind in enumerate(kinds) if at not in excluded
    )
    for at, kind in enumerate(kinds):
        if at not in wanted and at not in excluded:
            reason = "not chosen" if named else _reason_against(source, at, kind, at in dates)
            if table.names[at] == weights:
                reason = "the weights"
            elif has_vectors and kind is not ColumnKind.VECTORS:
                reason = reason or "beside vectors"
            reasons |= {at: reason} if reason else {}
    # One shuffled count may number the rows, but several rank them.
    counts = [at for at in reasons if reasons[at] == Role.ROW_NUMBERS]
    if len(ranks := [at for at in counts if not NumberColumn(table, at).rises]) >= _RANKINGS:
        reasons = {at: reason for at, reason in reasons.items() if at not in ranks}
    others = [at for at in reasons if at not in excluded and at not in table.index]
    describing = [
        at
        for at in others
        if (kinds[at] is ColumnKind.TEXT or reasons[at] == Role.LABELS) and _repeats(source, at)
    ]
    chosen = wanted if named else [at for at in range(len(kinds)) if at not in reasons]
    words = [at for at in describing if not is_label_name(table.names[at])]
    # A few flags in a table of words are no reason to leave the words out.
    if (
        not named
        and len(chosen) < len(words)
        and all(kinds[at] is ColumnKind.BOOLEAN for at in chosen)
    ):
        chosen = sorted(chosen + words)
    # Nor are a few measurements a reason to leave out many scores, which ARFF calls categories.
    scores = [at for at in words if reasons[at] == "categories" and at not in chosen]
    if not (named or has_vectors) and len(chosen) < len(scores):
        chosen = sorted(chosen + scores)
    chosen = chosen or [at for at in others if reasons[at] == "constant"]
    left_out = {table.names[at]: reasons[at] for at in sorted(reasons) if at not in chosen}
    if not chosen:
        advice = f"Choose the columns with {option('columns')}."
        if len(table.names) == 1 and table.delimiter:
            advice = f"Only one column was found, so check the delimiter ({option('delimiter')})."
        raise ValueError(
            f"{table.source} has no column to cluster, because all were left out: "
            f"{format_left_out(left_out)}. {advice}"
        )
    names = [
        at
        for at in others
        if kinds[at] is ColumnKind.TEXT and at not in describing and not _holds_digits(source, at)
    ]
    names.sort(key=lambda at: -_distinct_share(source, at))
    names += [
        at
        for at in reasons
        if reasons[at] in (Role.ID, Role.CODES, "the index") and not _repeats(source, at)
    ]
    names += [at for at in others if kinds[at] is ColumnKind.TEXT and at not in describing]
    return Selection(
        {table.names[at]: kinds[at] for at in chosen},
        left_out,
        [table.names[at] for at in describing if at not in chosen],
        table.names[names[0]] if names else None,
    )


def format_left_out(left_out: Mapping[str, str]) -> str:
    """List unused columns with their reasons, which are reworded if they are not clear alone."""
    wording = {
        "an id": "looks like an ID",
        "beside vectors": "only vector columns are used by default if the table has any",
        "categories": "numeric category codes",
        "labels": "looks like class labels",
        "not chosen": f"not named in {option_name('columns')}",
        "not numbers": "not numeric",
        "the weights": "used as row weights",
    }
    return listed([f"{name} ({wording.get(reason, reason)})" for name, reason in left_out.items()])


def empty_columns(source: ColumnReader, names: Sequence[str]) -> list[str]:
    """Return those of the `names` whose columns hold only gaps."""
    found = {name: source.table.select([name])[0] for name in names}
    return [name for name, at in found.items() if _kind_of(source, at, True) is ColumnKind.EMPTY]


def _sample(source: ColumnReader, at: int) -> list[str]:
    """Return some of a column's cells that are no gaps, as text."""
    column, rule = source.table.columns[at], source.rule.for_column(source.table.names[at])
    for cells in (sample_cells(column, len(source.table.names)), None):
        cells = as_text(column.unique()[: _FEW_VALUES**2]).to_pylist() if cells is None else cells
        if filled := [cell for cell in cells if not rule.is_missing(cell)]:
            return filled
    return []


def _kind_of(source: ColumnReader, at: int, is_named: bool) -> ColumnKind:
    table = source.table
    column = table.columns[at]
    # Lists of all lengths, such as tokens, are no vectors. A few of another length are faults.
    if at in source.vector_columns and (
        is_named or most_common_length(source.vector_columns[at])[1] > 0.9
    ):
        return ColumnKind.VECTORS
    if not (is_text(column) or is_numeric(column) or column.type in (pa.bool_(), pa.null())):
        return ColumnKind.OTHER
    if not (cells := _sample(source, at)):
        return ColumnKind.EMPTY
    if is_numeric(column):
        return ColumnKind.TEXT if at in table.categorical else ColumnKind.NUMBERS
    words = [canonical_text(cell) for cell in cells if not is_number(cell)]
    if 10 * sum(word in BOOLEAN_WORDS for word in words) > 9 * len(cells):
        # A lone T or F may stand for anything, such as female.
        every = {canonical_text(str(cell)) for cell in column.unique()[:_FEW_VALUES].to_pylist()}
        if every >= {"t", "f"} or not every.isdisjoint({"true", "false"}):
            return ColumnKind.BOOLEAN
    are_many = len(words) >= max(_MANY_WORDS, _SHARE_OF_WORDS * len(cells))
    is_varied = len(set(cells)) > _FEW_VALUES
    belong = len(set(words)) >= _KINDS_OF_WORDS or not is_varied
    is_marked = at in table.categorical or (at in table.quoted and words)
    is_text_column = (
        2 * len(words) > len(cells)
        or (are_many and belong and not (is_named and is_varied))
        or is_marked
    )
    return ColumnKind.TEXT if is_text_column else ColumnKind.NUMBERS


def _reason_against(
    source: ColumnReader, at: int, kind: ColumnKind, is_date_part: bool
) -> str | None:
    table = source.table
    if at in table.index:
        return "the index"
    if kind is ColumnKind.VECTORS:
        return None
    if kind not in (ColumnKind.NUMBERS, ColumnKind.BOOLEAN):
        is_coded = at in table.categorical and all(map(is_number, table.samples[at]))
        return "empty" if kind is ColumnKind.EMPTY else "categories" if is_coded else "not numbers"
    if table.names[max(at - 1, 0) : at + 1] == [
        "cluster",
        "far",
    ]:  # as `speciate predict` adds them
        return Role.LABELS.value
    if kind is ColumnKind.BOOLEAN or len(table.names) == 1:
        return None
    column = NumberColumn(table, at)
    role = Role.TIME if is_date_part else column.role()
    if (
        role in (None, Role.ID)
        and _is_constant(column.values)
        and _is_constant(source.numbers(table.names[at]))
    ):
        return "constant"
    return role and role.value


def _is_constant(values: FloatArray) -> bool:
    low, high = (extreme.reduce(values, initial=np.nan) for extreme in (np.fmin, np.fmax))
    return not high - low > ROUNDING * max(high, -low)


def _repeats(source: ColumnReader, at: int) -> bool:
    """Say whether a column has a few categories, and no name or remark for each row."""
    start = source.table.columns[at][: 20 * MAX_CATEGORIES]
    return len(start.unique()) <= min(MAX_CATEGORIES, max(len(start) // 2, 2))


def _distinct_share(source: ColumnReader, at: int) -> float:
    """Return roughly what share of a column's first cells differ."""
    start = source.table.columns[at][: 20 * MAX_CATEGORIES]
    return round(len(start.unique()) / len(start), 1)


def _holds_digits(source: ColumnReader, at: int) -> bool:
    return all(re.search(r"\d", cell) for cell in source.table.samples[at])


def find_places(source: ColumnReader, names: Sequence[str]) -> list[tuple[str, str]]:
    """Return the pairs of number columns that hold a latitude and a longitude."""

    def halves(word: re.Pattern[str], most: float) -> dict[str, str]:
        """Return the columns of that name and range, by the rest of their names."""
        named = [name for name in names if word.search(words_of(name))]
        return {
            word.sub("", words_of(name)): name
            for name in named
            if np.nanquantile(np.abs(source.numbers(name)), 0.9) <= most
        }

    latitudes, longitudes = halves(_LATITUDE, 90), halves(_LONGITUDE, 360)
    return [(name, longitudes[rest]) for rest, name in latitudes.items() if rest in longitudes]
