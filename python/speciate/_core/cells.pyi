import numpy as np
from numpy.typing import NDArray

__all__ = ["read_number", "read_numbers"]

def read_number(cell: str, decimal: str) -> tuple[float, str | None] | None: ...
def read_numbers(
    text: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    decimal: str,
    symbol: str | None,
    output: NDArray[np.float64],
) -> None: ...
