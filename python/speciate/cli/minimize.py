"""`speciate minimize`: tune the parameters of an external program."""

import contextlib
import math
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from speciate.cli.minimize_results import findings_of, folder_of_best, listings_of, write_page
from speciate.cli.options import PATH, result_options
from speciate.cli.output import note, print_json, print_summary, readable
from speciate.cli.outputs import check_outputs, is_report
from speciate.optimization.stop_reason import StopReason

_STATUS = {
    StopReason.INTERRUPTED: 130,
    StopReason.WORKERS_LOST: 1,
    StopReason.NO_POINT_FOUND: 1,
    StopReason.OUTAGE: 1,
}
# A check that takes longer is announced.
_NOTICED_SECONDS = 2


@click.command()
@click.argument("problem_file", metavar="PROBLEM.toml", type=PATH)
@click.option("--workers", type=int, help="Runs of the program at once; -1 for one a core.")
@click.option("--max-evals", type=int, help="The most runs, counting those in the journal.")
@click.option("--timeout", type=float, help="Seconds after which one run is ended.")
@click.option("--max-time", type=float, help="Seconds after which no further run starts.")
@click.option("--journal", type=PATH, help="The record of runs.  [default: PROBLEM.journal]")
@click.option("--retry-failed", is_flag=True, help="Run the journal's failed points again.")
@click.option("--accept-changes", is_flag=True, help="Resume although the problem has changed.")
@click.option("--verify/--no-verify", default=None, help="Repeat a run to check the journal.")
@result_options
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
    given = {name: value for name, value in overrides.items() if value is not None}
    source = click.get_current_context().get_parameter_source("seed")
    if problem.options.rng is None or source is not ParameterSource.DEFAULT:
        given["rng"] = seed
    options = replace(problem.options, **given)
    journal = Path(options.journal or "")
    check_outputs(
        problem.inputs, [(journal, lambda _: True), (report, is_report)]
    )  # a journal checks itself

    progress = _Progress(options.max_evals, journal)
    options = replace(options, callback=progress.show)
    with contextlib.closing(progress), _terminate_as_ctrl_c():
        try:
            result = optimize(
                problem.program,
                problem.identity,
                options,
                from_command=True,
                on_start=progress.start,
                on_check=progress.check,
                inputs=problem.program.inputs.held(),
            )
        except (EvaluationError, BrokenExecutor) as error:
            raise click.ClickException(str(error)) from None

    best_folder = folder_of_best(problem, result)
    findings, listings = findings_of(result, best_folder), listings_of(problem, result)
    if report:
        write_page(report, problem_file, problem, options, result, findings, listings)
    if as_json:
        fields = {key: value for key, value in result.items() if key != "history"}
        print_json(fields | {"journal": journal, "best_folder": best_folder})
    else:
        print_summary(findings, listings)
    return _STATUS.get(result.stop_reason, 0)


class _Progress:
    """A line for each improvement and failure, and on a terminal a bar too."""

    def __init__(self, total: int | None, journal: Path) -> None:
        self._total, self._journal, self._best = total, journal, math.inf
        self._bar: Any = None

    def check(self, records: list[Any]) -> None:
        if any(each.outcome.seconds > _NOTICED_SECONDS for each in records):
            numbers = ", ".join(str(each.number) for each in records)
            note(f"Checking {self._journal} by repeating run {numbers}")

    def start(self, n_resumed: int) -> None:
        from tqdm import tqdm

        doing = f"Resuming after {n_resumed:,} runs from" if n_resumed else "Recording runs in"
        note(f"{doing} {self._journal}")
        self._bar = tqdm(
            total=self._total, initial=n_resumed, unit="run", leave=False, disable=None
        )

    def show(self, state: Any) -> None:
        best = state.get("sum_of_squares", state.fun)
        self._bar.set_postfix_str(f"best {readable(best)}, {state.nfail} failed", refresh=False)
        self._bar.update()
        if state.failure is not None or (
            best < self._best and readable(best) != readable(self._best)
        ):
            news = f"best {readable(best)}" if state.failure is None else f"failed: {state.failure}"
            with self._bar.external_write_mode(sys.stderr):
                note(f"{state.nfev}/{self._total} {news}")
        self._best = min(self._best, best)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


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
