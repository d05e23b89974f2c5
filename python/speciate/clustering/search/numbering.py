"""Numbering new clusters after old ones."""

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray
from speciate.clustering.data.rows import LocalRows
from speciate.clustering.data.scaling import Scaling
from speciate.clustering.kmeans.centres import Centres

# Only old centres that nearly coincide need more, and then any order will do.
_MOST_ROUNDS = 50


def order_after(old: FloatArray, new: FloatArray, scaling: Scaling) -> NDArray[np.intp]:
    """Return the new centre that takes each old one's number: the closest pairs go first."""

    def nearest(points: FloatArray, among: FloatArray) -> NDArray[np.int32]:
        rows = LocalRows(points, None, None, np.dtype(np.float64))
        return np.asarray(Centres(among, scaling).nearest(rows))

    old, new = old.astype(np.float64), new.astype(np.float64)
    order, olds, news = np.empty(len(old), np.intp), np.arange(len(old)), np.arange(len(new))
    for _ in range(_MOST_ROUNDS):
        if not olds.size:
            break
        to_new, to_old = nearest(old[olds], new[news]), nearest(new[news], old[olds])
        is_mutual = to_old[to_new] == np.arange(len(olds))
        order[olds[is_mutual]] = news[to_new[is_mutual]]
        olds, news = olds[~is_mutual], np.delete(news, to_new[is_mutual])
    order[olds] = news
    return order
