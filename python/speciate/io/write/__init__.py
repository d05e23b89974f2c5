"""Writers that save a table to a file. The entry points are in `writer`."""
