"""Opening the table that a program wrote, and telling a wrong format from a failed simulation.

A `WrongKindError` stops the optimisation after one evaluation, so it needs evidence that every
point would fail. An `EvaluationError` fails only this evaluation.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from speciate._messages import command_spelling
from speciate._validation import FloatArray
from speciate.io import Table, read_table
from speciate.io.cells import is_missing, is_number
from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.external import spelling
from speciate.optimization.external.output_files import read_tail
from speciate.optimization.external.spice import read_printed_table
from speciate.optimization.goal.numbers import WrongKindError


class OutputTable:
    """A program's table, with the index of each of the `wanted` columns in `indices`."""

    def __init__(self, path: Path, wanted: Sequence[str]) -> None:
        text = read_tail(path)
        self._looks_complete = _ends_in_numbers(text)
        try:
            # Keep errors from suggesting options of `read_table`, which the user cannot set here.
            with command_spelling({}):
                self.table: Table = read_printed_table(path, text, wanted) or read_table(path)
        except ValueError as error:
            raise self._unreadable(error) from None
        self.indices = {name: self._find_column(name) for name in wanted}

    def numbers(self, name: str) -> FloatArray:
        """Parse a wanted column, with NaN for values that are missing or not finite."""
        index = self.indices[name]
        try:
            return self.table.column_numbers(index, _is_failed_value)
        except ValueError as error:
            source = f"the column {name} of {self.table.source}"
            for cell in self.table.samples[index]:
                if not is_number(cell):
                    spelling.refuse_continued_number(cell, source, allows_pattern=False)
            raise self._unreadable(error) from None

    def _unreadable(self, error: ValueError) -> Exception:
        if self._looks_complete:
            return WrongKindError(
                f"{error} Make the program write only the table, to a file of its own."
            )
        return EvaluationError(str(error))

    def _find_column(self, name: str) -> int:
        table = self.table
        try:
            index = table.select([name])[0]
        except ValueError as error:
            raise self._missing_column(error) from None
        # A column that is given by its number is never ambiguous.
        if table.written_names[index] and not name.isdecimal():
            for other, other_name in enumerate(table.written_names):
                is_namesake = other_name == table.written_names[index]
                if is_namesake and self._columns_differ(index, other):
                    raise WrongKindError(
                        f"{table.source} has different columns named {name!r}, which is how "
                        "ngspice writes a complex number. Make the program write one real column, "
                        "such as the magnitude (vm(out) in SPICE), or give the column's number."
                    )
        return index

    def _columns_differ(self, first: int, second: int) -> bool:
        columns = self.table.columns
        # The last row may have been cut short.
        end = max(self.table.n_rows - 1, 1)
        return not columns[first][:end].equals(columns[second][:end])

    def _missing_column(self, error: ValueError) -> Exception:
        table = self.table
        # The message of a failed simulation may also be read as a table, but has few numbers.
        if 2 * len(table.numeric_columns) <= len(table.names) and not self._looks_complete:
            return EvaluationError(str(error))
        advice = 'Name the program\'s column as { "measured name" = "program\'s name" }.'
        if not any(table.written_names):
            advice = (
                "Make the program write a header (set wr_vecnames in ngspice), or give each "
                'column\'s number, as in x = { time = "1" }.'
            )
        return WrongKindError(f"{error} {advice}")


def _ends_in_numbers(text: str) -> bool:
    """Say whether the last line is a row of finite numbers. A failure leaves a message or NaN."""
    earlier_lines, _, last_line = text.strip().rpartition("\n")
    if not earlier_lines or re.search(spelling.NOT_FINITE, last_line, re.I):
        return False
    return spelling.is_all_numbers(last_line)


def _is_failed_value(cell: str) -> bool:
    """Say whether a cell that could not be parsed is missing, or a number such as -nan(ind)."""
    return is_missing(cell) or spelling.NUMBER.fullmatch(cell.strip()) is not None
