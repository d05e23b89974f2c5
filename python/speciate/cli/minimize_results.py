"""What `speciate minimize` and `speciate status` say of a run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speciate.cli.output import Listing, print_json, print_summary, readable

if TYPE_CHECKING:
    from speciate.optimization.options import Options

_MOST_LISTED, _MOST_ON_FRONT = 10, 30
_SETTINGS = (
    "method", "max_evals", "journal", "workers", "timeout", "max_time", "tol", "rtol", "confidence",
    "noisy", "z", "max_generations", "population_size", "keep", "keep_share", "as_printed", "tag",
)  # fmt: skip


@dataclass
class RunResults:
    """A result, and the options of its run."""

    result: Any
    options: "Options"

    @property
    def _is_front(self) -> bool:
        return "front" in self.result.history

    def print(self, as_json: bool) -> None:
        """Print the result on standard output."""
        if not as_json:
            return print_summary(self._findings(), self._listings(_MOST_ON_FRONT))
        fields = {key: value for key, value in self.result.items() if key != "history"}
        print_json(fields | {"journal": self.options.journal, "best_folder": self._best_folder()})

    def _best_folder(self) -> Path | None:
        from speciate.optimization.external.program import folder_of, runs_of

        history, runs = self.result.history, runs_of(Path(self.options.journal or ""))
        if self._is_front or not isinstance(self.result.x, dict) or not runs.is_dir():
            return None
        found = zip(history["id"], history["x"], history["failure"], strict=True)
        return next(
            folder_of(runs, n) for n, x, failure in found if x == self.result.x and failure is None
        )

    def _findings(self) -> list[str]:
        result, scoring = self.result, self.options.scoring
        counts = f"{result.nfev:,} runs, of which {result.nfail:,} failed."
        if not result.feasible:
            lacking = "allowed point" if result.nfev > result.nfail else "result"
            return [result.message, f"There is no {lacking} yet after {counts}"]
        if self._is_front:
            return [
                f"Found {len(result.fun):,} best trade-offs between the goals, in {counts}",
                result.message,
            ]
        if "sum_of_squares" in result:
            best = f"The least {self._value_name} is {result.sum_of_squares:.8g}"
        elif scoring.goals:
            ((name, sign),) = scoring.goals.items()
            best = f"The {'least' if sign > 0 else 'greatest'} {name} is {sign * result.fun:.8g}"
        else:
            best = f"The best value is {result.fun:.8g}"
        if (error := result.get("fun_error")) is not None and not math.isnan(error):
            best += f" (estimated, with a standard error of {error:.2g})"
        files = [f"Its files are in {folder}"] if (folder := self._best_folder()) else []
        return [f"{best}, after {counts}", *files, result.message]

    @property
    def _value_name(self) -> str:
        scoring = self.options.scoring
        if scoring.loss.is_robust:
            return f"{scoring.loss.name} loss"
        return (
            "sum of squares"
            if "sum_of_squares" in self.result
            else next(iter(scoring.goals), "value")
        )

    def _listings(self, most_on_front: int) -> list[Listing]:
        result = self.result
        if self._is_front:
            listings = [self._front(most_on_front)] if result.feasible else []
        else:
            listings = (
                [] if result.x is None else [self._parameters(), *self._notes(), *self._minima()]
            )
        runs = zip(result.history["id"], result.history["failure"], strict=True)
        if failed := [(number, cause) for number, cause in runs if cause is not None]:
            shown = [
                [f"{n:04d}", cause.partition(" (see ")[0]] for n, cause in failed[:_MOST_LISTED]
            ]
            title = "Failed runs" if len(failed) <= _MOST_LISTED else "The first failed runs"
            listings.append(Listing(title, ["run", "cause"], shown))
        return listings

    @property
    def _names(self) -> list[str]:
        return list(map(self.options.space.label, range(len(self.options.space.parameters))))

    def _parameters(self) -> Listing:
        result = self.result
        columns = {"parameter": self._names, "value": list(map(_in_full, _each(result.x)))}
        columns["range"] = list(map(_range, self.options.space.parameters))
        for title, key in ("standard error", "stderr"), ("residuals' change for 1%", "sensitivity"):
            if result.get(key) is not None:
                columns[title] = list(map(_error, _each(result[key])))
        title = (
            "Best parameters" if result.feasible else "The parameters that are nearest to allowed"
        )
        return Listing(title, list(columns), list(zip(*columns.values(), strict=True)))

    def _notes(self) -> list[Listing]:
        limits, info = self.options.scoring.limits, self.result.info or {}
        rows = [
            [name, _in_full(value), *limits.get(name, (None, None))]
            for name, value in info.items()
            if not isinstance(value, list | dict)
        ]
        width = 4 if limits else 2
        header = ["result", "value", "low", "high"][:width]
        return [Listing("Its results", header, [row[:width] for row in rows])] if rows else []

    def _minima(self) -> list[Listing]:
        if len(minima := self.result.minima) < 2:
            return []
        sign = next(iter(self.options.scoring.goals.values()), 1)
        rows = [
            list(map(_in_full, [sign * each.get("sum_of_squares", each.fun), *_each(each.x)]))
            for each in minima[:_MOST_LISTED]
        ]
        title = "Distinct minima" if len(minima) <= _MOST_LISTED else "The lowest distinct minima"
        title += (
            "" if self.result.converged else ", after the best point, which is not shown to be one"
        )
        return [Listing(title, [self._value_name, *self._names], rows)]

    def _front(self, most: int) -> Listing:
        history, goals = self.result.history, self.options.scoring.goals
        goals = goals or {f"objective {at}": 1 for at in range(self.result.fun.shape[1])}
        places = sorted(history["front"].nonzero()[0], key=lambda at: history["objectives"][at, 0])
        count = min(len(places), most)
        shown = [places[step * (len(places) - 1) // max(count - 1, 1)] for step in range(count)]
        values = history["objectives"] * list(goals.values())
        rows = [[f"{history['id'][at]:04d}", *values[at], *_each(history["x"][at])] for at in shown]
        title = "The front"
        if count < len(places):
            title += f" ({count} of its {len(places):,} points; --json has all)"
        return Listing(title, ["run", *goals, *self._names], rows)

    def settings(self) -> dict[str, object]:
        """Return the options that were set."""
        given = {name: value for name in _SETTINGS if (value := getattr(self.options, name))}
        return {"seed": self.result.seed} | given

    def write_report(self, path: Path, subject: str, settings: dict[str, object]) -> None:
        """Write the findings, with figures, as one page."""
        from speciate.cli.report import write_report

        write_report(
            path,
            title=f"Optimisation of {subject}",
            findings=self._findings(),
            listings=self._listings(500),
            figures=dict(self._figures()),
            settings=settings,
        )

    def _figures(self) -> Iterator[tuple[str, Any]]:
        from speciate.plot import calibration, optimization

        result, options = self.result, self.options
        if self._is_front and result.feasible:
            figure = calibration.front(result, options.scoring.goals or None)
            yield "The trade-offs: no run betters a point of the front in every goal.", figure
        if result.get("series"):
            yield "Measured and simulated.", calibration.fit_curves(result)
        if "cost" in result and result.x is not None:
            figure = calibration.residuals(result)
            yield "The residuals. A pattern is something that the model misses.", figure
        errors = [] if result.get("stderr") is None else _each(result.stderr)
        if sum(0 < each < math.inf for each in errors) > 1:
            figure = calibration.correlations(result)
            yield "How far the parameters can stand in for each other.", figure
        if result.nfev > result.nfail:
            if not self._is_front:
                figure = optimization.optimization_history(result)
                yield "Each run's result, and the best so far.", figure
            figure = optimization.parameter_traces(result, options.space.bounds)
            yield "The values that each run tried.", figure
        if result.history["saved"].any():
            figure = optimization.z_profile(result)
            yield "The Z-confidence, and the evaluations that it saved.", figure


def _each(values: Any) -> list[Any]:
    """Return one value a parameter, whether or not they have names."""
    return list(values.values()) if isinstance(values, dict) else values.tolist()


def _in_full(value: object) -> str:
    """Return a value with enough digits to be typed into the program."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _range(parameter: Any) -> str:
    if hasattr(parameter, "choices"):
        return readable(list(map(str, parameter.choices)))
    if parameter.low == parameter.high:
        return "fixed"
    return f"{readable(parameter.low)} to {readable(parameter.high)}"


def _error(stderr: float) -> Any:
    if math.isnan(stderr):
        return None
    return stderr if math.isfinite(stderr) else "not determined"
