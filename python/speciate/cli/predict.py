"""`speciate predict`: give new rows to the clusters of a saved model."""

from pathlib import Path
from typing import Any

import click

from speciate.cli.options import PATH, TABLE, Command, open_table, reading_options
from speciate.cli.output import Listing, note, print_json, print_summary
from speciate.cli.outputs import check_outputs, is_clustered_table

_MOST_LISTED = 60


@click.command(cls=Command)
@click.argument("model_path", metavar="MODEL.json", type=PATH)
@click.argument("file", type=TABLE)
@click.option(
    "-o",
    "--output",
    type=PATH,
    help="Write the table with columns cluster and far added, as .csv, .tsv, .xlsx or .parquet.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@reading_options
def command(
    model_path: Path, file: Path, output: Path | None, as_json: bool, **reading: Any
) -> None:
    """Give each row of FILE to the nearest cluster of a model that `cluster --save` wrote.

    Columns are matched by name. Rows that are far from every centre are flagged.
    """
    import numpy as np

    from speciate._messages import counted
    from speciate.io import check_table_output, write_with_columns
    from speciate.io.arrays import from_numpy
    from speciate.tables import model_file
    from speciate.tables.notes import notes_on, rows_named

    check_outputs([model_path, file], [(output, is_clustered_table)])
    if output:
        check_table_output(output)
    model, table = model_file.load(model_path), open_table(file, **reading)
    coordinates, labels, _, is_far = model.place(table)
    sizes, far = (
        np.bincount(labels + 1, minlength=len(model.clusters) + 1)[1:],
        np.flatnonzero(is_far),
    )
    notes = notes_on(table, model.features, coordinates)
    if output:
        added = {"cluster": from_numpy(labels, labels < 0), "far": from_numpy(is_far, labels < 0)}
        names = write_with_columns(output, table, added)
        note(f"Wrote {output}, with the columns {names[0]!r} and {names[1]!r} added")
    if as_json:
        result = {"n_rows": table.n_rows, "n_clusters": len(sizes), "columns": model.columns}
        result |= {"sizes": sizes, "n_unclustered": table.n_rows - sizes.sum()}
        return print_json(result | {"far_rows": np.asarray(table.row_numbers)[far], "notes": notes})
    n_placed = counted(int(sizes.sum()), "row")
    findings = [f"{n_placed} given to the {counted(len(sizes), 'cluster')} of {model_path}."]
    if far.size:
        findings.append(f"Far from every centre, or with a far value: {rows_named(table, far)}.")
    fitted = sum(cluster.rows for cluster in model.clusters)
    rows = [
        [str(at), size, f"{size / max(sizes.sum(), 1):.0%}", f"{cluster.rows / max(fitted, 1):.0%}"]
        for at, (size, cluster) in enumerate(
            zip(sizes[:_MOST_LISTED], model.clusters, strict=False)
        )
    ]
    title = "Sizes" + " (the first of them; --json has all)" * (len(sizes) > _MOST_LISTED)
    print_summary(
        findings + notes, [Listing(title, ["cluster", "rows", "share", "when fitted"], rows)]
    )
