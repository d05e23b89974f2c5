"""The Pareto front of a set of points."""

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray


def find_nondominated(objectives: FloatArray) -> NDArray[np.intp]:
    """Return the indices of the non-dominated rows of `objectives` (n_points, n_objectives).

    Lower is better. The indices are sorted by the first objective. Of equal rows, the first counts.
    """
    # In lexicographic order, a row can only be dominated by an earlier row.
    order = np.lexsort(objectives.T[::-1])
    if objectives.shape[1] == 2:
        second = objectives[order, 1]
        lowest_before = np.minimum.accumulate(np.append(np.inf, second[:-1]))
        return order.compress(second < lowest_before)
    front = []
    columns = objectives[order, 1:].T.copy()  # The sort has dealt with the first objective.
    while order.size:
        # The first remaining row is on the front. Keep the rows that beat it in some objective.
        front.append(order[0])
        is_kept = (columns < columns[:, :1]).any(axis=0)
        order, columns = order[is_kept], columns[:, is_kept]
    return np.array(front, np.intp)
