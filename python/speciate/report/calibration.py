"""The tables of a fit: its estimates with their uncertainty, and how well it matches the data."""

import math
from typing import Any

import numpy as np

from speciate.optimization.space import Space
from speciate.report.listing import Listing, readable

_STATISTICS = {
    "n": "values",
    "dof": "degrees of freedom",
    "rmse": "root mean square error",
    "r2": "R²",
    "chi2": "chi²",
    "p_value": "p value of chi²",
    "aic": "AIC",
}


def format_to_error(value: float, error: float) -> str:
    """Format `value` to the second significant digit of `error`, and with at least two digits."""
    if not (0 < error < math.inf and math.isfinite(value)):
        return f"{value:.3g}" if error else f"{value:.10g}"
    last_place = math.floor(math.log10(min(error, abs(value) or error))) - 1
    rounded = round(value, -last_place)
    first_place = math.floor(math.log10(abs(rounded))) if rounded else last_place
    if -4 <= first_place < 6:
        return f"{rounded:z.{max(-last_place, 0)}f}"
    return f"{rounded:.{min(first_place - last_place, 16)}e}"


def estimate_table(fit: Any, space: Space) -> Listing | None:
    """Return the estimates with their intervals or standard errors, if the fit has either."""
    values = list(fit.x.values() if space.names else fit.x)
    errors = list(fit.stderr.values() if space.names else fit.stderr)
    if fit.get("posterior") is not None:
        return _interval_table(fit.posterior, values, errors, space)
    if np.isnan(errors).all():
        return None
    rows = []
    for index, (value, error) in enumerate(zip(values, errors, strict=True)):
        cells = [str(value), ""]
        if math.isinf(error):
            cells = [format_to_error(value, error), "not determined"]
        elif not math.isnan(error):
            cells = [format_to_error(value, error), format_to_error(error, error)]
        rows.append([space.label(index), *cells, format_range(space.parameters[index])])
    return Listing("Estimates", ["parameter", "estimate", "standard error", "range"], rows)


def _interval_table(
    posterior: Any, values: list[Any], errors: list[float], space: Space
) -> Listing:
    quantiles, profile = posterior.intervals(), posterior.intervals(method="profile")
    rows = []
    for index, (name, value) in enumerate(zip(quantiles.index, values, strict=True)):
        low, median, high = quantiles.iloc[index]
        profile_low, _, profile_high = profile.iloc[index]
        cells = [str(value), "", "", ""]
        if not math.isnan(median) and posterior.samples.iloc[:, index].nunique() > 1:
            # An integer keeps all its digits.
            error = (high - low) / 2 if isinstance(value, float) else 0.0
            open_sides = posterior.open_ends.get(name, ())
            cells = [
                format_to_error(value, error),
                format_to_error(median, error),
                _format_interval(low, high, error, open_sides),
                _format_interval(profile_low, profile_high, error, open_sides),
            ]
        if math.isinf(errors[index]):
            cells[0] += " (not determined)"
        rows.append([space.label(index), *cells, format_range(space.parameters[index])])
    header = ["parameter", "best fit", "median", "posterior interval", "profile interval", "range"]
    title = "Estimates with 95% intervals"
    if not posterior.converged:
        title += " (not converged: these may be wrong)"
    return Listing(title, header, rows)


def _format_interval(low: float, high: float, error: float, open_sides: tuple[str, ...]) -> str:
    if len(open_sides) == 2:
        return "from bound to bound"
    ends = {"lower": low, "upper": high}
    return " to ".join(
        "the bound" if side in open_sides else format_to_error(end, error)
        for side, end in ends.items()
    )


def format_range(parameter: Any) -> str:
    """Return a parameter's bounds or choices as text."""
    if hasattr(parameter, "choices"):
        return readable(list(map(str, parameter.choices)))
    if parameter.low == parameter.high:
        return "fixed"
    scale = " (log)" if getattr(parameter, "log", False) else ""
    return f"{readable(parameter.low)} to {readable(parameter.high)}{scale}"


def statistics_table(fit: Any) -> Listing | None:
    """Return the statistics of the fitted values, beside those of any held-out values."""
    columns = {"fitted": fit.get("statistics"), "held out": fit.get("holdout_statistics")}
    columns = {name: statistics for name, statistics in columns.items() if statistics}
    rows = []
    for key, label in _STATISTICS.items():
        cells = [_statistic_cell(column.get(key, math.nan)) for column in columns.values()]
        if any(cells):
            rows.append([label, *cells])
    return Listing("How well it fits", ["statistic", *columns], rows) if rows else None


def _statistic_cell(value: float) -> str:
    if math.isnan(value):
        return ""
    return readable(value if isinstance(value, int) or abs(value) >= 1e4 else f"{value:.4g}")


def series_table(fit: Any) -> Listing | None:
    """Return each measured series' size, errors, sigma and noise. Empty columns are left out."""
    rows = []
    for name, series in (fit.get("series") or {}).items():
        errors, is_known = series["predicted"] - series["measured"], ~np.isnan(series["measured"])
        is_held_out = series.get("holdout", np.zeros_like(is_known))
        row: dict[str, object] = {"series": name or "measured"}
        for label, chosen in ("fitted", is_known & ~is_held_out), ("held out", is_held_out):
            if chosen.any():
                row[label] = int(chosen.sum())
                row[f"RMS error, {label}"] = f"{math.sqrt(np.mean(errors[chosen] ** 2)):.3g}"
        sigma = series["sigma"][is_known]
        if (sigma != 1).any():
            ends = dict.fromkeys(f"{end:.4g}" for end in (sigma.min(), sigma.max()))
            row["sigma"] = " to ".join(ends)
        posterior = fit.get("posterior")
        if posterior and name in posterior.noise.index and "chi2" not in fit.statistics:
            row["noise, in sigmas"] = f"{posterior.noise.loc[name, 'level']:.2g}"
        rows.append(row)
    header = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[row.get(key, "") for key in header] for row in rows]
    return Listing("The measured series", header, cells) if rows else None
