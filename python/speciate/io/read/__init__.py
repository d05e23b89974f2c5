"""Readers that turn a file into a `Table`. The entry point is `reader.read_table`."""
