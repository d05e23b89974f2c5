"""`speciate minimize`: optimise the parameters of an external program."""

import contextlib
import signal
import threading
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from speciate.cli.options import (
    COUNT,
    PATH,
    POSITIVE,
    Command,
    Number,
    json_option,
    option_group,
    report_option,
    seed_option,
)
from speciate.cli.output import note
from speciate.cli.outputs import check_outputs
from speciate.optimization.stop_reason import StopReason
from speciate.report.files import is_report

if TYPE_CHECKING:
    from speciate.optimization.options import Options

_EXIT_STATUS = {
    StopReason.INTERRUPTED: 130,  # 128 + SIGINT, as in a shell
    StopReason.WORKERS_LOST: 1,
    StopReason.NO_POINT_FOUND: 1,
    StopReason.OUTAGE: 1,
}

_search_option = option_group("Search (these override the problem file)")
_journal_option = option_group("Journal")


@click.command(cls=Command)
@click.argument("file", metavar="PROBLEM.toml", type=PATH)
@_search_option(
    "--workers",
    type=Number(integer=True),
    metavar="N",
    help="The number of evaluations to run in parallel. Use -1 for one per core.",
)
@_search_option(
    "--max-evals",
    type=COUNT,
    metavar="N",
    help="The maximum number of evaluations, including those already in the journal.",
)
@_search_option(
    "--posterior-evals",
    type=Number(integer=True),
    metavar="N",
    help="For a fit, the most further evaluations to spend on intervals and bands.",
)
@_search_option(
    "--timeout",
    type=POSITIVE,
    metavar="SECONDS",
    help="Kill an evaluation that takes longer than this, and count it as failed.",
)
@_search_option(
    "--max-time", type=POSITIVE, metavar="SECONDS", help="Stop starting evaluations after SECONDS."
)
@seed_option(_search_option)
@_journal_option(
    "--journal", type=PATH, help="The file that records evaluations.  [default: PROBLEM.journal]"
)
@_journal_option(
    "--retry-failed", is_flag=True, help="Retry the failed points, once their cause is fixed."
)
@_journal_option(
    "--accept-changes", is_flag=True, help="Resume even if the program now gives different results."
)
@_journal_option(
    "--verify/--no-verify",
    default=None,
    help="Before resuming, repeat an evaluation to check the journal.  [default: verify]",
)
@json_option
@report_option
def command(
    file: Path, journal: Path | None, seed: int, as_json: bool, report: Path | None, **flags: Any
) -> int:
    """Optimise the parameters of an external program, with as few evaluations as possible.

    An evaluation is one run of the program. Each is recorded in a journal. To resume, run the same
    command again: it first repeats the best evaluation, to check that the result is unchanged.

    This is a minimal problem file, for a program that prints its result on its last line:

    \b
        command = ["python", "simulate.py", "--rate", "{rate}"]
        max_evals = 100
        [parameters]
        rate = { low = 0.01, high = 10, log = true }
    """
    from speciate.cli.minimize_results import show_result
    from speciate.optimization.api import optimize
    from speciate.optimization.execution.evaluate import EvaluationError
    from speciate.optimization.external.problem_file import read_problem

    problem = read_problem(file, journal)
    if problem.measured_description:
        note(problem.measured_description)
    options = _override_options(problem.options, flags, seed)
    journal = Path(options.journal or "")
    # Refuse to overwrite other files. Any file passes as the journal, which is checked on opening.
    check_outputs(problem.input_paths, [(journal, lambda _: True), (report, is_report)])

    with contextlib.ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            # SIGTERM, which a job scheduler sends, stops the optimisation cleanly like Ctrl-C.
            previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
            cleanup.callback(signal.signal, signal.SIGTERM, previous_handler)
        try:
            inputs = problem.program.inputs.snapshot()
            result = optimize(
                problem.program, problem.identity, options, isolate=True, inputs=inputs
            )
        except (EvaluationError, BrokenExecutor) as error:
            raise click.ClickException(str(error)) from None

    subject: dict[str, object] = {"problem": str(file), "command": problem.identity["command"]}
    if problem.measured_files:
        subject["measured files"] = [path.name for path in problem.measured_files]
    result.provenance.add_subject(subject)
    show_result(result, as_json, report)
    return _EXIT_STATUS.get(result.stop_reason, 0 if result.feasible else 1)  # the exit status


def _override_options(options: "Options", flags: dict[str, Any], seed: int) -> "Options":
    """Return the problem file's options, with the values of the flags that the user typed."""
    from speciate._validation import check_integer
    from speciate.optimization.execution.workers import process_count
    from speciate.optimization.options import MAX_EVALUATIONS

    overrides = {name: value for name, value in flags.items() if value is not None}
    # These limits are checked here, so that an error names the flag and not the file's key.
    process_count("--workers", overrides.get("workers", 1))
    check_integer("--max-evals", overrides.get("max_evals", 1), low=1, high=MAX_EVALUATIONS)
    seed_source = click.get_current_context().get_parameter_source("seed")
    if options.rng is None or seed_source is not ParameterSource.DEFAULT:
        overrides["rng"] = seed  # The default of --seed applies only if the file has no seed.
    return replace(options, verbose=True, **overrides)
