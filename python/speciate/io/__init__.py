"""Read tables from files, detecting their layout, and write tables atomically."""

from speciate.io.read.reader import read_table
from speciate.io.table import Table
from speciate.io.write.writer import check_table_output, write_table, write_with_columns

__all__ = ["Table", "check_table_output", "read_table", "write_table", "write_with_columns"]
