"""The points that no other dominates."""

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray


def undominated(objectives: FloatArray) -> NDArray[np.intp]:
    """Return the rows that no other is as low as in every column, the first among equals.

    They come in the order of the first column.
    """
    left, front = np.lexsort(objectives.T[::-1]), []
    if objectives.shape[1] == 2:
        seconds = objectives[left, 1]
        return left.compress(seconds < np.minimum.accumulate(np.append(np.inf, seconds[:-1])))
    columns = objectives[left, 1:].T.copy()
    while left.size:
        front.append(left[0])
        is_open = (columns < columns[:, :1]).any(axis=0)
        left, columns = left[is_open], columns[:, is_open]
    return np.array(front, np.intp)
