"""Reading the input as blocks of rows, from memory, a memory-mapped file or Dask."""
