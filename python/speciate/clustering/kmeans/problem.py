"""The input of a k-means search (`Problem`) and its result (`Clustering`)."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speciate._messages import counted, in_command, option, option_name
from speciate._validation import FloatArray, check_choice, check_integer
from speciate.clustering.data.block import Matrix
from speciate.clustering.data.directions import METRICS, normalise_centres
from speciate.clustering.data.encoding import Encoding, checked_array
from speciate.clustering.data.rows import InputArray, LocalRows, RowResults, Rows
from speciate.clustering.data.scaling import SCALES, ColumnStatistics, Scaling
from speciate.clustering.kmeans.assignment import Assignment, assign
from speciate.clustering.kmeans.centres import Centres
from speciate.clustering.kmeans.progress import History

MAX_CLUSTERS = 1_000_000
MAX_CENTRE_VALUES = 2**28  # n_clusters * n_columns


@dataclass(frozen=True)
class Clustering:
    """The result of a search. The fields become the fitted attributes of an estimator."""

    cluster_centers_: NDArray[Any]
    labels_: RowResults
    inertia_: float
    n_iter_: int
    stop_reason_: str
    history_: dict[str, NDArray[Any]]
    _encoding: Encoding


@dataclass(frozen=True)
class Problem:
    """A k-means problem: validated rows, their column statistics, and their scaling."""

    encoding: Encoding
    rows: Rows
    columns: ColumnStatistics

    @classmethod
    def from_data(
        cls,
        X: InputArray,
        weights: ArrayLike | None,
        n_clusters: int,
        scale: str | Scaling | None,
        n_threads: int | None,
        metric: str = "euclidean",
    ) -> "Problem":
        """Validate the options, then the data, and return a problem for up to `n_clusters`."""
        if not isinstance(scale, Scaling):
            check_choice(option_name("scale"), scale, SCALES)
        check_choice(option_name("metric"), metric, METRICS)
        if metric == "cosine" and scale is not None:
            raise ValueError(
                f"{option('metric', 'cosine')} cannot be combined with {option_name('scale')}. "
                "If the columns need scaling, scale them before clustering."
            )
        k = check_integer(option_name("n_clusters"), n_clusters, 1, MAX_CLUSTERS)
        X = checked_array(X)
        n_rows, n_columns = X.shape
        if k > n_rows:
            # scikit-learn's estimator checks look for the text "n_samples=".
            size = n_rows if in_command() else f"n_samples={n_rows}"
            raise ValueError(f"{option('n_clusters', k)} is more than the number of rows ({size}).")
        if k * n_columns > MAX_CENTRE_VALUES:
            raise ValueError(
                f"{k:,} centres with {n_columns:,} columns are over the limit of "
                f"{MAX_CENTRE_VALUES:,} values. Use fewer clusters or fewer columns."
            )
        return cls(*Encoding.learn(X, weights, scale, n_threads, metric == "cosine"))

    def with_rows(self, values: Matrix, weights: FloatArray | None) -> "Problem":
        """Return a problem for other rows, such as a sample, with the same scaling."""
        return replace(self, rows=LocalRows(values, weights, self.rows.n_threads, self.rows.dtype))

    @property
    def scaling(self) -> Scaling:
        """The scaling of the columns, which defines the distances."""
        return self.encoding.scaling

    def centres(self, points: NDArray[Any]) -> Centres:
        """Return `points` as `Centres`, normalised if the metric is cosine."""
        points = normalise_centres(points, self.rows.n_threads) if self.encoding.cosine else points
        # Round to the rows' dtype, so that labels and inertia match the reported centres.
        rounded = points.astype(self.rows.dtype, copy=False)
        return Centres(np.ascontiguousarray(rounded, np.float64), self.scaling)

    def assign(self, points: NDArray[Any], with_means: bool = False) -> Assignment:
        """Assign every row to the nearest of `points`, which are centres in the data's units."""
        assignment = assign(self.rows, self.centres(points), with_means, self.columns.has_missing)
        if not (with_means and self.encoding.cosine):
            return assignment
        # Under the cosine metric the best centre is the normalised mean. Moving a centre there
        # lowers the inertia by weight * |mean| * |step|^2, so |mean| is included in the weights.
        totals = assignment.totals
        weights = totals.cell_weights * np.linalg.norm(totals.means, axis=1, keepdims=True)
        means = normalise_centres(totals.means, self.rows.n_threads)
        return assignment._replace(totals=totals._replace(means=means, cell_weights=weights))

    def finalise(self, final: Assignment, stop_reason: str, history: History) -> Clustering:
        """Return the result for a final assignment. Warn if there are too few distinct rows."""
        k = len(final.totals.weights)
        n_used = int(np.count_nonzero(final.totals.weights))
        # Under the cosine metric, rounding leaves parallel rows at a small non-zero distance.
        if n_used < k and (self.encoding.cosine or not final.totals.farthest_distance.any()):
            from sklearn.exceptions import ConvergenceWarning

            noun = "distinct direction" if self.encoding.cosine else "distinct row"
            message = (
                f"Only {n_used} of the {k} centres are nearest to any row, because the data have "
                f"only {counted(n_used, noun)}. The other clusters are empty."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        inertia = self.scaling.reported_inertia(final.inertia)
        return self.make_result(final.centres.points, final.labels(), inertia, stop_reason, history)

    def make_result(
        self,
        centres: FloatArray,
        labels: RowResults,
        inertia: float,
        stop_reason: str,
        history: History,
    ) -> Clustering:
        """Return a `Clustering`, with the centres converted to the precision of the data."""
        return Clustering(
            cluster_centers_=centres.astype(self.encoding.dtype),
            labels_=labels,
            inertia_=inertia,
            n_iter_=len(history["seconds"]),
            stop_reason_=stop_reason,
            history_={name: np.asarray(values) for name, values in history.items()},
            _encoding=self.encoding,
        )
