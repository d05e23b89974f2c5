"""Find the column names, the units and the first row of data among a file's first rows.

The data show which columns hold numbers, and the rows above are judged by what they have in those
columns. A doubtful row counts as data, where a bad cell is reported and cannot be lost.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from typing import TypeAlias

from speciate.io.cells import is_missing, is_number
from speciate.io.read.header import are_numeric_names, are_units
from speciate.io.time_names import DATE

Row: TypeAlias = list[str]

_ROWS_JUDGED, _TITLES = 50, 10
_RULE = re.compile("[-=_: ]{3,}")


@dataclass(frozen=True)
class Layout:
    """Where a table's parts are. Rows count from zero."""

    width: int
    first_data_row: int
    header_row: int | None = None
    names: Sequence[str] = ()
    units: Sequence[str] = ()
    remarks: Sequence[str] = ()  #: what the user should know of how it was worked out

    def widened(self) -> "Layout":
        """Return the layout with one more column, which has no name."""
        names, units = (row and [*row, ""] for row in (self.names, self.units))
        return replace(self, width=self.width + 1, names=names, units=units)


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
        if any(map(is_number, row)) and not f"{row[0]} ".startswith("# "):
            late.append(row)
            if len(late) == _ROWS_JUDGED:
                break
    widths = Counter(map(len, late))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    typical = [row for row in reversed(late) if len(row) == width]
    # A few numbers among many rows of words are cells of text, and no start of the data.
    wordy = (row for row in rows if len(row) == width and sum(map(bool, row)) > 1)
    is_stray = len(typical) < _ROWS_JUDGED and sum(1 for _ in wordy) > 2 * len(typical) + _TITLES
    return [] if is_stray else typical


def find_layout(rows: Sequence[Row], header: bool | None, *, aligned: bool = False) -> Layout:
    """Work out the layout. `header` says whether there are column names, if the user knows.

    `aligned` says that rows were split at spaces, so that a title falls into cells too.
    """
    top = _Top(_without_details(rows), aligned)
    if not top.numeric:
        return _layout_of_words(rows, header)
    if header is not False:
        at = top.row_of_words()
        if at is None:
            at = top.first if header else top.row_of_numeric_names()
        if at is not None:
            return top.under_names(at)
        if not aligned:
            top.refuse_misfitting_names()
    return top.without_names()


def _layout_of_words(rows: Sequence[Row], header: bool | None) -> Layout:
    """Return the layout of a table without numbers. Its first row is data if its words recur."""
    content = [at for at, row in enumerate(rows) if not (is_blank(row) or is_comment(row, 0))]
    widths = Counter(len(rows[at]) for at in content[-_ROWS_JUDGED:])
    width = max(widths, key=widths.__getitem__, default=0)
    whole = [at for at in content if len(rows[at]) == width]
    if not whole:
        raise ValueError("there are no rows of data")
    at = next((at for at in whole if 2 * sum(map(bool, rows[at])) > width), whole[0])
    later = zip(*(rows[other] for other in whole if other > at), strict=True)
    n_recurring = sum(cell in cells for cell, cells in zip(rows[at], later, strict=False))
    if header or (header is None and 2 * n_recurring < width):
        return Layout(width, at + 1, at, [" ".join(cell.split()) for cell in rows[at]])
    return Layout(width, at)


def _without_details(rows: Sequence[Row]) -> Sequence[Row]:
    """Empty the rows such as `Sample rate:,100` that stand above a row of words."""
    tidied = list(rows)
    details = []
    for at, row in enumerate(rows):
        if row and row[0].rstrip().endswith(":"):
            details.append(at)
        elif any(map(is_number, row)):
            break
        elif not is_blank(row):
            while details:
                tidied[details.pop()] = []
    return tidied


def _full_width(rows: Sequence[Row], usual: int) -> int:
    """Return the width of the names, if most rows leave off empty cells but some reach it."""
    width = named = usual
    for row in rows:
        if is_blank(row) or is_comment(row, len(row)):
            continue
        if not any(map(is_number, row)):
            named = len(row)
        elif len(row) == named:
            width = max(width, named)
    return width


class _Top:
    """A file's first rows, and what the data among them say about the table."""

    def __init__(self, rows: Sequence[Row], aligned: bool) -> None:
        self.rows = rows
        self.typical = typical_rows(rows)
        shortest = len(self.typical[0]) if self.typical else 0
        self.width = shortest if aligned or shortest < 2 else _full_width(rows, shortest)
        self.numeric = [
            index
            for index, cells in enumerate(zip(*self.typical, strict=True))
            if 2 * sum(map(is_number, cells)) > sum(not is_missing(cell) for cell in cells)
        ]
        self.content = [
            at for at, row in enumerate(rows) if not (is_blank(row) or is_comment(row, self.width))
        ]
        whole = [at for at in self.content if shortest <= len(rows[at]) <= self.width]
        if not self.content or (self.typical and not whole):
            raise ValueError("there are no rows of data")
        mostly_numbers = (
            at
            for at in whole
            if 2 * self._count_numbers(at) > len(self.numeric) and not self._is_above_names(at)
        )
        #: The first row that is surely no title, though its numbers may still be names.
        self.first = next(mostly_numbers, (whole or self.content)[-1])

    def _cells(self, at: int) -> Row:
        """Return a row at the table's width, less the `#` that may stand before names."""
        row = self._uncommented(at)
        return [" ".join(cell.split()) for cell in row[: self.width]] + [""] * (
            self.width - len(row)
        )

    def _uncommented(self, at: int) -> Row:
        row = self.rows[at]
        if row[:1] in (["#"], ["%"]):
            return row if len(row) == self.width else row[1:]
        return [row[0][1:], *row[1:]] if is_comment(row, self.width) else row

    def _over_numbers(self, at: int) -> Row:
        cells = self._cells(at)
        return [cells[index] for index in self.numeric]

    def _count_numbers(self, at: int) -> int:
        return sum(map(is_number, self._over_numbers(at)))

    def _count_filled(self, at: int) -> int:
        return sum(map(bool, self._cells(at)))

    def _is_all_words(self, at: int) -> bool:
        """Say whether a row has words in so many number columns that it cannot be faulty data."""
        over = self._over_numbers(at)
        words = {cell for cell in over if not is_missing(cell)}
        is_full = len(over) > 2 and 2 * sum(map(is_missing, over)) < len(over)
        return is_full and len(words) > 1 and not any(map(is_number, words))

    def _is_above_names(self, at: int) -> bool:
        """Say whether a lone row of numbers, such as the columns' own, has the header below it."""
        later = range(at + 1, min(at + _TITLES, len(self.rows)))
        below = takewhile(lambda row: not self._count_numbers(row), later)
        return any(map(self._is_all_words, below)) and not any(
            self._count_numbers(row) or self._is_all_words(row) for row in range(at)
        )

    def _is_wordy(self, at: int) -> bool:
        """Say whether a row has the table's shape, with words where the data have numbers."""
        row, over = self._uncommented(at), self._over_numbers(at)
        if all(map(is_missing, over or row)) or any(map(is_number, over)):
            return False
        if any(map(str.strip, row[self.width :])) or all(map(_RULE.fullmatch, over or row)):
            return False
        if self.width == 1:
            return not (is_comment(self.rows[at], 1) and " " in row[0].strip())
        if any(not is_blank(data[len(row) :]) for data in self.typical):
            return self._lacks_first_name(at)
        is_padded_title = is_blank(row[1:]) and self.numeric != [0]
        return 2 * sum(map(bool, over)) >= len(over) and not is_padded_title

    def _lacks_first_name(self, at: int) -> bool:
        """Say whether a row names all but a column of row names, as R and pandas write it."""
        if not 1 < len(self._uncommented(at)) == self.width - 1 or at != self.first - 1:
            return False
        firsts = [row[0].strip() for row in self.typical]
        if 0 not in self.numeric:
            return not all(is_blank(row[-1:]) for row in self.typical)
        counts = [int(first) for first in firsts if first.isdecimal()]
        is_count = len(counts) == len(firsts) and all(
            0 < b - a <= len(counts) // 4 + 1 for a, b in pairwise(counts)
        )
        return is_count and bool(self.rows[self.first][-1].strip())

    def row_of_words(self) -> int | None:
        """Return the row of names: the fullest wordy row, and the lowest of equals."""
        wordy = [at for at in range(self.first) if self._is_wordy(at)]
        # A comment holds names only if it is just above the data, or above their units.
        wordy = [at for at in wordy if at in self.content] or [
            at for at in wordy if at >= self.first - 2
        ]
        if not wordy:
            return None
        at = max(wordy, key=lambda at: (self._count_filled(at), at))
        return at - 1 if at - 1 in wordy and self._outranks_next(at - 1) else at

    def _outranks_next(self, at: int) -> bool:
        """Say whether the upper of two wordy rows holds the names, and is no title above them."""
        names, shortfall = self._cells(at), self._count_filled(at + 1) - self._count_filled(at)
        if are_units(self._over_numbers(at + 1)):
            return shortfall <= 1
        if self.width == 1:
            return " " not in names[0] or bool(re.search(r"\d[.,]\d", self.rows[at + 1][0]))
        if self.width == 2 and len(self.numeric) == 2:
            return False  # a title of two cells, such as "Operator,Smith", is common
        return shortfall <= 0 and len(set(names)) == len(names)

    def row_of_numeric_names(self) -> int | None:
        """Return the first row with numbers, if they are names."""
        whole = (at for at in self.content if len(self.rows[at]) == self.width)
        at = next(filter(self._count_numbers, whole), self.first)
        others = (row for row in self.typical if row is not self.rows[at])
        later = [[row[index] for index in self.numeric] for row in others]
        return at if are_numeric_names(self._over_numbers(at), later) else None

    def under_names(self, at: int) -> Layout:
        """Return the layout with names in this row, and units below them if there are any."""
        names = self._cells(at)
        remarks = []
        if self._lacks_first_name(at):
            firsts = [row[0] for row in self.typical]
            is_dated = DATE.fullmatch(names[0].casefold()) and 0 not in self.numeric
            has_row_names = len(set(firsts)) == len(firsts) and not is_dated
            names = ["", *names[:-1]] if has_row_names else names
            unnamed = "first" if has_row_names else "last"
            remarks = [f"the names are one short, so the {unnamed} column is taken to have none"]
        layout = Layout(self.width, at + 1, at, names, remarks=remarks)
        filled = (row for row in range(at + 1, self.first) if not is_blank(self.rows[row]))
        if (below := next(filled, None)) is not None:
            if all(map(_RULE.fullmatch, filter(None, self._cells(below)))):
                return replace(layout, first_data_row=below + 1)
            if self._holds_units(below):
                return replace(layout, first_data_row=below + 1, units=self._cells(below))
            if self._is_all_words(below) and not any(
                map(self._count_numbers, range(at, self.first))
            ):
                return self._with_further_names(layout)
        return layout

    def _with_further_names(self, layout: Layout) -> Layout:
        """Return the layout of a header of several rows. Names that repeat get the words below."""
        below = range(layout.first_data_row, self.first)
        counts = Counter(layout.names)
        names = [
            name if counts[name] == 1 else " ".join(dict.fromkeys(filter(None, [name, *more])))
            for name, *more in zip(layout.names, *map(self._cells, below), strict=True)
        ]
        remark = f"a header down to row {self.first}"
        return replace(
            layout, first_data_row=self.first, names=names, remarks=[*layout.remarks, remark]
        )

    def _holds_units(self, at: int) -> bool:
        """Say whether the row below the names holds units, and is no faulty row of data."""
        if len(self._uncommented(at)) > self.width:
            return False
        over = self._over_numbers(at)
        beside = [cell for index, cell in enumerate(self._cells(at)) if index not in self.numeric]
        if any(cell.strip("-") and not are_units([cell]) for cell in beside):
            return are_units(over) and are_units(list(dict.fromkeys(over)))
        all_words = len(over) > 1 and not any(is_missing(cell) or is_number(cell) for cell in over)
        return all_words or are_units(over) or set(filter(None, over)) == {"-"}

    def refuse_misfitting_names(self) -> None:
        """Refuse several words just above the data that are too few or too many to name them."""
        above = self.rows[self.first - 1] if self.first - 1 in self.content else []
        words = [cell for cell in above if not is_missing(cell)]
        if 1 < len(words) == len(above) != self.width and not any(map(is_number, words)):
            raise ValueError(
                f"row {self.first} has {len(words)} names, but row {self.first + 1} has "
                f"{self.width} cells; correct the file, or see --delimiter and --no-header"
            )

    def without_names(self) -> Layout:
        """Return the layout in which only titles stand above the data."""

        def may_be_data(at: int) -> bool:
            row = self.rows[at]
            if len(row) != self.width:
                return is_number(row[0])
            is_padded_title = not is_missing(row[0]) and (is_blank(row[1:]) or "" in row[2:])
            is_faulty = self._count_numbers(at) or all(map(is_missing, self._over_numbers(at)))
            return is_number(row[0]) or (bool(is_faulty) and not is_padded_title)

        return Layout(
            self.width, next(at for at in self.content if at == self.first or may_be_data(at))
        )
