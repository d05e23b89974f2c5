"""Size limits for input files. They are checked as early as each format allows."""

MAX_FILE_BYTES = 4 * 2**30
MAX_WORKBOOK_BYTES = 2**30  # after decompression
MAX_COLUMNS = 20_000
MAX_CELLS = 500_000_000
MAX_SHEET_CELLS = 30_000_000
TRANSPOSE_ADVICE = "If each column is one observation, transpose the table so that each row is one."


def check_bytes(size: int, limit: int, file_label: str) -> None:
    """Raise a ValueError if `size` exceeds `limit`, both in bytes. `file_label` names the file."""
    if size > limit:
        raise ValueError(
            f"Cannot read {file_label}: its size is {size / 2**30:,.1f} GiB, "
            f"but the limit is {limit // 2**30} GiB. Use a smaller input."
        )


def check_shape(n_rows: int, n_columns: int, max_cells: int = MAX_CELLS) -> None:
    """Raise a ValueError if a table has too many columns or cells."""
    if n_columns > MAX_COLUMNS:
        problem = f"The table has {n_columns:,} columns, but the limit is {MAX_COLUMNS:,}."
        raise ValueError(f"{problem} {TRANSPOSE_ADVICE}")
    if n_rows * n_columns > max_cells:
        raise ValueError(
            f"The table has {n_rows:,} rows and {n_columns:,} columns, "
            f"but the limit is {max_cells:,} cells in all. Use fewer rows or columns."
        )
