"""Find the column names, the units and the first row of data among a file's first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

from speciate.io.cells import is_missing, is_number

Row: TypeAlias = list[str]

_ROWS_JUDGED = 50
_UNIT = re.compile(
    r"[\[(].*[\])]|[^/]{1,6}/[^/]{1,6}|.{0,4}[°%²³µμ€$£^].{0,8}|-+|units?"
    r"|[mkMGcdnuh]?(m|s|g|N|Pa|Hz|V|A|W|Wh|J|K|[lL]|mol|bar|rad|Nm|N[-.·*]m|e|E)[23]?"
    r"|(?i:sec|secs|seconds?|min|h|hours?|days?|years?|deg ?[CF]?|rpm|psi|ksi|lbf?|lbs|kips?|in|ft"
    r"|mph|kph|ppm|ppb|db|(micro)?strain|counts?|usd|eur|gbp|pcs|c|f|t)"
)
_YEARS = range(1800, 2200)


@dataclass(frozen=True)
class Layout:
    """Where a table's parts are. Rows count from zero."""

    width: int
    first_data_row: int
    header_row: int | None = None
    names: Sequence[str] = ()
    units: Sequence[str] = ()


def is_blank(row: Row) -> bool:
    """Say whether a row has nothing in it."""
    return not "".join(row).strip()


def is_comment(row: Row, width: int) -> bool:
    """Say whether a row is a comment, and not data whose first cell starts with `#`."""
    if not row or not row[0].lstrip().startswith("#") or is_missing(row[0]):
        return False
    return len(row) != width or row[0].strip() == "#" or not any(map(is_number, row[1:]))


def typical_rows(rows: Sequence[Row]) -> list[Row]:
    """Return some late rows that hold numbers and have the commonest number of cells."""
    late: list[Row] = []
    for row in reversed(rows):
        if any(map(is_number, row)) and not (row[0].strip() == "#" or row[0].startswith("# ")):
            late.append(row)
            if len(late) == _ROWS_JUDGED:
                break
    widths = Counter(map(len, late))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return [row for row in late if len(row) == width]


def find_layout(rows: Sequence[Row], header: bool | None) -> Layout:
    """Work out the layout. `header` says whether there are column names, if the user knows."""
    typical = typical_rows(rows)
    if not typical:
        if sum(not is_blank(row) for row in rows) < 2:
            raise ValueError("there are no rows of data")
        raise ValueError("no numbers were found; if --delimiter is not the cause, check the file")
    width = len(typical[0])
    numeric = [
        index
        for index, cells in enumerate(zip(*typical, strict=True))
        if 2 * sum(map(is_number, cells)) > sum(not is_missing(cell) for cell in cells)
    ]

    def numbers_in(row: Row) -> list[str]:
        return [row[index] for index in numeric if index < len(row) and is_number(row[index])]

    content = [
        at for at, row in enumerate(rows) if not is_blank(row) and not is_comment(row, width)
    ]
    whole = [at for at in content if len(rows[at]) == width]
    if not whole:
        raise ValueError("there are no rows of data")
    # The first row that is certainly data: no later one has more numbers.
    counts = [len(numbers_in(rows[at])) for at in whole[: 4 * _ROWS_JUDGED]]
    solid = whole[counts.index(max(counts))]
    first = next((at for at in whole if 2 * len(numbers_in(rows[at])) > len(numeric)), solid)
    first = min(first, solid)

    if header is not False:
        wordy = [
            at
            for at in range(first)
            if _may_name(rows[at], width, numeric, typical) and not numbers_in(rows[at])
        ]
        if wordy and (layout := _under_names(rows, wordy, first, width, numeric)):
            return layout
        for at in whole:
            if at > first:
                break
            later = [numbers_in(row) for row in typical if row is not rows[at]]
            if (header and at == first) or _are_labels(numbers_in(rows[at]), later, rows[at]):
                return Layout(width, at + 1, at, _padded(rows[at], width))

    def may_be_data(row: Row) -> bool:
        is_title = len(row) != width or not all(map(str.strip, row[1:]))
        starts_like_data = is_number(row[0]) or (is_missing(row[0]) and len(row) == width)
        return starts_like_data or (bool(numbers_in(row)) and not is_title)

    return Layout(
        width, next((at for at in content if at < first and may_be_data(rows[at])), first)
    )


def _padded(row: Row, width: int) -> Row:
    return [cell.strip() for cell in row[:width]] + [""] * (width - len(row))


def _uncommented(row: Row, width: int) -> Row:
    """Return a row of names without the `#` that `numpy.savetxt` and others put before it."""
    if not row or not row[0].startswith(("#", "%")) or (row[0] in ("#", "%") and len(row) == width):
        return row
    first = row[0][1:].strip()
    return [first, *row[1:]] if first else row[1:]


def _may_name(row: Row, width: int, numeric: list[int], typical: list[Row]) -> bool:
    """Say whether a row has the shape of column names."""
    names = _uncommented(row, width)
    if width == 1:
        is_remark = names is not row and " " in "".join(names)
        return len(names) == 1 and not is_missing(names[0]) and not is_remark
    if len(names) == width - 1 > 1:
        # The data's last column is empty, or the first has no name, as R and pandas write it.
        return True
    if any(map(str.strip, names[width:])):
        return False
    if len(names) < width and any(any(map(str.strip, data[len(names) :])) for data in typical):
        return False
    filled = _padded(names, width)
    named = sum(not is_missing(filled[index]) or filled[index].isalpha() for index in numeric)
    return 2 * named >= len(numeric) and (any(filled[1:]) or numeric == [0])


def _under_names(
    rows: Sequence[Row], wordy: list[int], first: int, width: int, numeric: list[int]
) -> Layout | None:
    """Choose the names among the `wordy` rows, and take the row below them as units if it is."""

    def cells(at: int) -> Row:
        return _padded(_uncommented(rows[at], width), width)

    def fill(at: int) -> int:
        return sum(map(bool, cells(at)))

    def is_second_line(at: int) -> bool:
        # With one number column, a stray word in the first row has a header's shape.
        return _are_units(cells(at), numeric) or (len(numeric) == 1 and width > 1)

    plain = [at for at in wordy if not is_comment(rows[at], width)]
    at = max(plain or wordy, key=lambda at: (fill(at), at))
    if at - 1 in wordy and fill(at - 1) >= fill(at) - 1 and is_second_line(at):
        at -= 1
    if not plain and any(is_comment(row, width) for row in rows[at + 2 : first]):
        return None

    names = cells(at)
    if len(_uncommented(rows[at], width)) == width - 1 and rows[first][-1].strip():
        if 0 in numeric and rows[first][0].strip() not in ("0", "1"):
            raise ValueError(
                f"the names in row {at + 1} are one fewer than the {width} cells of row "
                f"{first + 1}; add the missing name, or use --no-header"
            )
        names = ["", *names[:-1]]

    below = next(row for row in range(at + 1, first + 1) if not is_blank(rows[row]))
    words = [cells(below)[index] for index in numeric]
    if below < first and all(re.fullmatch("[-=_ ]{3,}", word) for word in words):
        return Layout(width, below + 1, at, names)
    if (below < first and not is_comment(rows[below], width)) or below in wordy:
        all_words = len(words) > 1 and not any(
            is_missing(word) or is_number(word) for word in words
        )
        if all_words or _are_units(cells(below), numeric):
            units = [re.sub(r"^[\[(](.*)[\])]$", r"\1", cell) for cell in cells(below)]
            return Layout(width, below + 1, at, names, [unit.strip("-") for unit in units])
    return Layout(width, at + 1, at, names)


def _are_units(row: Row, numeric: list[int]) -> bool:
    words = [row[index] for index in numeric if not is_missing(row[index])]
    if not words or any(is_number(word) and word != "1" for word in words):
        return False
    repeats = len(set(words)) < len(words)
    return repeats or 2 * sum(bool(_UNIT.fullmatch(word)) for word in words) >= len(words)


def _are_labels(numbers: Row, later: list[Row], row: Row) -> bool:
    """Say whether a row's numbers name columns, as years, wavelengths or 0, 1, 2 do."""

    def is_series(cells: Row) -> bool:
        if not cells or not all(cell.strip().isdecimal() for cell in cells):
            return False
        values = [int(cell) for cell in cells]
        steps = {second - first for first, second in pairwise(values)}
        if all(value in _YEARS for value in values):
            return min(steps, default=1) > 0 and len(row) > 1
        # A row such as 1,2,3 is too likely to be data.
        is_long = len(values) > 4 or (values[0] == 0 and steps == {1})
        return len(steps) == 1 and min(steps) > 0 and is_long

    def is_like_it(cells: Row) -> bool:
        if len(numbers) > 4:
            return is_series(cells)
        if int(numbers[-1]) in _YEARS:
            return any(is_series([cell]) for cell in cells[-len(numbers) :])
        return all(cell.strip().lstrip("-").isdecimal() for cell in cells)

    return is_series(numbers) and bool(later) and not any(map(is_like_it, later))
