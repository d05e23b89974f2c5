"""The scikit-learn contract that both estimators share."""

from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from speciate._validation import refuse_masked
from speciate.clustering.data.encoding import Encoding, is_dask_array
from speciate.clustering.data.frames import is_dask_frame, lazy_rows, vector_rows
from speciate.clustering.data.rows import Rows
from speciate.clustering.data.scaling import Scaling
from speciate.clustering.kmeans.assignment import assign
from speciate.clustering.kmeans.centres import Centres
from speciate.clustering.kmeans.problem import Clustering


class CentreEstimator(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ClusterMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """A model that is a set of centres. A subclass supplies the parameters and `_search`."""

    n_threads: int | None
    _scaling: tuple[Any, ...]
    _cosine = False

    def _search(self, X: Any, sample_weight: Any) -> Clustering:
        """Find centres for a NumPy array, a sparse matrix or a Dask array."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres of `X`, of shape (rows, columns). `y` is ignored."""
        before = vars(self).copy()
        try:
            return self._adopt(self._search(self._as_array(X, reset=True), sample_weight))
        except BaseException:
            # A failed or interrupted fit must not leave old centres under new column names.
            self.__dict__ = before
            raise

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Find the centres of `X`, and return each row's cluster."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Any:
        """Return each row's nearest centre, or -1 if it has only NaN; lazily for Dask."""
        rows, centres = self._encode(X)
        return centres.nearest(rows)

    def transform(self, X: Any) -> Any:
        """Return the distance from each row to every centre: in the scaled space, or 1 - cosine."""
        rows, centres = self._encode(X)
        return centres.distances(rows)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of `X` in the scaled space: higher is better."""
        rows, centres = self._encode(X, sample_weight)
        return -float(centres.scaling.inertia(assign(rows, centres).inertia))

    def _adopt(self, found: Clustering, columns_of: "CentreEstimator | None" = None) -> Self:
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(columns_of, name):
                setattr(self, name, getattr(columns_of, name))
        self.cluster_centers_ = found.cluster_centers_
        self.labels_ = found.labels_
        self.inertia_ = found.inertia_
        self.n_iter_ = found.n_iter_
        self.stop_reason_ = found.stop_reason_
        self.history_ = found.history_
        # Plain arrays, so that a pickle outlives changes to the private classes.
        self._scaling = tuple(found._encoding.scaling)
        self._cosine = found._encoding.cosine
        self._n_features_out = len(found.cluster_centers_)
        return self

    @property
    def _encoding(self) -> Encoding:
        return Encoding(self.cluster_centers_.dtype, Scaling(*self._scaling), self._cosine)

    def _encode(self, X: Any, weights: Any = None) -> tuple[Rows, Centres]:
        """Return new rows, and the fitted centres to measure them against."""
        if "_scaling" not in vars(self):
            check_is_fitted(self, "_scaling")
        encoding = self._encoding
        rows = encoding.encode(self._as_array(X, reset=False), weights, self.n_threads)
        # A copy, which a lazy prediction keeps whatever happens to the attribute.
        points = np.array(self.cluster_centers_, np.float64, order="C")
        return rows, Centres(points, encoding.scaling)

    def _as_array(self, X: Any, reset: bool) -> Any:
        """Record or check the columns. Values are checked later, in a pass that is made anyway."""
        if (rows := vector_rows(X)) is not None:
            X = rows
        if is_dask_frame(X):
            X = X.to_frame() if X.ndim == 1 else X
            validate_data(self, X._meta, reset=reset, skip_check_array=True)
            is_single = all(dtype == np.float32 for dtype in X.dtypes)
            return lazy_rows(X, len(X.columns), np.float32 if is_single else np.float64)
        plain = type(X) in (np.ndarray, np.memmap) and X.dtype.kind in "fiub" and X.size
        if not (plain and X.ndim == 2) and not is_dask_array(X):
            refuse_masked("X", X)
            types = [np.float64, np.float32, np.float16, np.int8, np.uint8]
            return validate_data(
                self, X, reset=reset, accept_sparse="csr", dtype=types, ensure_all_finite=False
            )
        # scikit-learn's checks take longer than a small prediction, so the usual case skips them.
        if hasattr(self, "feature_names_in_") or not plain:
            validate_data(self, X, reset=reset, skip_check_array=True)
        elif reset:
            self.n_features_in_ = X.shape[1]
        elif X.shape[1] != self.n_features_in_:
            validate_data(self, X, reset=False, skip_check_array=True)
        return X

    def __getstate__(self) -> dict[str, Any]:
        # Lazy labels hold the graph of the data, and often the data.
        state = super().__getstate__()
        return {name: value for name, value in state.items() if not is_dask_array(value)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
