"""The scikit-learn interface that both k-means estimators share."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from speciate._validation import FloatArray, reject_masked
from speciate.clustering.data.encoding import Encoding, is_dask_array
from speciate.clustering.data.frames import dask_frame_to_array, is_dask_frame, vector_rows
from speciate.clustering.data.rows import InputArray, Rows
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
    """Base class of the k-means estimators. A subclass defines its parameters and `_search`."""

    n_threads: int | None
    _scaling: tuple[FloatArray, FloatArray, float]  # not a `Scaling`, so no pickle names that class
    _cosine = False

    def _search(self, X: InputArray, sample_weight: ArrayLike | None) -> Clustering:
        """Cluster a NumPy array, a sparse matrix or a Dask array."""
        raise NotImplementedError

    def fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Compute the clusters of `X`, of shape (n_samples, n_features). `y` is ignored."""
        previous_state = vars(self).copy()
        try:
            X = self._validate_input(X, reset=True)
            return self._store_result(self._search(X, sample_weight))
        except BaseException:
            # A failed or interrupted fit must not leave the old centres with new column names.
            self.__dict__ = previous_state
            raise

    def fit_predict(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Any:
        """Compute the clusters of `X`, and return the cluster of each row."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Any:
        """Return each row's nearest centre, or -1 for a row of all NaN. For Dask it is lazy."""
        rows, centres = self._rows_and_centres(X)
        return centres.nearest(rows)

    def transform(self, X: Any) -> Any:
        """Return each row's distance to every centre: Euclidean after scaling, or 1 - cosine."""
        rows, centres = self._rows_and_centres(X)
        return centres.distances(rows)

    def score(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the negative inertia of `X` after scaling. Higher is better."""
        rows, centres = self._rows_and_centres(X, sample_weight)
        return -centres.scaling.reported_inertia(assign(rows, centres).inertia)

    def _store_result(self, result: Clustering, columns_from: Self | None = None) -> Self:
        """Set the fitted attributes. The feature names may be copied from another estimator."""
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(columns_from, name):
                setattr(self, name, getattr(columns_from, name))
        self.cluster_centers_ = result.cluster_centers_
        self.labels_ = result.labels_
        self.inertia_ = result.inertia_
        self.n_iter_ = result.n_iter_
        self.stop_reason_ = result.stop_reason_
        self.history_ = result.history_
        scaling = result._encoding.scaling
        self._scaling = scaling.origin, scaling.factor, scaling.unit  # a tuple, for stable pickles
        self._cosine = result._encoding.cosine
        self._n_features_out = len(result.cluster_centers_)
        return self

    @property
    def _encoding(self) -> Encoding:
        return Encoding(self.cluster_centers_.dtype, Scaling(*self._scaling), self._cosine)

    def _rows_and_centres(self, X: Any, weights: ArrayLike | None = None) -> tuple[Rows, Centres]:
        """Validate new data, and return their rows together with the fitted centres."""
        if "_scaling" not in vars(self):  # Only a fit sets it. This test is faster than the check.
            check_is_fitted(self, "_scaling")
        encoding = self._encoding
        rows = encoding.encode(self._validate_input(X, reset=False), weights, self.n_threads)
        # Copy the centres, so that later changes to them do not affect a lazy prediction.
        points = np.array(self.cluster_centers_, np.float64, order="C")
        return rows, Centres(points, encoding.scaling)

    def _validate_input(self, X: Any, reset: bool) -> InputArray:
        """Convert `X` to an array. Record its features if `reset` is true, or else check them.

        The values are checked later, during a pass over the rows that is needed anyway.
        """
        expanded = vector_rows(X)
        if expanded is not None:
            X = expanded
        if is_dask_frame(X):
            X = X.to_frame() if X.ndim == 1 else X
            validate_data(self, X._meta, reset=reset, skip_check_array=True)
            is_float32 = all(dtype == np.float32 for dtype in X.dtypes)
            return dask_frame_to_array(X, len(X.columns), np.float32 if is_float32 else np.float64)
        is_numpy = type(X) in (np.ndarray, np.memmap) and X.dtype.kind in "fiub" and X.size > 0
        if not (is_numpy and X.ndim == 2) and not is_dask_array(X):
            reject_masked("X", X)
            dtypes = [np.float64, np.float32, np.float16, np.int8, np.uint8]
            try:
                return validate_data(
                    self, X, reset=reset, accept_sparse="csr", dtype=dtypes, ensure_all_finite=False
                )
            except ValueError as error:
                if "could not convert string to float" not in str(error):
                    raise
                raise ValueError(
                    f"X must be numeric, but it contains text ({error}). Drop the text column, "
                    "or use TableKMeans, which accepts text columns."
                ) from None
        # scikit-learn's checks take longer than a small prediction, so plain arrays skip them.
        if hasattr(self, "feature_names_in_") or not is_numpy:
            validate_data(self, X, reset=reset, skip_check_array=True)
        elif reset:
            self.n_features_in_ = X.shape[1]
        elif X.shape[1] != self.n_features_in_:
            validate_data(self, X, reset=False, skip_check_array=True)  # raises the usual error
        return X

    def __getstate__(self) -> dict[str, Any]:
        # Leave out lazy labels, because their Dask graph often contains all the data.
        state = super().__getstate__()
        return {name: value for name, value in state.items() if not is_dask_array(value)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
