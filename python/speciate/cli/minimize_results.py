"""The printed summary and the JSON output of `speciate minimize` and `speciate status`."""

from pathlib import Path
from typing import Any

from speciate.cli.output import note, print_json, print_summary
from speciate.report.optimization import OptimizationSummary

_MAX_FRONT_ROWS = 30


def show_result(result: Any, as_json: bool, report: Path | None) -> None:
    """Write the report, if there is to be one, and print the result on standard output."""
    summary = OptimizationSummary(result)
    if report:
        summary.write_report(report)
        note(f"Wrote the report to {report}.")
    if not as_json:
        print_summary(summary.sentences(), summary.printed_tables(_MAX_FRONT_ROWS))
        return
    fields = {key: value for key, value in result.items() if key != "history"}
    if posterior := fields.get("posterior"):
        fields["posterior"] = {
            "converged": posterior.converged,
            "message": posterior.message,
            "nfev": posterior.nfev,
            "open_ends": posterior.open_ends,
            "intervals": posterior.intervals().to_dict("index"),
            "profile_intervals": posterior.intervals(method="profile").to_dict("index"),
            "noise": posterior.noise.to_dict("index"),
        }
    journal = result.provenance.settings.get("journal")
    print_json(fields | {"journal": journal, "best_folder": summary.best_folder()})
