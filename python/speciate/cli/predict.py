"""`speciate predict`: assign new rows to the clusters of a saved model."""

from pathlib import Path
from typing import Unpack

import click

from speciate._messages import counted
from speciate.cli import options
from speciate.cli.output import note, print_json, print_summary
from speciate.cli.outputs import check_outputs, is_clustered_table
from speciate.report.listing import Listing

_MAX_CLUSTERS_LISTED = 60


@click.command(cls=options.Command)
@click.argument("model_path", metavar="MODEL.json", type=options.PATH)
@click.argument("file", type=options.TABLE)
@options.output_option(
    "-o",
    "--output",
    type=options.PATH,
    help="Write the table as .csv, .tsv, .xlsx or .parquet, with the added columns 'cluster' and "
    "'far' (whether the row is unusually far from every centre, or contains an outlier).",
)
@options.json_option
@options.reading_options
def command(
    model_path: Path,
    file: Path,
    output: Path | None,
    as_json: bool,
    **reading: Unpack[options.ReadingOptions],
) -> None:
    """Assign each row of FILE to the nearest cluster of a saved model.

    MODEL.json is written by 'speciate cluster --save'. Columns are matched by name. A row is
    flagged as 'far' if it is unusually far from every centre, or contains an outlier. Size limits
    from the fit are not applied.
    """
    import numpy as np

    from speciate.io import check_table_output, write_with_columns
    from speciate.io.arrays import from_numpy
    from speciate.tables import model_file
    from speciate.tables.notes import data_notes, format_rows

    check_outputs([model_path, file], [(output, is_clustered_table)])
    if output:
        check_table_output(output)
    model = model_file.load(model_path)
    table = options.open_table(file, **reading)
    encoded, labels, _, is_far = model.predict(table)
    sizes = np.bincount(labels[labels >= 0], minlength=len(model.clusters)).tolist()
    far_rows = np.flatnonzero(is_far)
    notes = data_notes(table, model.features, encoded)
    if output:
        is_blank = labels < 0  # An unclustered row gets empty cells.
        added = {"cluster": from_numpy(labels, is_blank), "far": from_numpy(is_far, is_blank)}
        cluster_name, far_name = write_with_columns(output, table, added)
        note(f"Wrote {output}, with the added columns {cluster_name!r} and {far_name!r}.")
    if as_json:
        result = {"n_rows": table.n_rows, "n_clusters": len(sizes), "columns": model.columns}
        result |= {"sizes": sizes, "n_unclustered": table.n_rows - sum(sizes)}
        print_json(result | {"far_rows": np.asarray(table.row_numbers)[far_rows], "notes": notes})
        return
    clusters = counted(len(sizes), "cluster")
    lines = [f"Assigned {counted(sum(sizes), 'row')} to the {clusters} of {model_path}."]
    if far_rows.size:
        rows = format_rows(table, far_rows)
        lines.append(
            "These rows were assigned to a cluster but may not belong to any, because they are "
            f"unusually far from every centre or contain an outlier: {rows}."
        )
    fitted_sizes = [cluster.rows for cluster in model.clusters]
    print_summary(lines + notes, [_sizes_listing(sizes, fitted_sizes)])


def _sizes_listing(sizes: list[int], fitted_sizes: list[int]) -> Listing:
    """Return a table of each cluster's percentage of the new rows and of the fitted rows."""
    total, fitted_total = max(sum(sizes), 1), max(sum(fitted_sizes), 1)
    rows = [
        [str(index), size, f"{size / total:.0%}", f"{fitted_sizes[index] / fitted_total:.0%}"]
        for index, size in enumerate(sizes[:_MAX_CLUSTERS_LISTED])
    ]
    title = "Cluster sizes"
    if len(rows) < len(sizes):
        title += f" (the first {len(rows)} clusters; use --json to see all)"
    return Listing(title, ["cluster", "rows", "% of new rows", "% of fitted rows"], rows)
