"""`speciate minimize`: tune the parameters of an external program."""

import contextlib
import math
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from speciate.cli.options import PATH, check_outputs, result_options
from speciate.cli.output import Listing, note, print_json, print_summary, readable

if TYPE_CHECKING:
    from speciate.cli.problem import Problem

_STATUS = {"interrupted": 130, "workers_lost": 1}
_MOST_FAILURES_LISTED = 10


@click.command()
@click.argument("problem_file", metavar="PROBLEM.toml", type=PATH)
@click.option("--workers", type=int, help="Runs of the program at once; -1 for one a core.")
@click.option("--max-evals", type=int, help="The most runs, counting those in the journal.")
@click.option("--timeout", type=float, help="Seconds after which one run is ended.")
@click.option("--max-time", type=float, help="Seconds after which no further run starts.")
@click.option("--journal", type=PATH, help="The record of runs.  [default: PROBLEM.journal]")
@click.option("--retry-failed", is_flag=True, help="Run the journal's failed points again.")
@click.option("--accept-changes", is_flag=True, help="Resume although the problem has changed.")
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

    Every run is recorded in a journal, and the same command again resumes from it. Options
    replace the problem file's values. The smallest problem file, for a program that prints its
    result on its last line:

    \b
        command = ["python", "simulate.py", "--rate", "{rate}"]
        max_evals = 100
        [parameters]
        rate = { low = 0.01, high = 10, log = true }
    """
    from speciate.cli.problem import read_problem
    from speciate.optimization.driver import DEFAULT_MAX_EVALS, optimize
    from speciate.optimization.evaluation import EvaluationError

    problem = read_problem(problem_file, journal)
    options = {"max_evals": DEFAULT_MAX_EVALS, **problem.options}
    options |= {name: value for name, value in overrides.items() if value is not None}
    source = click.get_current_context().get_parameter_source("seed")
    if options["rng"] is None or source is not ParameterSource.DEFAULT:
        options["rng"] = seed
    check_outputs(problem.inputs, [options["journal"], report])

    program = problem.program
    progress = _Progress(options["max_evals"], options["journal"])
    with contextlib.closing(progress), _terminate_as_ctrl_c():
        try:
            result = optimize(
                program,
                problem.identity,
                program.reader.residuals,
                options | {"callback": progress.show},
                from_command=True,
                on_start=progress.start,
            )
        except (EvaluationError, BrokenExecutor) as error:
            raise click.ClickException(str(error)) from None

    best_folder = _best_folder(problem, result)
    findings, listings = _findings(result, best_folder), _listings(problem, result)
    if report:
        _write_report(report, problem_file, problem, options, result, findings, listings)
    if as_json:
        fields = {key: value for key, value in result.items() if key != "history"}
        print_json(fields | {"journal": options["journal"], "best_folder": best_folder})
    else:
        print_summary(findings, listings)
    return _STATUS.get(result.stop_reason, 0)


class _Progress:
    """A line for each improvement and failure, and on a terminal a bar too."""

    def __init__(self, total: int, journal: Path) -> None:
        self._total, self._journal, self._best = total, journal, math.inf
        self._bar: Any = None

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


def _best_folder(problem: "Problem", result: Any) -> Path | None:
    history = result.history
    for number, x, failure in zip(history["id"], history["x"], history["failure"], strict=True):
        if x == result.x and failure is None:
            return problem.program.folder(number)
    return None


def _findings(result: Any, best_folder: Path | None) -> list[str]:
    counts = f"{result.nfev:,} runs, of which {result.nfail:,} failed."
    if result.x is None:
        return [result.message, f"There is no result yet after {counts}"]
    if "sum_of_squares" in result:
        best = f"The least sum of squares is {result.sum_of_squares:.8g}"
    else:
        best = f"The best value is {result.fun:.8g}"
    if (error := result.get("fun_error")) is not None:
        best += f" (estimated, with a standard error of {error:.2g})"
    return [f"{best}, after {counts}", f"Its files are in {best_folder}", result.message]


def _listings(problem: "Problem", result: Any) -> list[Listing]:
    listings = []
    if result.x is not None:
        errors = result.get("stderr")
        header = ["parameter", "value", "range", *(["standard error"] if errors else [])]
        rows = []
        for name, parameter in problem.options["bounds"].items():
            value = result.x[name]
            # In full, since these get typed into the program.
            row = [name, f"{value:.10g}" if type(value) is float else str(value), _range(parameter)]
            rows.append([*row, _error(errors.get(name))] if errors else row)
        listings.append(Listing("Best parameters", header, rows))
    runs = zip(result.history["id"], result.history["failure"], strict=True)
    if failed := [(number, cause) for number, cause in runs if cause is not None]:
        shown = [[f"{n:04d}", cause.partition(" (see ")[0]] for n, cause in failed]
        title = "Failed runs" if len(shown) <= _MOST_FAILURES_LISTED else "The first failed runs"
        listings.append(Listing(title, ["run", "cause"], shown[:_MOST_FAILURES_LISTED]))
    return listings


def _range(parameter: Any) -> str:
    if hasattr(parameter, "choices"):
        return readable(list(map(str, parameter.choices)))
    return f"{readable(parameter.low)} to {readable(parameter.high)}"


def _error(stderr: float | None) -> object:
    if stderr is None or math.isnan(stderr):
        return None
    return stderr if math.isfinite(stderr) else "not determined"


def _write_report(
    path: Path,
    problem_file: Path,
    problem: "Problem",
    options: dict[str, Any],
    result: Any,
    findings: list[str],
    listings: list[Listing],
) -> None:
    from speciate.cli.report import write_report
    from speciate.plot.optimization import optimization_history, parameter_traces, z_profile

    figures = {}
    if result.x is not None:
        figures["Each run's result, and the best so far."] = optimization_history(result)
        figures["The values that each run tried."] = parameter_traces(result, options["bounds"])
    if result.history["saved"].any():
        figures["The Z-confidence, and the evaluations that it saved."] = z_profile(result)
    unlisted = ("bounds", "constraints", "x0", "rng", "retry_failed", "accept_changes")
    settings = {"problem": problem_file, "command": problem.identity["command"]}
    settings |= {"method": "adaptive", "seed": result.seed}
    settings |= {name: value for name, value in options.items() if name not in unlisted}
    write_report(
        path,
        title=f"Optimisation of {problem_file.name}",
        findings=findings,
        listings=listings,
        figures=figures,
        settings=settings,
    )
