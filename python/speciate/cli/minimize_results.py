"""The summary, JSON output and HTML report of `speciate minimize` and `speciate status`."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speciate._messages import counted
from speciate.cli.output import Listing, print_json, print_summary, readable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from speciate.optimization.options import Options

_MAX_ROWS = 10  # in the tables of failures and of local minima
_MAX_FRONT_ROWS_PRINTED = 30
_MAX_FRONT_ROWS_IN_REPORT = 500
_REPORTED_OPTIONS = (
    "method", "max_evals", "journal", "workers", "timeout", "max_time", "tol", "rtol", "confidence",
    "noisy", "z", "max_generations", "population_size", "keep", "keep_share", "as_printed", "tag",
)  # fmt: skip


class OptimizationSummary:
    """Presents an optimisation's result as text, as JSON or as an HTML report."""

    def __init__(self, result: Any, options: "Options") -> None:
        self.result, self.options = result, options
        self._is_multi_objective = "front" in result.history
        self._parameter_names = list(map(options.space.label, range(len(options.space.parameters))))

    def print(self, as_json: bool) -> None:
        """Print the result on standard output."""
        if not as_json:
            return print_summary(self._sentences(), self._tables(_MAX_FRONT_ROWS_PRINTED))
        fields = {key: value for key, value in self.result.items() if key != "history"}
        print_json(fields | {"journal": self.options.journal, "best_folder": self._best_folder()})

    def _best_folder(self) -> Path | None:
        """Return the folder in which the program ran at the best point, if there is one."""
        from speciate.optimization.external.program import evaluation_folder, runs_folder_for

        runs = runs_folder_for(Path(self.options.journal or ""))
        if self._is_multi_objective or not isinstance(self.result.x, dict) or not runs.is_dir():
            return None
        number = self._numbers_by_point.get(tuple(_as_list(self.result.x)))
        return None if number is None else evaluation_folder(runs, number)

    @cached_property
    def _numbers_by_point(self) -> dict[tuple[Any, ...], int]:
        """The id of each point's first success, or -id if only its check has the current result."""
        history = self.result.history
        ids = history["id"].copy()
        if "outdated" in history:
            ids[history["outdated"]] *= -1
        numbers: dict[tuple[Any, ...], int] = {}
        for number, x, failure in zip(ids.tolist(), history["x"], history["failure"], strict=True):
            point = tuple(_as_list(x))
            if failure is None and numbers.get(point, 0) <= 0:
                numbers[point] = number
        return numbers

    def _sentences(self) -> list[str]:
        """Return the opening lines: the best result, the number of evaluations and the message."""
        result, goals = self.result, self.options.scoring.goals
        counts = f"after {counted(result.nfev, 'evaluation')}, of which {result.nfail:,} failed."
        if not result.feasible:
            return [result.message, f"This is the state {counts}"]
        if self._is_multi_objective:
            front = f"The Pareto front has {counted(len(result.fun), 'point')}"
            return [f"{front}, {counts}", result.message.replace(f" {front}.", "")]
        if "sum_of_squares" in result:
            best = f"The lowest {self._objective_name} is {result.sum_of_squares:.8g}"
        elif goals:
            ((name, sign),) = goals.items()  # The sign is -1 if it was negated to maximise it.
            best = f"The {'lowest' if sign > 0 else 'highest'} {name} is {sign * result.fun:.8g}"
        else:
            best = f"The best value is {result.fun:.8g}"
        standard_error = result.get("fun_error")
        if standard_error is not None and not math.isnan(standard_error):
            best += f" (estimated, with a standard error of {standard_error:.2g})"
        folder = self._best_folder()
        location = [f"The files of the best evaluation are in {folder}"] if folder else []
        return [f"{best}, {counts}", *location, result.message]

    @property
    def _objective_name(self) -> str:
        """The name of the optimised quantity, such as "sum of squares" or a goal's name."""
        scoring = self.options.scoring
        if scoring.loss.is_robust:
            return f"{scoring.loss.name} loss"
        if "sum_of_squares" in self.result:
            return "sum of squares"
        return next(iter(scoring.goals), "value")

    def _tables(self, max_front_rows: int) -> list[Listing]:
        """Return the tables that apply to this result, in the order in which they are shown."""
        tables: list[Listing | None] = []
        if not self._is_multi_objective and self.result.x is not None:
            tables = [self._parameter_table(), self._named_result_table(), self._minima_table()]
        elif self._is_multi_objective and self.result.feasible:
            tables = [self._front_table(max_front_rows)]
        return [table for table in (*tables, self._failure_table()) if table is not None]

    def _failure_table(self) -> Listing | None:
        """Return the first failed evaluations, each with its cause but without its folder."""
        history = self.result.history
        rows = [
            [f"{number:04d}", cause.partition(" (see ")[0]]  # A cause may end in " (see FOLDER)."
            for number, cause in zip(history["id"], history["failure"], strict=True)
            if cause is not None
        ]
        title = "Failed evaluations" if len(rows) <= _MAX_ROWS else "The first failed evaluations"
        return Listing(title, ["id", "cause"], rows[:_MAX_ROWS]) if rows else None

    def _parameter_table(self) -> Listing:
        """Return the best parameters, with their standard errors and sensitivities for a fit."""
        result = self.result
        columns: dict[str, list[Any]] = {
            "parameter": self._parameter_names,
            "value": list(map(_format_precisely, _as_list(result.x))),
            "range": list(map(_format_range, self.options.space.parameters)),
        }
        estimates = {"stderr": "standard error", "sensitivity": "sensitivity"}
        for key, name in estimates.items():
            if result.get(key) is not None:
                columns[name] = list(map(_estimate_cell, _as_list(result[key])))
        title = "Best parameters" if result.feasible else "Least infeasible parameters"
        if "sensitivity" in columns:
            title += " (sensitivity: the RMS change of the residuals if the value changes by 1%)"
        return Listing(title, list(columns), list(zip(*columns.values(), strict=True)))

    def _named_result_table(self) -> Listing | None:
        """Tabulate the program's named outputs at the best point, with any limits on them."""
        limits = self.options.scoring.limits
        header = ["result", "value", "low", "high"] if limits else ["result", "value"]
        rows = []
        for name, value in (self.result.info or {}).items():
            if not isinstance(value, list | dict):
                low_and_high = limits.get(name, (None, None)) if limits else ()
                rows.append([name, _format_precisely(value), *low_and_high])
        return Listing("Results at these parameters", header, rows) if rows else None

    def _minima_table(self) -> Listing | None:
        """Return the value and parameters of each local minimum, if several were found."""
        minima = self.result.minima
        if len(minima) < 2:
            return None
        sign = next(iter(self.options.scoring.goals.values()), 1)  # -1 undoes a maximised goal
        rows = []
        for minimum in minima[:_MAX_ROWS]:
            value = sign * minimum.get("sum_of_squares", minimum.fun)
            rows.append(list(map(_format_precisely, [value, *_as_list(minimum.x)])))
        title = "Local optima" if len(minima) <= _MAX_ROWS else "The best local optima"
        if not self.result.converged:
            title += " (the first row is the best point, which is not a confirmed optimum)"
        return Listing(title, [self._objective_name, *self._parameter_names], rows)

    def _front_table(self, max_rows: int) -> Listing:
        """Return the Pareto front, sorted by its first objective, evenly thinned to `max_rows`."""
        result, signs = self.result, self.options.scoring.goals
        n_points, n_objectives = result.fun.shape
        if not signs:  # A sign is 1 for a minimised objective, and -1 for a maximised one.
            signs = {f"objective {index}": 1 for index in range(n_objectives)}
        values = result.fun * list(signs.values())  # as the program reported them
        n_rows, rows = min(n_points, max_rows), []
        for row in range(n_rows):
            index = row * (n_points - 1) // max(n_rows - 1, 1)
            point = tuple(_as_list(result.x[index]))
            number = self._numbers_by_point.get(point)
            rows.append([f"{abs(number):04d}" if number else "", *values[index], *point])
        title = "Pareto front"
        if n_rows < n_points:
            title += f" ({n_rows} of its {n_points:,} points; --json lists them all)"
        return Listing(title, ["id", *signs, *self._parameter_names], rows)

    def settings(self) -> dict[str, object]:
        """Return the seed and the options for the report, except any that are unset or zero."""
        options = {name: getattr(self.options, name) for name in _REPORTED_OPTIONS}
        return {"seed": self.result.seed} | {key: value for key, value in options.items() if value}

    def write_report(self, path: Path, subject: str, settings: dict[str, object]) -> None:
        """Write the summary, the figures and `settings` as one HTML page."""
        from speciate.cli.report import write_report

        write_report(
            path,
            title=f"Optimisation of {subject}",
            findings=self._sentences(),
            listings=self._tables(_MAX_FRONT_ROWS_IN_REPORT),
            figures=dict(self._figures()),
            settings=settings,
        )

    def _figures(self) -> Iterator[tuple[str, "Figure"]]:
        """Yield each figure that applies to this result, with its caption."""
        from speciate.plot import calibration, optimization

        result, options = self.result, self.options
        if self._is_multi_objective and result.feasible:
            figure = calibration.front(result, options.scoring.goals or None)
            yield "The Pareto front: no goal can be improved without worsening another.", figure
        if result.get("series"):
            yield "Measured and predicted values.", calibration.fit_curves(result)
        if "cost" in result and result.x is not None:  # Only a fit has a cost.
            figure = calibration.residuals(result)
            yield "The residuals. A pattern in them shows an effect that the model lacks.", figure
        standard_errors = [] if result.get("stderr") is None else _as_list(result.stderr)
        if sum(0 < error < math.inf for error in standard_errors) > 1:
            figure = calibration.correlations(result)
            yield "The correlations between the fitted parameters.", figure
        if result.nfev > result.nfail:
            if not self._is_multi_objective:
                figure = optimization.optimization_history(result)
                yield "The result of each evaluation, and the best result so far.", figure
            figure = optimization.parameter_traces(result, options.space.bounds)
            yield "The parameter values of each evaluation.", figure
        if result.history["saved"].any():  # Some candidates were skipped without an evaluation.
            caption = (
                "Top: the half-width Z, in standard deviations, of the intervals that decide which "
                "candidate points are skipped. Bottom: how many were evaluated and skipped."
            )
            yield caption, optimization.z_profile(result)


def _as_list(values: Any) -> list[Any]:
    """Return one value per parameter, from a dict by name or from an array."""
    return list(values.values()) if isinstance(values, dict) else values.tolist()


def _format_precisely(value: object) -> str:
    """Return a value as text, with enough digits to be typed into the user's program."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _format_range(parameter: Any) -> str:
    if hasattr(parameter, "choices"):
        return readable(list(map(str, parameter.choices)))
    if parameter.low == parameter.high:
        return "fixed"
    return f"{readable(parameter.low)} to {readable(parameter.high)}"


def _estimate_cell(value: float) -> float | str | None:
    """Return a standard error's or sensitivity's cell: empty for NaN, and words for infinity."""
    if math.isnan(value):
        return None
    return value if math.isfinite(value) else "not determined"
