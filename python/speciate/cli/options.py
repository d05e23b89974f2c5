"""The click types and classes that the subcommands are built from, and their shared options."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack

import click

from speciate._messages import Flags, command_spelling
from speciate.cli.output import note

if TYPE_CHECKING:
    from speciate.io import Table

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]

#: Options whose Python argument has another name than the command's variable.
_PYTHON_NAMES = {
    "clusters": "n_clusters",
    "cutoff": "cutoff_cycles",
    "gap": "gaps",
    "generations": "max_generations",
    "keep_slopes": "slopes",
    "knee": "knee_cycles",
    "not_gap": "not_gaps",
    "reference": "reference_range",
    "segments": "n_segments",
    "ultimate": "ultimate_strength",
}


@dataclass(eq=False)
class Number(click.ParamType):  # type: ignore[type-arg]  # click 8.2 has no type argument
    """A finite number in a range. Unlike click's ranges, it names only the broken limit."""

    name = "number"
    low: float = -math.inf
    high: float = math.inf
    integer: bool = field(default=False, kw_only=True)
    exclude_low: bool = field(default=False, kw_only=True)

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        """Return the number that the user typed, or fail with what was expected."""
        try:
            number = int(value) if self.integer else float(value)
        except ValueError:
            number = math.nan
        if requirement := self._unmet_requirement(number):
            flag = param.opts[0] if param else "The value"
            raise click.UsageError(f"{flag} must be {requirement}, but got {value!r}.")
        return number

    def _unmet_requirement(self, number: float) -> str | None:
        """Return the words that complete "must be ...", or None if the number is valid."""
        if not -math.inf < number < math.inf:
            return "an integer" if self.integer else "a finite number"
        if number <= self.low and self.exclude_low:
            return f"above {self.low:,g}"
        if number <= 0 < self.low < 1:  # Say "above 0", and not a limit such as 1e-12.
            return "above 0"
        if number < self.low:
            return f"at least {self.low:,g}"
        if number > self.high == 1:
            return "a fraction of at most 1, such as 0.95 for 95%"
        return f"at most {self.high:,g}" if number > self.high else None


PATH = click.Path(dir_okay=False, path_type=Path)
TABLE = click.Path(path_type=Path)  # may be a folder of Parquet files
SCALES = click.Choice(["none", "max", "range", "standard"], case_sensitive=False)
POSITIVE = Number(0, exclude_low=True)
COUNT = Number(1, integer=True)


class _GroupedOption(click.Option):
    def __init__(self, *args: Any, heading: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.heading = heading


def option_group(heading: str) -> Callable[..., Decorator]:
    """Return a version of `click.option` whose options `--help` lists under `heading`."""
    return partial(click.option, cls=_GroupedOption, heading=heading)


class Command(click.Command):
    """A command whose help groups its options, and whose messages name them as flags."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the options under their headings, in the order of each heading's first option."""
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            help_row = parameter.get_help_record(ctx)
            if help_row is not None and isinstance(parameter, click.Option):
                heading = parameter.heading if isinstance(parameter, _GroupedOption) else "Help"
                groups.setdefault(heading, []).append(help_row)
        for heading, help_rows in groups.items():
            with formatter.section(heading):
                formatter.write_dl(help_rows)

    def invoke(self, ctx: click.Context) -> object:
        """Run the command so that messages name its flags (`--skip-rows`, not `skip_rows=`)."""
        flags = {}
        for parameter in self.params:
            if isinstance(parameter, click.Option) and parameter.name:
                off = parameter.secondary_opts[0] if parameter.secondary_opts else None  # --no-x
                name = _PYTHON_NAMES.get(parameter.name, parameter.name)
                flags[name] = Flags(parameter.opts[0], off)
        with command_spelling(flags):
            return super().invoke(ctx)


class FileCommand(Command):
    """A command that accepts a list as separate words after its file: `FILE --columns a b`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Rewrite `--columns a b` as `--columns a --columns b`, which click can read."""
        # Unless the file comes first, a word after a list could be the file.
        if not args or args[0].startswith("-"):
            return super().parse_args(ctx, args)
        list_flags = {
            flag
            for parameter in self.params
            if parameter.multiple and parameter.nargs == 1
            for flag in parameter.opts
        }
        rewritten: list[str] = []
        for word in args:
            if len(rewritten) > 1 and rewritten[-2] in list_flags and not word.startswith("-"):
                rewritten.append(rewritten[-2])
            rewritten.append(word)
        return super().parse_args(ctx, rewritten)


def combined_options(*options: Decorator) -> Decorator:
    """Return one decorator that adds all of `options`, in order."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


output_option = option_group("Output")
column_option = option_group("Columns")
_reading_option = option_group("Reading the file (detected by default)")

json_option = output_option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
report_option = output_option(
    "--report",
    type=PATH,
    metavar="FILE.html",
    help="Write a self-contained HTML report with the summary, figures and settings.",
)


def seed_option(group: Callable[..., Decorator]) -> Decorator:
    """Return the `--seed` option. `group` is `click.option`, bound to a heading in `--help`."""
    return group(
        "--seed",
        type=Number(low=0, integer=True),
        default=0,
        show_default=True,
        metavar="N",
        help="The random seed. The same seed gives the same result.",
    )


class ReadingOptions(TypedDict):
    """The keyword arguments of `read_table`, which `reading_options` passes to a command."""

    delimiter: str | None
    decimal: str | None
    encoding: str | None
    header: bool | None
    skip_rows: int
    sheet: str | None


reading_options = combined_options(
    _reading_option(
        "--delimiter", metavar="CHAR", help="The column separator: a character, 'tab' or 'space'."
    ),
    _reading_option("--decimal", metavar="CHAR", help="The decimal mark: '.' or ','."),
    _reading_option("--encoding", metavar="NAME", help="The text encoding, such as cp1251."),
    _reading_option(
        "--header/--no-header", default=None, help="Whether the table starts with column names."
    ),
    _reading_option(
        "--skip-rows",
        type=Number(low=0, integer=True),
        default=0,
        metavar="N",
        help="Ignore this many rows at the top, if a title is mistaken for the header or for data.",
    ),
    _reading_option("--sheet", metavar="NAME", help="The sheet of a workbook, by name or number."),
)

column_options = combined_options(
    column_option(
        "--columns",
        multiple=True,
        metavar="A,B,...",
        help="The columns to use, by name or by number (the first is 1).  [default: the numeric "
        "columns, except IDs, row numbers and timestamps]",
    ),
    column_option("--exclude", multiple=True, metavar="A,B,...", help="Columns to leave out."),
)


def open_table(path: Path, **reading: Unpack[ReadingOptions]) -> Table:
    """Read a table, and print the detected layout on standard error."""
    import pyarrow as pa

    from speciate.io import read_table

    # Arrow's default allocator holds on to the parser's freed buffers, which doubles peak memory.
    pa.set_memory_pool(pa.system_memory_pool())
    table = read_table(path, **reading)
    note(table.description)
    return table
