"""What `speciate minimize` says of a finished run."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speciate.cli.output import Listing, readable

if TYPE_CHECKING:
    from speciate.optimization.external.problem_file import ProblemFile
    from speciate.optimization.options import Options

_MOST_LISTED = 10
_SETTINGS = (
    *("method", "max_evals", "journal", "workers", "timeout", "max_time", "tol", "confidence"),
    *(
        "noisy",
        "z",
        "max_generations",
        "population_size",
        "keep",
        "keep_share",
        "as_printed",
        "tag",
    ),
)


def folder_of_best(problem: "ProblemFile", result: Any) -> Path | None:
    """Return the folder of the run that gave the best result."""
    history = result.history
    for number, x, failure in zip(history["id"], history["x"], history["failure"], strict=True):
        if x == result.x and failure is None:
            return problem.program.folder(number)
    return None


def findings_of(result: Any, best_folder: Path | None) -> list[str]:
    """Return the result in sentences."""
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


def listings_of(problem: "ProblemFile", result: Any) -> list[Listing]:
    """Return the tables of the best parameters, of the minima and of the failed runs."""
    listings = []
    if result.x is not None:
        errors = result.get("stderr")
        header = ["parameter", "value", "range", *(["standard error"] if errors else [])]
        rows = []
        for name, parameter in problem.options.space.bounds.items():
            row = [name, _in_full(result.x[name]), _range(parameter)]
            rows.append([*row, _error(errors.get(name))] if errors else row)
        listings.append(Listing("Best parameters", header, rows))
    if len(minima := result.minima) > 1:
        key = "sum_of_squares" if "sum_of_squares" in result else "fun"
        rows = [[_in_full(each[key]), *map(_in_full, each.x.values())] for each in minima]
        title = "Distinct minima" if len(minima) <= _MOST_LISTED else "The lowest distinct minima"
        title += "" if result.converged else ", after the best point, which is not shown to be one"
        header = ["value" if key == "fun" else "sum of squares", *result.x]
        listings.append(Listing(title, header, rows[:_MOST_LISTED]))
    runs = zip(result.history["id"], result.history["failure"], strict=True)
    if failed := [(number, cause) for number, cause in runs if cause is not None]:
        shown = [[f"{n:04d}", cause.partition(" (see ")[0]] for n, cause in failed]
        title = "Failed runs" if len(shown) <= _MOST_LISTED else "The first failed runs"
        listings.append(Listing(title, ["run", "cause"], shown[:_MOST_LISTED]))
    return listings


def _in_full(value: object) -> str:
    """Return a value with enough digits to be typed into the program."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _range(parameter: Any) -> str:
    if hasattr(parameter, "choices"):
        return readable(list(map(str, parameter.choices)))
    return f"{readable(parameter.low)} to {readable(parameter.high)}"


def _error(stderr: float | None) -> object:
    if stderr is None or math.isnan(stderr):
        return None
    return stderr if math.isfinite(stderr) else "not determined"


def write_page(
    path: Path,
    problem_file: Path,
    problem: "ProblemFile",
    options: "Options",
    result: Any,
    findings: list[str],
    listings: list[Listing],
) -> None:
    """Write the HTML report."""
    from speciate.cli.report import write_report
    from speciate.plot.optimization import optimization_history, parameter_traces, z_profile

    figures = {}
    if result.x is not None:
        figures["Each run's result, and the best so far."] = optimization_history(result)
        figures["The values that each run tried."] = parameter_traces(result, options.space.bounds)
    if result.history["saved"].any():
        figures["The Z-confidence, and the evaluations that it saved."] = z_profile(result)
    settings = {"problem": problem_file, "command": problem.identity["command"]}
    settings |= {"seed": result.seed}
    settings |= {name: value for name in _SETTINGS if (value := getattr(options, name))}
    write_report(
        path,
        title=f"Optimisation of {problem_file.name}",
        findings=findings,
        listings=listings,
        figures=figures,
        settings=settings,
    )
