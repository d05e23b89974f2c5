"""What goes into a search for centres and what comes out."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._validation import FloatArray, one_of, whole_number
from speciate.clustering.data.directions import METRICS, at_unit_length
from speciate.clustering.data.encoding import Encoding, checked_array
from speciate.clustering.data.rows import LocalRows, Rows
from speciate.clustering.data.scaling import SCALES, ColumnStatistics, Scaling
from speciate.clustering.kmeans.assignment import Assignment, assign
from speciate.clustering.kmeans.centres import Centres

MAX_CLUSTERS = 1_000_000
MAX_CENTRE_VALUES = 2**28


@dataclass(frozen=True)
class Clustering:
    """A finished search. The fields are the fitted attributes of the estimators."""

    cluster_centers_: NDArray[Any]
    labels_: Any
    inertia_: float
    n_iter_: int
    stop_reason_: str
    history_: dict[str, NDArray[Any]]
    _encoding: Encoding


@dataclass(frozen=True)
class Problem:
    """Checked rows, and the space in which they are clustered."""

    encoding: Encoding
    rows: Rows
    columns: ColumnStatistics

    @classmethod
    def of(
        cls,
        X: Any,
        weights: Any,
        n_clusters: int,
        scale: str | Scaling | None,
        n_threads: int | None,
        metric: str = "euclidean",
    ) -> "Problem":
        """Check everything, cheapest first, for a search of up to `n_clusters` centres."""
        if not isinstance(scale, Scaling):
            one_of("scale", scale, SCALES)
        one_of("metric", metric, METRICS)
        if metric == "cosine" and scale is not None:
            raise ValueError(
                'metric="cosine" takes no scale: scale the columns first if they need it'
            )
        k = whole_number("n_clusters", n_clusters, 1, MAX_CLUSTERS)
        X = checked_array(X)
        n_rows, n_columns = X.shape
        if k > n_rows:
            raise ValueError(f"n_clusters={k} is more than the number of rows (n_samples={n_rows})")
        if k * n_columns > MAX_CENTRE_VALUES:
            raise ValueError(
                f"{k:,} centres of {n_columns:,} columns are over the limit of "
                f"{MAX_CENTRE_VALUES:,} values"
            )
        return cls(*Encoding.learn(X, weights, scale, n_threads, metric == "cosine"))

    def on(self, values: Any, weights: FloatArray | None) -> "Problem":
        """Return the same problem for a few rows in memory, which stand for all."""
        return replace(self, rows=LocalRows(values, weights, self.rows.n_threads, self.rows.dtype))

    @property
    def scaling(self) -> Scaling:
        """The space in which distances are measured."""
        return self.encoding.scaling

    def centres(self, points: Any) -> Centres:
        """Round `points` to the rows' precision, so that what is measured is what is reported."""
        points = at_unit_length(points, self.rows.n_threads) if self.encoding.cosine else points
        rounded = points.astype(self.rows.dtype, copy=False)
        return Centres(np.ascontiguousarray(rounded, np.float64), self.scaling)

    def assign(self, points: Any, with_means: bool = False) -> Assignment:
        """Share out all the rows among `points`, in the user's units. Every search ends on this."""
        found = assign(self.rows, self.centres(points), with_means, self.columns.has_gaps)
        if not (with_means and self.encoding.cosine):
            return found
        # The best centre is the mean's direction. Moving there gains the squared step, times
        # the weight, times the mean's length.
        means, weights = found.totals.means, found.totals.cell_weights
        pull = weights * np.linalg.norm(means, axis=1, keepdims=True)
        return found._replace(
            totals=found.totals._replace(
                means=at_unit_length(means, self.rows.n_threads), cell_weights=pull
            )
        )

    def conclude(self, final: Assignment, stop_reason: str, history: dict[str, Any]) -> Clustering:
        """Return a search's `final` assignment as its result."""
        found, wanted = np.count_nonzero(final.totals.weights), len(final.totals.weights)
        # Rounding keeps parallel rows a little apart.
        if found < wanted and (self.encoding.cosine or not final.totals.farthest_distance.any()):
            from sklearn.exceptions import ConvergenceWarning

            what = "directions" if self.encoding.cosine else "rows"
            message = f"X has only {found} distinct {what}, fewer than n_clusters={wanted}"
            warnings.warn(
                f"{message}: some clusters are empty or share a centre", ConvergenceWarning, 4
            )
        inertia = float(self.scaling.inertia(final.inertia))
        return self.result(final.centres.points, final.labels(), inertia, stop_reason, history)

    def result(
        self, points: Any, labels: Any, inertia: float, stop_reason: str, history: dict[str, Any]
    ) -> Clustering:
        """Return clusters as the user gets them."""
        return Clustering(
            cluster_centers_=self.encoding.decode(points),
            labels_=labels,
            inertia_=inertia,
            n_iter_=len(history["seconds"]),
            stop_reason_=stop_reason,
            history_={name: np.asarray(values) for name, values in history.items()},
            _encoding=self.encoding,
        )
