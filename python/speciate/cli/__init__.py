"""The `speciate` command. Each subcommand is the function `command` in the module of that name."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn

import click

from speciate.cli.output import note

# Listed here so that `speciate --help` imports none of them.
_COMMANDS = {
    "cluster": "Cluster the rows of a table.",
    "predict": "Assign new rows to the clusters of a saved model.",
    "minimize": "Optimise the parameters of an external program in few evaluations.",
    "status": "Show the progress of an optimisation, from its journal.",
    "fatigue": "Compute the fatigue damage of a load record, and shorten the record.",
    "complexity": "Time genetic clustering with and without a limit on its population.",
}


class _LazyGroup(click.Group):
    """A group that imports a subcommand only when it is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            ctx.fail(f"There is no command {cmd_name!r}. Choose from {', '.join(_COMMANDS)}.")
        command: click.Command = import_module(f"speciate.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


def _show_version(ctx: click.Context, _option: click.Parameter, wanted: bool) -> None:
    if wanted:
        from speciate._core import __version__

        click.echo(f"speciate {__version__}")
        ctx.exit()


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and exit.",
)
def _speciate() -> None:
    """Genetic algorithms that cluster, and clustering that speeds up genetic algorithms."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command and exit. Bad input gives one line on standard error, and status 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            status = _speciate.main(arguments, prog_name="speciate", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        status = 0
    except click.Abort:
        note("Interrupted.")
        status = 130  # the shell's status for Ctrl-C
    except (click.ClickException, ValueError, OSError, ImportError, MemoryError) as error:
        note(f"Error: {_error_text(error)}")
        status = 2
    sys.exit(status if isinstance(status, int) else 0)


def _error_text(error: Exception) -> str:
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, MemoryError):
        return "There is not enough memory for this input. Use fewer rows or columns."
    if isinstance(error, OSError) and error.filename is not None:
        return f"{os.fsdecode(error.filename)}: {error.strerror}"
    return str(error)
