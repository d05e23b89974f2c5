"""Small tables of results, and the text of their cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral, Real


def one_line(text: str) -> str:
    """Replace line breaks and terminal escape codes, which a user's file may hold, with spaces."""
    return "".join(char if char.isprintable() else " " for char in text)


def readable(value: object) -> str:
    """Format a value for display. Floats get five significant digits, or no decimals if large."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        number = float(value)
        return f"{number:,.0f}" if 1e4 <= abs(number) < 1e12 else f"{number:.5g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(readable, value))
    return "-" if value is None else one_line(str(value))


@dataclass(frozen=True)
class Listing:
    """A small table of results. `str` lays it out for a terminal, and reports show it too."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def transposed(self) -> "Listing":
        """Return the table with a row for each of these columns."""
        header, *rows = zip(self.header, *self.rows, strict=True)
        return Listing(self.title, list(map(readable, header)), rows)

    def split(self, max_columns: int) -> Iterator["Listing"]:
        """Yield tables of at most `max_columns` columns, each of which repeats the first column."""
        for start in range(1, max(len(self.header), 2), max_columns - 1):
            part = slice(start, start + max_columns - 1)
            header, *rows = ([row[0], *row[part]] for row in (self.header, *self.rows))
            title = self.title if start == 1 else f"{self.title}, continued"
            yield Listing(title, list(map(str, header)), rows)

    def __str__(self) -> str:
        lines = [[readable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligned = []
        for label, *values in lines:
            cells = [label.ljust(widths[0]), *map(str.rjust, values, widths[1:])]
            aligned.append("  ".join(cells).rstrip())
        return "\n".join([self.title, *aligned])
