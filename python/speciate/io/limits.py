"""The largest files that are read. Each limit is checked before the data are loaded."""

MAX_FILE_BYTES = 4 * 2**30
MAX_WORKBOOK_BYTES = 2**30  # unpacked
MAX_COLUMNS = 20_000
MAX_CELLS = 500_000_000
MAX_SHEET_CELLS = 30_000_000


def check_bytes(size: int, limit: int, what: str) -> None:
    """Refuse `what` if it is larger than `limit`."""
    if size > limit:
        raise ValueError(f"{what} is {size / 2**30:,.1f} GiB; the limit is {limit >> 30} GiB")


def check_shape(n_rows: int, n_columns: int, max_cells: int = MAX_CELLS) -> None:
    """Refuse a table with too many columns or cells."""
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"the table has {n_columns:,} columns; the limit is {MAX_COLUMNS:,} "
            "(each item or sample must be a row)"
        )
    if n_rows * n_columns > max_cells:
        raise ValueError(
            f"the table has {n_rows:,} rows of {n_columns:,} cells; "
            f"the limit is {max_cells:,} cells"
        )
