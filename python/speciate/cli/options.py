"""Options that several commands share, and the steps that act on them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from speciate.cli.output import note

if TYPE_CHECKING:
    from speciate.io import Table

_Function: TypeAlias = Callable[..., Any]
PATH = click.Path(dir_okay=False, path_type=Path)
TABLE = click.Path(path_type=Path)  # may be a folder of Parquet files
SCALES = click.Choice(["none", "max", "range", "standard"], case_sensitive=False)


class FileCommand(click.Command):
    """A command on one file, after which a list may be separate words: `FILE --columns a b`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Repeat a list option before each further word, which is the form that click reads."""
        lists = {
            name
            for option in self.params
            if option.multiple and option.nargs == 1
            for name in option.opts
        }
        # Unless the file comes first, a word after a list could be the file.
        if args and not args[0].startswith("-"):
            given, args = args, []
            for word in given:
                if len(args) > 1 and args[-2] in lists and not word.startswith("-"):
                    args.append(args[-2])
                args.append(word)
        return super().parse_args(ctx, args)


def together(*options: Callable[[_Function], _Function]) -> Callable[[_Function], _Function]:
    """Return one decorator that adds all of `options`, in order."""

    def decorate(function: _Function) -> _Function:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


#: Passes `seed`, `as_json` and `report`.
result_options = together(
    click.option(
        "--seed",
        type=click.IntRange(min=0),
        default=0,
        metavar="N",
        help="The same seed gives the same result.  [default: 0]",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object."),
    click.option(
        "--report",
        type=PATH,
        metavar="FILE.html",
        help="Write a self-contained page with findings, figures and settings.",
    ),
)

#: Passes the keyword arguments of `read_table`: collect them with `**reading`.
reading_options = together(
    click.option(
        "--delimiter", metavar="CHAR", help="What separates cells: a character, 'tab' or 'space'."
    ),
    click.option("--decimal", metavar="CHAR", help="The decimal mark: '.' or ','."),
    click.option("--encoding", metavar="NAME", help="The text encoding, such as cp1251."),
    click.option(
        "--header/--no-header", default=None, help="Whether the table starts with column names."
    ),
    click.option(
        "--skip-rows",
        type=click.IntRange(min=0),
        default=0,
        metavar="N",
        help="Ignore this many rows at the top of the file.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook, by name or number."),
)

#: Passes `columns` and `exclude`.
column_options = together(
    click.option(
        "--columns",
        multiple=True,
        metavar="A,B,...",
        help="The columns to use, by name or number from 1.  [default: number columns, "
        "except ids, row numbers and time stamps]",
    ),
    click.option("--exclude", multiple=True, metavar="A,B,...", help="Columns to leave out."),
)


def open_table(path: Path, **reading: Any) -> Table:
    """Read a table, and say on standard error how it was understood."""
    import pyarrow as pa

    from speciate.io import read_table

    # Arrow's own allocator keeps what its parser frees, which is as much again as the file.
    pa.set_memory_pool(pa.system_memory_pool())
    table = read_table(path, **reading)
    note(table.description)
    return table
