"""Find the column names, the units and the first data row among the first rows of a file.

A sample of data rows shows which columns are numeric. The rows above are then classified by what
they have in those columns. An unclear row counts as data, so that it causes an error and is not
silently dropped.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise, takewhile
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from speciate._messages import counted, has_option, option
from speciate.io.cells import is_missing, is_number
from speciate.io.time_names import DATE

Row: TypeAlias = list[str]

NO_DATA_MESSAGE = "The table has no data rows."
_MAX_SAMPLE_ROWS = 50
_MAX_TITLE_ROWS = 10
_HORIZONTAL_RULE = re.compile("[-=_: ]{3,}")
_UNIT = re.compile(
    r"[\[(].*[\])]|[^/]{1,6}/[^/]{1,6}|.{0,4}[°%²³µμ€$£^].{0,8}|units?"
    r"|[mkMGcdnuh]?(m|s|g|N|Pa|Hz|V|A|W|Wh|J|K|[lL]|mol|bar|rad|Nm|N[-.·*]m|e|E)[23]?"
    r"|(?i:secs?|seconds?|min|h|hours?|days?|years?|deg ?[CF]?|degrees|rpm|psi|ksi|lb[fs]?|kips?"
    r"|in|ft|mph|kph|ppm|ppb|db|(micro)?strain|counts?|usd|eur|gbp|pcs|c|f|t)"
)


@dataclass(frozen=True)
class Layout:
    """The position of a table in a file, and its header. Row indices count from 0."""

    width: int  #: The number of columns.
    first_data_row: int
    header_row: int | None = None  #: None if there are no names, or they are not stored in a row.
    names: Sequence[str] = ()
    units: Sequence[str] = ()
    notes: Sequence[str] = ()  #: Phrases that tell the user about assumptions that were made.


@dataclass
class RawTable:
    """What each format's reader returns: all cells from the first data row on, before clean-up."""

    layout: Layout
    columns: list[pa.ChunkedArray]
    notes: Sequence[str] = ()  #: Phrases that tell the user how the file was read.
    may_have_non_data_rows: bool = True  #: Whether to drop empty rows, footnotes and totals.
    # The remaining fields are described in `Table`.
    delimiter: str | None = None
    mixed: Sequence[int] = ()
    categorical: Sequence[int] = ()
    quoted: Sequence[int] = ()
    index: Sequence[int] = ()
    metadata: dict[bytes, bytes] | None = None


def reading_advice(advice: str, fallback: str = "") -> str:
    """Return `advice`, or `fallback` in a command without reading options such as `--delimiter`.

    The result starts with a space unless it is empty, so that it can be appended to a message.
    """
    return f" {advice if has_option('delimiter') else fallback}".rstrip()


def is_blank(row: Row) -> bool:
    """Return whether all cells of a row are empty or whitespace."""
    return not "".join(row).strip()


def is_comment(row: Row, width: int) -> bool:
    """Return whether a row is a `#` comment, not data ("#1", "#N/A") of a `width`-column table."""
    if not row or not row[0].lstrip().startswith("#") or is_missing(row[0]):
        return False
    return len(row) != width or row[0].strip() == "#" or not any(map(is_number, row[1:]))


def has_content(row: Row, width: int) -> bool:
    """Return whether a row of a table with `width` columns is neither blank nor a comment."""
    return not (is_blank(row) or is_comment(row, width))


def sample_data_rows(rows: Sequence[Row]) -> list[Row]:
    """Return typical data rows: of the last rows with a number, those of the most common width.

    The result is empty if the rows are a table of text, with few numbers or none.
    """
    numeric_rows = (row for row in reversed(rows) if any(map(is_number, row)))
    uncommented = (row for row in numeric_rows if row[0] != "#" and not row[0].startswith("# "))
    candidates = list(islice(uncommented, _MAX_SAMPLE_ROWS))
    width_counts = Counter(map(len, candidates))
    width = max(width_counts, key=lambda width: (width_counts[width], width), default=0)
    sample = [row for row in reversed(candidates) if len(row) == width]
    if len(sample) < _MAX_SAMPLE_ROWS:
        n_table_rows = sum(len(row) == width and sum(map(bool, row)) > 1 for row in rows)
        if n_table_rows > 2 * len(sample) + _MAX_TITLE_ROWS:  # most rows have no number
            return []
    return sample


def detect_layout(
    rows: Sequence[Row], header: bool | None, *, split_at_spaces: bool = False
) -> Layout:
    """Detect a table's layout from the first rows of its file.

    `header` says whether there are column names, or is None to detect that. `split_at_spaces` says
    that the delimiter is whitespace, in which case a title is split into several cells too.
    """
    detector = _HeaderDetector(_blank_out_metadata(rows), split_at_spaces)
    if not detector.numeric_columns:
        return _detect_text_layout(rows, header)
    if header is not False:
        header_row = detector.find_text_header()
        if header_row is None:
            header_row = detector.first_numeric_row if header else detector.find_numeric_header()
        if header_row is not None:
            return detector.layout_with_header(header_row)
        if not split_at_spaces:
            detector.check_header_width()
    return detector.layout_without_header()


def _detect_text_layout(rows: Sequence[Row], header: bool | None) -> Layout:
    """Return the layout of a table that has no numeric column.

    If `header` is None, the first row is the header unless at least half of its cells recur below.
    """
    # No row has width 0, so rows such as `#1,5` count as comments here.
    content_rows = [i for i, row in enumerate(rows) if has_content(row, width=0)]
    width_counts = Counter(len(rows[i]) for i in content_rows[-_MAX_SAMPLE_ROWS:])
    width = max(width_counts, key=width_counts.__getitem__, default=0)
    table_rows = [i for i in content_rows if len(rows[i]) == width]
    if not table_rows:
        raise ValueError(NO_DATA_MESSAGE)
    # Skip titles, which fill at most half of their cells.
    first = next((i for i in table_rows if 2 * sum(map(bool, rows[i])) > width), table_rows[0])
    columns = zip(*(rows[i] for i in table_rows if i > first), strict=True)
    n_repeated = sum(cell in column for cell, column in zip(rows[first], columns, strict=False))
    if header or (header is None and 2 * n_repeated < width):
        names = [" ".join(cell.split()) for cell in rows[first]]
        return Layout(width, first_data_row=first + 1, header_row=first, names=names)
    return Layout(width, first_data_row=first)


def _blank_out_metadata(rows: Sequence[Row]) -> Sequence[Row]:
    """Empty key-value rows such as `Rate:,100` above the header, so they are not taken for data."""
    result = list(rows)
    metadata_rows = []
    for index, row in enumerate(rows):
        if row and row[0].rstrip().endswith(":"):
            metadata_rows.append(index)
        elif any(map(is_number, row)):
            break
        elif not is_blank(row):  # a row of text, perhaps the header, so those above it are metadata
            while metadata_rows:
                result[metadata_rows.pop()] = []
    return result


def _full_width(rows: Sequence[Row], usual_width: int) -> int:
    """Return the number of columns in a file whose rows may omit their trailing empty cells.

    It is the data rows' `usual_width`, or that of a wider header if some data row is as wide.
    """
    width = header_width = usual_width
    for row in rows:
        if not has_content(row, len(row)):  # a blank row or a comment
            continue
        if not any(map(is_number, row)):
            header_width = len(row)
        elif len(row) == header_width:
            width = max(width, header_width)
    return width


class _HeaderDetector:
    """Classifies the first rows of a table with numeric columns. Methods take a row's index."""

    def __init__(self, rows: Sequence[Row], split_at_spaces: bool) -> None:
        """Find the width, the numeric columns and the start of the data in a file's first rows."""
        self.rows = rows
        self.data_rows = sample_data_rows(rows)
        self.width = usual_width = len(self.data_rows[0]) if self.data_rows else 0
        if usual_width > 1 and not split_at_spaces:  # at spaces, a title splits into many cells
            self.width = _full_width(rows, usual_width)
        #: The columns in which most of the non-missing sampled cells are numbers.
        self.numeric_columns = [
            column
            for column, cells in enumerate(zip(*self.data_rows, strict=True))
            if 2 * sum(map(is_number, cells)) > sum(not is_missing(cell) for cell in cells)
        ]
        self.content_rows = [i for i, row in enumerate(rows) if has_content(row, self.width)]
        table_rows = [i for i in self.content_rows if usual_width <= len(rows[i]) <= self.width]
        if not self.content_rows or (self.data_rows and not table_rows):
            raise ValueError(NO_DATA_MESSAGE)
        numeric_rows = (
            i
            for i in table_rows
            if 2 * self._count_numbers(i) > len(self.numeric_columns)
            and not self._is_number_row_above_header(i)
        )
        #: The first row with numbers in most numeric columns. It is data, or numeric names.
        self.first_numeric_row = next(numeric_rows, (table_rows or self.content_rows)[-1])

    def _cells(self, index: int) -> Row:
        """Return exactly `width` cells of a row, without comment marker or extra whitespace."""
        row = self._strip_comment_marker(index)
        padding = [""] * (self.width - len(row))
        return [" ".join(cell.split()) for cell in row[: self.width]] + padding

    def _strip_comment_marker(self, index: int) -> Row:
        """Return a row without a leading `#` or `%`, unless that is the first column's name."""
        row = self.rows[index]
        if row[:1] in (["#"], ["%"]):
            return row if len(row) == self.width else row[1:]
        return [row[0][1:], *row[1:]] if is_comment(row, self.width) else row

    def _cells_in_numeric_columns(self, index: int) -> Row:
        cells = self._cells(index)
        return [cells[column] for column in self.numeric_columns]

    def _count_numbers(self, index: int) -> int:
        return sum(map(is_number, self._cells_in_numeric_columns(index)))

    def _count_filled(self, index: int) -> int:
        return sum(map(bool, self._cells(index)))

    def _is_clearly_header(self, index: int) -> bool:
        """Return whether a row has text in too many numeric columns to be a faulty data row."""
        cells = self._cells_in_numeric_columns(index)
        texts = {cell for cell in cells if not is_missing(cell)}
        is_mostly_filled = len(cells) > 2 and 2 * sum(map(is_missing, cells)) < len(cells)
        return is_mostly_filled and len(texts) > 1 and not any(map(is_number, texts))

    def _is_number_row_above_header(self, index: int) -> bool:
        """Return whether a row is a lone row of numbers, such as 1, 2, 3, above the text header."""
        next_rows = range(index + 1, min(index + _MAX_TITLE_ROWS, len(self.rows)))
        text_rows_below = takewhile(lambda i: not self._count_numbers(i), next_rows)
        if not any(map(self._is_clearly_header, text_rows_below)):
            return False
        return not any(self._count_numbers(i) or self._is_clearly_header(i) for i in range(index))

    def _could_be_header(self, index: int) -> bool:
        """Return whether a row could be the column names: it has text where the data have numbers.

        It must span the data's filled cells, or be one name short, as R writes it for row labels.
        """
        row = self._strip_comment_marker(index)
        cells = self._cells_in_numeric_columns(index)
        if all(map(is_missing, cells)) or any(map(is_number, cells)):
            return False
        if not is_blank(row[self.width :]) or all(map(_HORIZONTAL_RULE.fullmatch, cells)):
            return False
        if self.width == 1:  # A comment of several words is not a column name.
            return not (is_comment(self.rows[index], width=1) and " " in row[0].strip())
        if any(not is_blank(data_row[len(row) :]) for data_row in self.data_rows):
            return self._is_header_one_name_short(index)  # the data extend beyond this row
        # Text in the first cell alone is a title, unless column 0 is the only numeric column.
        is_title = is_blank(row[1:]) and self.numeric_columns != [0]
        return 2 * sum(map(bool, cells)) >= len(cells) and not is_title

    def _is_header_one_name_short(self, index: int) -> bool:
        """Return whether a row is a header with no name for the row labels, as R writes it."""
        n_names = len(self._strip_comment_marker(index))
        if n_names < 2 or n_names != self.width - 1 or index != self.first_numeric_row - 1:
            return False
        if 0 not in self.numeric_columns:  # the first column, of row labels, is text
            # If the last column is empty, the data rows merely end with a delimiter.
            return not all(is_blank(row[-1:]) for row in self.data_rows)
        # Numeric row labels must be integers that increase in small steps.
        labels = [row[0].strip() for row in self.data_rows]
        if not all(map(str.isdecimal, labels)):
            return False
        max_step = len(labels) // 4 + 1  # a filtered table skips some row numbers
        are_row_numbers = all(0 < b - a <= max_step for a, b in pairwise(map(int, labels)))
        return are_row_numbers and not is_blank(self.rows[self.first_numeric_row][-1:])

    def find_text_header(self) -> int | None:
        """Return the index of the header, usually the fullest text row above the data, or None."""
        candidates = [i for i in range(self.first_numeric_row) if self._could_be_header(i)]
        non_comments = [i for i in candidates if i in self.content_rows]
        # A comment can be the header only if it is one of the two rows above the data.
        candidates = non_comments or [i for i in candidates if i >= self.first_numeric_row - 2]
        if not candidates:
            return None
        best = max(candidates, key=lambda i: (self._count_filled(i), i))  # the last one in a tie
        if best - 1 in candidates and self._is_better_header_than_next(best - 1):
            return best - 1
        return best

    def _is_better_header_than_next(self, index: int) -> bool:
        """Of two adjacent header candidates, return whether the upper one has the column names.

        Row `index` usually wins if the next row has units, or if it is as full and repeats no name.
        """
        names = self._cells(index)
        n_fewer_cells = self._count_filled(index + 1) - self._count_filled(index)
        if are_units(self._cells_in_numeric_columns(index + 1)):
            return n_fewer_cells <= 1  # one column, such as the row labels, may lack a name
        if self.width == 1:  # A title has spaces, and a cell such as "1.5 kN" is faulty data.
            return " " not in names[0] or bool(re.search(r"\d[.,]\d", self.rows[index + 1][0]))
        if self.width == 2 and len(self.numeric_columns) == 2:
            return False  # a title of two cells, such as "Operator,Smith", is common
        return n_fewer_cells <= 0 and len(set(names)) == len(names)

    def find_numeric_header(self) -> int | None:
        """Return the index of a header made of numbers, such as years, or None if there is none."""
        table_rows = (i for i in self.content_rows if len(self.rows[i]) == self.width)
        index = next(filter(self._count_numbers, table_rows), self.first_numeric_row)
        data_rows = (row for row in self.data_rows if row is not self.rows[index])
        data_cells = [[row[column] for column in self.numeric_columns] for row in data_rows]
        is_header = _are_numeric_names(self._cells_in_numeric_columns(index), data_cells)
        return index if is_header else None

    def layout_with_header(self, header_row: int) -> Layout:
        """Return the layout with names in `header_row`, and any dashes, units or names below it."""
        names = self._cells(header_row)
        notes = []
        if self._is_header_one_name_short(header_row):
            labels = [row[0] for row in self.data_rows]
            starts_with_date = DATE.fullmatch(names[0].casefold()) and 0 not in self.numeric_columns
            unnamed = "last"
            # Unique first cells are row labels, unless the first name says that they are dates.
            if len(set(labels)) == len(labels) and not starts_with_date:
                unnamed = "first"
                names = ["", *names[:-1]]
            notes = [f"the header lacks a name, so the {unnamed} column is assumed to be unnamed"]
        layout = Layout(self.width, header_row + 1, header_row, names, notes=notes)
        rows_below = range(header_row + 1, self.first_numeric_row)
        next_row = next((i for i in rows_below if not is_blank(self.rows[i])), None)
        if next_row is None:
            return layout
        if all(map(_HORIZONTAL_RULE.fullmatch, filter(None, self._cells(next_row)))):
            return replace(layout, first_data_row=next_row + 1)
        if self._is_units_row(next_row):
            return replace(layout, first_data_row=next_row + 1, units=self._cells(next_row))
        has_numbers = any(map(self._count_numbers, [header_row, *rows_below]))
        if self._is_clearly_header(next_row) and not has_numbers:
            return self._extend_header(layout)
        return layout

    def _extend_header(self, layout: Layout) -> Layout:
        """Take all rows down to the data as header. Append to each repeated name the text below."""
        extra_rows = map(self._cells, range(layout.first_data_row, self.first_numeric_row))
        counts = Counter(layout.names)
        names = []
        for name, *cells_below in zip(layout.names, *extra_rows, strict=True):
            parts = [name, *cells_below] if counts[name] > 1 else [name]
            names.append(" ".join(dict.fromkeys(filter(None, parts))))
        notes = [*layout.notes, f"read a multi-row header down to row {self.first_numeric_row}"]
        return replace(layout, first_data_row=self.first_numeric_row, names=names, notes=notes)

    def _is_units_row(self, index: int) -> bool:
        """Return whether the row below the names contains units, and is not a faulty data row."""
        if len(self._strip_comment_marker(index)) > self.width:
            return False
        cells = self._cells_in_numeric_columns(index)
        row = self._cells(index)
        labels = [cell for column, cell in enumerate(row) if column not in self.numeric_columns]
        if any(label.strip("-") and not are_units([label]) for label in labels):
            # A text column seems to hold data, so require known units, and not just repeated text.
            return are_units(cells) and are_units(list(dict.fromkeys(cells)))
        if len(cells) > 1 and not any(is_missing(cell) or is_number(cell) for cell in cells):
            return True  # text in every numeric column is too much for a faulty data row
        return are_units(cells) or set(filter(None, cells)) == {"-"}

    def check_header_width(self) -> None:
        """Raise a ValueError if the row above the data has names, but too few or too many."""
        index = self.first_numeric_row - 1
        row = self.rows[index] if index in self.content_rows else []
        is_all_text = not any(is_missing(cell) or is_number(cell) for cell in row)
        if is_all_text and len(row) > 1 and len(row) != self.width:
            raise ValueError(
                f"Row {index + 1} has {len(row)} column names, but row {index + 2} has "
                f"{counted(self.width, 'cell')}."
                + reading_advice(
                    f"Correct the file, or pass {option('delimiter')} or {option('header', False)}."
                )
            )

    def layout_without_header(self) -> Layout:
        """Return the layout of a table without column names, skipping any title rows."""

        def could_be_data(index: int) -> bool:
            row = self.rows[index]
            if index == self.first_numeric_row or is_number(row[0]):
                return True
            # A title starts with text, and is alone in its row or has a gap after the second cell.
            is_title = not is_missing(row[0]) and (is_blank(row[1:]) or "" in row[2:])
            if len(row) != self.width or is_title:
                return False
            cells = self._cells_in_numeric_columns(index)
            return any(map(is_number, cells)) or all(map(is_missing, cells))

        return Layout(self.width, first_data_row=next(filter(could_be_data, self.content_rows)))


def are_units(cells: Sequence[str]) -> bool:
    """Return whether header cells are units: at least half are known units, or one is repeated."""
    # Columns often share a unit, but seldom a name.
    # "[m]" is a unit here, although it can mean "missing". "1" marks a dimensionless column.
    filled = [cell for cell in cells if cell[:1] in ("(", "[") or not is_missing(cell)]
    texts = [cell for cell in filled if cell != "1"]
    if not texts or any(map(is_number, texts)):
        return False
    has_repeats = len(set(texts)) < len(texts)
    return has_repeats or 2 * sum(bool(_UNIT.fullmatch(text)) for text in texts) >= len(texts)


def _are_numeric_names(cells: Sequence[str], data_rows: Sequence[Sequence[str]]) -> bool:
    """Return whether the numbers in a row are column names, such as years, wavelengths or 0, 1, 2.

    They must form a regular series, and none of the `data_rows` may form one.
    """
    numeric_columns = [index for index, cell in enumerate(cells) if is_number(cell)]
    non_numbers = [cell for cell in cells if not is_number(cell)]
    has_text_names = not all(map(is_missing, non_numbers))

    def is_series(row: Sequence[str]) -> bool:
        """Return whether a row's numbers are years up to 10 apart, or evenly spaced to 10%."""
        try:
            values = np.array([float(row[index].replace(",", ".")) for index in numeric_columns])
        except ValueError:
            return False
        steps = np.diff(values)
        are_integers = all(row[index].strip().isdecimal() for index in numeric_columns)
        are_years = are_integers and values.min() >= 1800 and values.max() <= 2200
        if not steps.size:  # a single number
            return bool(are_years and has_text_names)
        if are_years:
            return bool(abs(steps).min() > 0 and abs(steps).max() <= 10)
        if not np.ptp(steps) < 0.1 * abs(steps.mean()):
            return False
        # A short series may occur by chance, above all 1, 2, 3, ... in a row of ratings.
        min_length = 10 if values[0] == steps[0] == 1 else 5
        if len(values) >= min_length or (len(values) > 2 and are_integers and has_text_names):
            return True
        # pandas names columns 0, 1, 2, ... by default. Among rows of integers, this may be data.
        counts_from_zero = are_integers and values[0] == 0 and steps[0] == 1
        has_integer_row = any(all(map(str.isdecimal, data_row)) for data_row in data_rows)
        return counts_from_zero and (bool(non_numbers) or not has_integer_row)

    if not numeric_columns or not data_rows:
        return False
    with np.errstate(all="ignore"):
        return is_series(cells) and not any(map(is_series, data_rows))
