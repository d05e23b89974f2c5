"""The summary and the HTML report of an optimisation's result."""

import math
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from speciate._messages import counted
from speciate.report.calibration import estimate_table, format_range, series_table, statistics_table
from speciate.report.files import is_report
from speciate.report.listing import Listing, readable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_ROWS = 10  # in the tables of failures and of local minima
_MAX_FRONT_ROWS = 500
_MAX_COLUMNS = 7  # A wider table is split in a report, so that it fits a page.
_SERIES_PER_FIGURE = 12
_MAX_SERIES = 60
_SENTENCE_END = re.compile(r"(?<=\S\.) (?=\S)")


class OptimizationSummary:
    """Presents an optimisation's result as sentences and tables, or as an HTML report."""

    def __init__(self, result: Any) -> None:
        self.result, self._provenance = result, result.provenance
        self._space, self._scoring = self._provenance.space, self._provenance.scoring
        self._is_multi_objective = "front" in result.history
        self._parameter_names = list(map(self._space.label, range(len(self._space.parameters))))

    def best_folder(self) -> Path | None:
        """Return the folder in which the program ran at the best point, if there is one."""
        from speciate.optimization.external.program import evaluation_folder, runs_folder_for

        runs = runs_folder_for(Path(str(self._provenance.settings.get("journal", ""))))
        if self._is_multi_objective or not isinstance(self.result.x, dict) or not runs.is_dir():
            return None
        number = self._numbers_by_point.get(tuple(_as_list(self.result.x)))
        return None if number is None else evaluation_folder(runs, number)

    @property
    def _ids(self) -> Any:
        """Each evaluation's id. An `Optimizer` has none in its history, so they are counted."""
        history = self.result.history
        return history.get("id", np.arange(1, len(history["value"]) + 1))

    @cached_property
    def _numbers_by_point(self) -> dict[tuple[Any, ...], int]:
        """The id of each point's first success, or -id if only its check has the current result."""
        history = self.result.history
        ids = self._ids.copy()
        if "outdated" in history:
            ids[history["outdated"]] *= -1
        numbers: dict[tuple[Any, ...], int] = {}
        for number, x, failure in zip(ids.tolist(), history["x"], history["failure"], strict=True):
            point = tuple(_as_list(x))
            if failure is None and numbers.get(point, 0) <= 0:
                numbers[point] = number
        return numbers

    def sentences(self) -> list[str]:
        """Return the opening lines: the best result, the number of evaluations and the message."""
        result, goals = self.result, self._scoring.goals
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
        folder = self.best_folder()
        location = [f"The files of the best evaluation are in {folder}"] if folder else []
        return [f"{best}, {counts}", *location, result.message]

    @property
    def _objective_name(self) -> str:
        """The name of the optimised quantity, such as "sum of squares" or a goal's name."""
        scoring = self._scoring
        if scoring.loss.is_robust:
            return f"{scoring.loss.name} loss"
        if "sum_of_squares" in self.result:
            return "sum of squares"
        return next(iter(scoring.goals), "value")

    def printed_tables(self, max_front_rows: int) -> list[Listing]:
        """Return the tables for a terminal, where the best point keeps all its digits."""
        has_several = len(self.result.minima) > 1
        tables = self._tables(max_front_rows, self._minima_table() if has_several else None)
        if self._has_point:
            has_intervals = self.result.get("posterior") is not None
            tables[:0] = [
                self._parameter_table(),
                self._estimate_table() if has_intervals else None,
            ]
        return [table for table in tables if table is not None]

    def _report_tables(self) -> Iterator[Listing]:
        """Yield the tables for a report, where an estimate has only its meaningful digits."""
        minima = self._minima_table().transposed() if self.result.minima else None
        tables = self._tables(_MAX_FRONT_ROWS, minima)
        if self._has_point:
            tables.insert(0, self._estimate_table() or self._parameter_table())
        for table in filter(None, tables):
            yield from table.split(_MAX_COLUMNS)

    @property
    def _has_point(self) -> bool:
        return not self._is_multi_objective and self.result.x is not None

    def _tables(self, max_front_rows: int, minima: Listing | None) -> list[Listing | None]:
        """Return the tables that follow the parameters, with None for those that do not apply."""
        tables: list[Listing | None] = []
        if self._has_point:
            tables = [statistics_table(self.result), series_table(self.result)]
            tables += [self._named_result_table(), self._constraint_table(), minima]
        elif self._is_multi_objective and self.result.feasible:
            tables = [self._front_table(max_front_rows)]
        return [*tables, self._failure_table()]

    def _estimate_table(self) -> Listing | None:
        has_errors = self.result.get("stderr") is not None
        return estimate_table(self.result, self._space) if has_errors else None

    def _constraint_table(self) -> Listing | None:
        """Return the margin of each constraint at the best point."""
        margins = self.result.constraints
        if not isinstance(margins, dict):
            margins = {f"constraint {index}": margin for index, margin in enumerate(margins)}
        rows = [[name, margin] for name, margin in margins.items()]
        for index, margin in enumerate(self._provenance.margins):
            rows.append([f"constraint {index} on the parameters", margin])
        title = "Constraints (a margin of 0 or more is feasible)"
        return Listing(title, ["constraint", "margin"], rows) if rows else None

    def _failure_table(self) -> Listing | None:
        """Return the first failed evaluations, each with its cause but without its folder."""
        history = self.result.history
        rows = [
            [f"{number:04d}", cause.partition(" (see ")[0]]  # A cause may end in " (see FOLDER)."
            for number, cause in zip(self._ids, history["failure"], strict=True)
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
            "range": list(map(format_range, self._space.parameters)),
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
        limits = self._scoring.limits
        header = ["result", "value", "low", "high"] if limits else ["result", "value"]
        rows = []
        for name, value in (self.result.info or {}).items():
            if not isinstance(value, list | dict):
                low_and_high = limits.get(name, (None, None)) if limits else ()
                rows.append([name, _format_precisely(value), *low_and_high])
        return Listing("Results at these parameters", header, rows) if rows else None

    def _minima_table(self) -> Listing:
        """Return the value and parameters of each local minimum, and how often it was reached."""
        minima = self.result.minima
        # The estimates' own table says which of a fit's digits are meaningful.
        format_cell = readable if "cost" in self.result else _format_precisely
        sign = next(iter(self._scoring.goals.values()), 1)  # -1 undoes a maximised goal
        rows = []
        for minimum in minima[:_MAX_ROWS]:
            value = sign * minimum.get("sum_of_squares", minimum.fun)
            cells = [_format_precisely(value), *map(format_cell, _as_list(minimum.x))]
            rows.append([*cells, minimum.n_descents])
        title = "Local optima" if len(minima) <= _MAX_ROWS else "The best local optima"
        if not self.result.converged:
            title += " (the first is the best point, which is not a confirmed optimum)"
        return Listing(title, [self._objective_name, *self._parameter_names, "searches"], rows)

    def _front_table(self, max_rows: int) -> Listing:
        """Return the Pareto front, sorted by its first objective, evenly thinned to `max_rows`."""
        result, signs = self.result, self._scoring.goals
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

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write the summary, the figures and the settings as one HTML page."""
        from speciate.report.page import write_page  # It loads matplotlib.

        path, settings = Path(path).expanduser(), self._provenance.settings
        if path.is_file() and path.stat().st_size and not is_report(path):
            raise ValueError(
                f"Cannot write {path}: the file exists and is not a report, so it is not "
                "overwritten. Choose another name, or remove the file."
            )
        title = "Calibration" if self._scoring.measured else "Optimisation"
        subject = settings.get("problem") or settings.get("function") or settings.get("journal")
        if subject and "<lambda>" not in str(subject):
            title += f" of {Path(str(subject)).name}"
        write_page(
            path,
            title=title,
            findings=[part for line in self.sentences() for part in _SENTENCE_END.split(line)],
            listings=list(self._report_tables()),
            figures=dict(self._figures()),
            settings=settings,
        )

    def _figures(self) -> Iterator[tuple[str, "Figure"]]:
        """Yield each figure that applies to this result, with its caption."""
        from speciate.plot import calibration, optimization

        result = self.result
        if self._is_multi_objective and result.feasible:
            figure = calibration.front(result, self._scoring.goals or None)
            yield "The Pareto front: no goal can be improved without worsening another.", figure
        if "cost" in result and result.x is not None:  # Only a fit has a cost.
            yield from self._fit_figures()
        if result.nfev > result.nfail:
            if not self._is_multi_objective:
                figure = optimization.optimization_history(result)
                yield "The result of each evaluation, and the best result so far.", figure
            figure = optimization.parameter_traces(result, self._space.bounds)
            yield "The parameter values of each evaluation.", figure
        if result.history["saved"].any():  # Some candidates were skipped without an evaluation.
            caption = (
                "Top: the half-width Z, in standard deviations, of the intervals that decide which "
                "candidate points are skipped. Bottom: how many were evaluated and skipped."
            )
            yield caption, optimization.z_profile(result)

    def _fit_figures(self) -> Iterator[tuple[str, "Figure"]]:
        from speciate.plot import calibration

        result = self.result
        series = list((result.get("series") or {}).items())
        for start in range(0, min(len(series), _MAX_SERIES), _SERIES_PER_FIGURE):
            part = dict(series[start : start + _SERIES_PER_FIGURE])
            caption = "Measured and predicted values"
            if len(part) < len(series):
                caption += f": series {start + 1} to {start + len(part)} of {len(series):,}"
            yield f"{caption}.", calibration.fit_curves(dict(result, series=part))
        figure = calibration.residuals(result)
        yield "The residuals. A pattern in them shows an effect that the model lacks.", figure
        standard_errors = [] if result.get("stderr") is None else _as_list(result.stderr)
        if result.get("posterior") is not None:
            caption = (
                "The posterior of each parameter, with its 95% interval, and of each pair. "
                "Orange marks the best fit."
            )
            yield caption, calibration.corner(result)
        elif sum(0 < error < math.inf for error in standard_errors) > 1:
            figure = calibration.correlations(result)
            yield "The correlations between the fitted parameters.", figure


def _as_list(values: Any) -> list[Any]:
    """Return one value per parameter, from a dict by name or from an array."""
    return list(values.values()) if isinstance(values, dict) else values.tolist()


def _format_precisely(value: object) -> str:
    """Return a value as text, with enough digits to be typed into the user's program."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _estimate_cell(value: float) -> float | str | None:
    """Return a standard error's or sensitivity's cell: empty for NaN, and words for infinity."""
    if math.isnan(value):
        return None
    return value if math.isfinite(value) else "not determined"
