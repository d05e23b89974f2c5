"""Convert a data frame or an array to a `Table`, so that it is treated like a file."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from speciate.io.arrays import cell_text, from_strings
from speciate.io.limits import check_shape
from speciate.io.names import unique_names
from speciate.io.read.binary import table_from_arrow
from speciate.io.read.dialect import detect_decimal_marks
from speciate.io.table import Table


def table_from_frame(frame: Any) -> Table:
    """Convert a pandas, polars or Arrow frame, a dict of columns or a 2-D array to a `Table`."""
    # scikit-learn's estimator checks require the wording of the errors about shapes and types.
    if hasattr(frame, "tocsr") or hasattr(frame, "dask"):
        raise ValueError(
            "A table must be dense and in memory. Use GeneticKMeans for sparse or Dask data."
        )
    if hasattr(frame, "to_frame"):  # a series
        frame = frame.to_frame()
    if hasattr(frame, "collect_schema") and hasattr(frame, "collect"):  # a lazy polars frame
        frame = frame.collect()
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(frame, pandas.DataFrame):
        names, columns = list(map(str, frame.columns)), [column for _, column in frame.items()]
    elif isinstance(frame, dict):
        names, columns = list(map(str, frame)), list(frame.values())
        if not all(hasattr(column, "__len__") for column in columns):
            raise ValueError("A table given as a dict needs a list per column, but got a scalar.")
    elif hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "columns"):
        arrow_table = pa.table(frame)
        names, columns = arrow_table.column_names, arrow_table.columns
    else:
        array = np.asanyarray(frame, object if isinstance(frame, list) else None)
        if array.ndim != 2:
            raise ValueError(f"Reshape your data into a 2-D table. Its shape is {array.shape}.")
        if array.dtype.kind == "c":
            raise ValueError("Complex data not supported.")
        names, columns = [""] * array.shape[1], list(array.T)
    if not columns or not len(columns[0]):
        raise ValueError(
            f"The table is empty. It has 0 {'row(s)' if columns else 'feature(s)'} "
            f"(shape={np.shape(frame)}) while a minimum of 1 is required."
        )
    check_shape(len(columns[0]), len(columns))
    raw = table_from_arrow(pa.table(list(map(_to_arrow_column, columns)), names=names))
    return Table(
        source="The table",
        names=unique_names(names),
        written_names=names,
        written_units=[""] * len(names),
        columns=raw.columns,
        decimals=detect_decimal_marks(raw.columns, delimiter=None),
        row_numbers=range(len(columns[0])),
        categorical=frozenset(raw.categorical),
    )


def _to_arrow_column(cells: Iterable[object]) -> pa.Array | pa.ChunkedArray:
    """Convert cells to an Arrow array. Cells of mixed types are all converted to text."""
    if isinstance(cells, pa.ChunkedArray):
        return cells
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        return from_strings(list(map(cell_text, cells)))
