"""`speciate minimize`: tune the parameters of an external program."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from speciate.cli.minimize_results import RunResults
from speciate.cli.options import (
    PATH,
    Command,
    json_option,
    output_option,
    report_option,
    seed_option,
)
from speciate.cli.output import note
from speciate.cli.outputs import check_outputs, is_report
from speciate.optimization.stop_reason import StopReason

_STATUS = {
    StopReason.INTERRUPTED: 130,
    StopReason.WORKERS_LOST: 1,
    StopReason.NO_POINT_FOUND: 1,
    StopReason.OUTAGE: 1,
}


@click.command(cls=Command)
@click.argument("problem_file", metavar="PROBLEM.toml", type=PATH)
@click.option("--workers", type=int, help="Runs of the program at once; -1 for one a core.")
@click.option("--max-evals", type=int, help="The most runs, counting those in the journal.")
@click.option("--timeout", type=float, help="Seconds after which one run is ended.")
@click.option("--max-time", type=float, help="Seconds after which no further run starts.")
@click.option("--journal", type=PATH, help="The record of runs.  [default: PROBLEM.journal]")
@click.option("--retry-failed", is_flag=True, help="Run the journal's failed points again.")
@click.option("--accept-changes", is_flag=True, help="Resume although the problem has changed.")
@click.option("--verify/--no-verify", default=None, help="Repeat a run to check the journal.")
@seed_option(output_option)
@json_option
@report_option
def command(
    problem_file: Path,
    journal: Path | None,
    seed: int,
    as_json: bool,
    report: Path | None,
    **overrides: Any,
) -> int:
    """Tune the parameters of an external program in few runs.

    Every run is recorded in a journal, and the same command again resumes from it, once the best
    run has given the same result again. Options replace the problem file's values. The smallest
    problem file, for a program that prints its result on its last line:

    \b
        command = ["python", "simulate.py", "--rate", "{rate}"]
        max_evals = 100
        [parameters]
        rate = { low = 0.01, high = 10, log = true }
    """
    from speciate.optimization.api import optimize
    from speciate.optimization.execution.evaluate import EvaluationError
    from speciate.optimization.external.problem_file import read_problem

    problem = read_problem(problem_file, journal)
    if problem.note:
        note(problem.note)
    given = {name: value for name, value in overrides.items() if value is not None}
    source = click.get_current_context().get_parameter_source("seed")
    if problem.options.rng is None or source is not ParameterSource.DEFAULT:
        given["rng"] = seed
    options = replace(problem.options, verbose=True, **given)
    journal = Path(options.journal or "")
    # A journal checks itself.
    check_outputs(problem.inputs, [(journal, lambda _: True), (report, is_report)])

    with _terminate_as_ctrl_c():
        try:
            inputs = problem.program.inputs.held()
            result = optimize(
                problem.program, problem.identity, options, from_command=True, inputs=inputs
            )
        except (EvaluationError, BrokenExecutor) as error:
            raise click.ClickException(str(error)) from None

    shown = RunResults(result, options)
    if report:
        settings = {"problem": problem_file, "command": problem.identity["command"]}
        shown.write_report(report, problem_file.name, settings | shown.settings())
    shown.print(as_json)
    return _STATUS.get(result.stop_reason, 0 if result.feasible else 1)


@contextlib.contextmanager
def _terminate_as_ctrl_c() -> Iterator[None]:
    """Have a scheduler's or a shutdown's SIGTERM end the run in good order."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
