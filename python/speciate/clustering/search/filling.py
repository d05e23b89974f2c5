"""A first filling for gaps, since the population needs whole rows.

It only guides the search. The passes that finish it go by the cells that are there.
"""

from typing import Any

import numpy as np

from speciate.clustering.data.scaling import ColumnStatistics
from speciate.clustering.search.blas import one_blas_thread

# Wider rows are filled with means: their regressions would cost more than the search.
_MOST_COLUMNS = 100
_RIDGE = 0.1
_ROUNDS = 2


def filled(rows: Any, columns: ColumnStatistics) -> Any:
    """Return `rows` with each gap predicted from the row's other cells by linear regression.

    Means alone would pile rows up in the middle, where the search would put centres for them.
    """
    is_gap, deviation = np.isnan(rows), np.sqrt(np.where(columns.variance > 0, columns.variance, 1))
    scores = np.where(is_gap, 0, (rows - columns.mean) / deviation)
    with one_blas_thread():
        for _ in range(_ROUNDS if rows.shape[1] <= _MOST_COLUMNS else 0):
            products = scores.T @ scores / len(rows)
            np.fill_diagonal(products, np.maximum(products.diagonal(), 1) + _RIDGE)
            precision = np.linalg.inv(products)
            for column in np.flatnonzero(is_gap.any(axis=0)):
                gaps = np.flatnonzero(is_gap[:, column])
                scores[gaps, column] -= scores[gaps] @ (
                    precision[column] / precision[column, column]
                )
    guesses = np.clip(scores * deviation + columns.mean, columns.low, columns.high)
    return np.where(is_gap, guesses.astype(rows.dtype), rows)
