"""Notes for the user on missing values, outliers and other problems in a table."""

import numpy as np
from numpy.typing import NDArray

from speciate._messages import counted, listed, option, plural
from speciate.io.table import Table
from speciate.tables.encoding import EncodedTable
from speciate.tables.features import MAX_CATEGORIES, Feature, feature_name
from speciate.tables.model import TableModel

_MAX_ROWS_LISTED = 5


def format_rows(table: Table, rows: NDArray[np.intp]) -> str:
    """Format row indices as the table's row numbers: "rows 2, 3, 5, 8, 9 and 12 more"."""
    numbers = ", ".join(str(table.row_numbers[row]) for row in rows[:_MAX_ROWS_LISTED])
    if len(rows) > _MAX_ROWS_LISTED:
        numbers += f" and {len(rows) - _MAX_ROWS_LISTED:,} more"
    return f"{plural(len(rows), 'row')} {numbers}"


def data_notes(table: Table, features: list[Feature], encoded: EncodedTable) -> list[str]:
    """Return notes on missing values and their causes, on unclustered rows, and on outliers."""
    changes = dict(zip(map(feature_name, features), encoded.changes, strict=True))
    notes = []
    n_missing = {name: len(change.missing_rows) for name, change in changes.items()}
    if total := sum(n_missing.values()):
        rows = counted(int(np.count_nonzero(encoded.n_missing_by_row)), "row")
        note = f"Found {counted(total, 'missing value')} in {rows}: {_format_counts(n_missing)}."
        if len(features) > 1:
            note += " A row with missing values is assigned to a cluster by its other values."
        notes.append(note)
    for code in dict.fromkeys(code for change in encoded.changes for code in change.code_counts):
        counts = {name: change.code_counts.get(code, 0) for name, change in changes.items()}
        notes.append(
            f"The value {code:.12g} was treated as missing, because it looks like a missing-value "
            "code and stands apart from the other values. "
            f"Cells with this value: {_format_counts(counts)}."
        )
    for name, change in changes.items():
        if change.unknown_categories:
            unknown = change.unknown_categories.items()
            categories = [f"{category!r} in {counted(n, 'row')}" for category, n in unknown]
            notes.append(
                f"These categories of column {name} were treated as missing values: "
                f"{listed(categories)}. The model uses only categories that were in the data it "
                f"was fitted to, and at most the {MAX_CATEGORIES} most frequent."
            )
        if change.invalid_location_rows.size:
            notes.append(
                f"Locations in {name} that are out of range or (0, 0) were treated as missing: "
                f"{format_rows(table, change.invalid_location_rows)}."
            )
    if encoded.is_empty_row.any():
        rows = format_rows(table, np.flatnonzero(encoded.is_empty_row))
        notes.append(f"These rows have no usable values, so they were given no cluster: {rows}.")
    outliers = [
        f"{name} ({format_rows(table, change.outlier_rows)})"
        for name, change in changes.items()
        if change.outlier_rows.size
    ]
    if outliers:
        notes.append(
            f"Outliers were clipped to the range of the other values: {listed(outliers)}. "
            "Distances, centres and means use the clipped values."
        )
    return notes


def fit_notes(table: Table, model: TableModel, encoded: EncodedTable) -> list[str]:
    """Return notes for the user on missing values, outliers and a column that dominates."""
    notes = data_notes(table, model.features, encoded)
    largest = max(model.separation)  # Each feature's fraction of the between-cluster variance.
    if largest >= 0.8 and len(model.features) > 2:
        name = feature_name(model.features[model.separation.index(largest)])
        note = f"{largest:.0%} of the separation between the clusters comes from {name} alone."
        if model.metric != "cosine":  # The cosine metric does not support column weights.
            note += f" To reduce its influence, use {option('column_weights')}."
        notes.append(note)
    return notes


def _format_counts(counts: dict[str, int]) -> str:
    """Format the non-zero counts as "9 in age, 12 in income"."""
    return listed([f"{count:,} in {name}" for name, count in counts.items() if count])
