import numpy as np
import pytest

from speciate.io import read_table, write_table, write_with_columns
from speciate.io.arrays import from_numpy

SHAPES = {".csv": (200_000, 8), ".parquet": (200_000, 8), ".xlsx": (2_000, 8), ".tsv": (500, 2_000)}


@pytest.fixture(params=SHAPES)
def path(request, tmp_path):
    columns = np.random.default_rng(0).normal(size=SHAPES[request.param]).round(4).T
    path = tmp_path / f"table{request.param}"
    write_table(path, [f"v{index}" for index in range(len(columns))], list(columns))
    return path


def test_read(benchmark, path):
    def read():
        table = read_table(path)
        return table.numbers(table.numeric_columns)

    assert benchmark.pedantic(read, rounds=3).shape == SHAPES[path.suffix]


def test_write(benchmark, path):
    table = read_table(path)
    arguments = (
        path.with_stem("out"),
        table,
        {"cluster": from_numpy(np.arange(table.n_rows) % 12)},
    )
    assert benchmark.pedantic(write_with_columns, arguments, rounds=3) == ["cluster"]
