"""A data frame or an array in memory as a table, so that it is understood as a file would be."""

import sys
from typing import Any

import numpy as np
import pyarrow as pa

from speciate.io.arrays import from_strings
from speciate.io.limits import check_shape
from speciate.io.names import distinct_names
from speciate.io.read.binary import arrow_grid
from speciate.io.read.decimals import decimal_marks
from speciate.io.table import Table


def table_of(frame: Any) -> Table:
    """Return a pandas, polars or Arrow frame, or an array, as a table whose rows count from 0."""
    if hasattr(frame, "tocsr") or hasattr(frame, "dask"):
        raise ValueError("a table must be in memory; GeneticKMeans takes sparse and Dask data")
    frame = frame.to_frame() if hasattr(frame, "to_frame") else frame
    pandas = sys.modules.get("pandas")
    is_pandas = pandas is not None and isinstance(frame, pandas.DataFrame)
    if hasattr(frame, "collect_schema") and hasattr(frame, "collect"):  # a lazy polars frame
        frame = frame.collect()
    if is_pandas:
        names, cells = list(map(str, frame.columns)), [column for _, column in frame.items()]
    elif isinstance(frame, dict):
        names, cells = list(map(str, frame)), list(frame.values())
    elif hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "columns"):
        arrow = pa.table(frame)
        names, cells = arrow.column_names, arrow.columns
    else:
        array = np.asanyarray(frame, object if isinstance(frame, list) else None)
        if array.ndim != 2:
            raise ValueError(f"Reshape your data into rows and columns: its shape is {array.shape}")
        if array.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        names, cells = [""] * array.shape[1], list(array.T)
    if not cells or not len(cells[0]):
        raise ValueError(
            f"the table is empty: it has {len(cells)} feature(s) (shape={np.shape(frame)}) while a "
            "minimum of 1 is required, and as many rows"
        )
    check_shape(len(cells[0]), len(cells))
    grid = arrow_grid(pa.table(list(map(_column, cells)), names=names))
    return Table(
        source="the table",
        names=distinct_names(names),
        written_names=names,
        written_units=[""] * len(names),
        columns=grid.columns,
        decimals=decimal_marks(grid.columns, None),
        row_numbers=range(len(cells[0])),
        categorical=frozenset(grid.categorical),
    )


def _column(cells: Any) -> Any:
    """Return cells as Arrow's, and as text if they are of several types."""
    if isinstance(cells, pa.ChunkedArray):
        return cells
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        return from_strings(["" if cell is None else str(cell) for cell in cells])
