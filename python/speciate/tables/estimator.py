"""`TableKMeans`, the scikit-learn estimator for tables, and `load_model`."""

import os
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import base
from sklearn.utils.validation import check_is_fitted

from speciate._validation import FloatArray, Seed, thread_count
from speciate.clustering.data.rows import LocalRows
from speciate.io.read.frame import table_from_frame
from speciate.io.table import Table
from speciate.tables import model_file
from speciate.tables.features import feature_name
from speciate.tables.fit import TableSettings, cluster_table
from speciate.tables.model import InitialCentres, TableModel
from speciate.tables.notes import data_notes, fit_notes
from speciate.tables.source import ColumnReader


class TableKMeans(
    base.ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    base.TransformerMixin,  # type: ignore[misc]
    base.ClusterMixin,  # type: ignore[misc]
    base.BaseEstimator,  # type: ignore[misc]
):
    """K-means for a pandas or polars DataFrame with missing values, outliers and mixed types.

    Parameters
    ----------
    n_clusters : the number of clusters; "auto" to choose it as `choose_k` does; or a range to
        choose it from.
    columns : the columns to use for clustering. By default, the vector columns are used if there
        are any; otherwise the numeric and Boolean columns, except IDs, row numbers and timestamps;
        and the text columns if there are no others.
    exclude : columns to leave out.
    scale : "auto" clips outliers, scales each column by its range, down-weights Boolean and
        categorical columns, and treats latitude and longitude as one location. "range", "standard"
        and "max" only scale the columns. None leaves them unscaled.
    random_state : a seed or a NumPy generator. A seed gives the same clusters as in the command.
    categories : additional columns to use, as categorical columns even if they hold numbers.
    column_weights : a dict from column name to weight. A weight of 2 counts the column twice.
    gaps, not_gaps : additional values to treat as missing, and values never to treat as missing.
        Each is a list for all columns, or a dict from column name to values.
    metric : "euclidean" or "cosine". With "cosine", columns are not scaled and rows must be
        complete.
    weights : the name of the column that holds each row's weight.
    size_min, size_max : limits on each cluster's number of rows, or on its total weight, as in
        `GeneticKMeans`.
    init : a fitted `TableKMeans`, its `centers_`, or the path of a saved model. The search starts
        from those centres, and each new cluster gets the number of the nearest old centre.
    effort, max_time, n_threads, verbose : as in `GeneticKMeans`.

    Attributes
    ----------
    labels_ : each row's cluster, where 0 is the largest. It is -1 if all the row's values are
        missing.
    centers_ : a DataFrame with one row for each cluster, in the table's units. A Boolean column
        shows the fraction of TRUE, and a categorical column its most frequent category. A value is
        NaN if it is missing in all rows of the cluster.
    overall_ : a Series like one row of `centers_`, for the whole table.
    category_shares_ : for each categorical column, a DataFrame with the fraction of each category
        in each cluster.
    separation_ : a Series with each column's fraction of the between-cluster sum of squares.
    n_clusters_ : the number of clusters.
    inertia_ : the sum of squared distances from the rows to their centres, after scaling.
    columns_ : the names of the columns that were used.
    columns_not_used_ : a dict from each other column's name to the reason why it was left out.
    notes_ : sentences on the missing values and outliers that were found. Rows count from 0.
    typical_rows_ : for each cluster, the positions of up to three rows that are near its centre.
    k_choice_ : the result of `choose_k` without its models, or None if `n_clusters` was fixed.
    n_iter_, stop_reason_, history_ : as in `GeneticKMeans`.

    Examples
    --------
    >>> frame = pd.DataFrame({"id": [1, 2, 3, 4, 5], "mass": [1.0, 1.2, None, 9.0, 1.1]})
    >>> TableKMeans(2, random_state=0).fit(frame).labels_.tolist()
    [0, 0, -1, 1, 0]
    """

    # Defaults for pickles that were written before these parameters existed.
    metric = "euclidean"
    weights = size_min = size_max = None

    def __init__(
        self,
        n_clusters: int | str | Iterable[int] = "auto",
        columns: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        scale: str | None = "auto",
        random_state: Seed = None,
        *,
        categories: Iterable[str] = (),
        column_weights: Mapping[str, float] | None = None,
        gaps: Iterable[object] = (),
        not_gaps: Iterable[object] = (),
        metric: str = "euclidean",
        weights: str | None = None,
        size_min: Any = None,
        size_max: Any = None,
        init: Any = None,
        effort: str = "normal",
        max_time: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.columns = columns
        self.exclude = exclude
        self.scale = scale
        self.random_state = random_state
        self.categories = categories
        self.column_weights = column_weights
        self.gaps = gaps
        self.not_gaps = not_gaps
        self.metric = metric
        self.weights = weights
        self.size_min = size_min
        self.size_max = size_max
        self.init = init
        self.effort = effort
        self.max_time = max_time
        self.n_threads = n_threads
        self.verbose = verbose

    def fit(self, X: Any, y: object = None) -> Self:
        """Cluster the rows of a DataFrame or a 2-D array. `y` is ignored."""
        table = _to_table(X)
        fit = cluster_table(table, self._settings(table))
        self._set_model(fit.model)
        self.labels_ = fit.labels
        self.k_choice_ = fit.k_choice
        self.columns_not_used_ = fit.selection.left_out
        self.typical_rows_ = fit.typical_rows
        self.notes_ = fit_notes(table, fit.model, fit.encoded)
        self.n_iter_ = fit.search.n_iter_
        self.stop_reason_ = fit.search.stop_reason_
        self.history_ = fit.search.history_
        self.n_features_in_ = len(table.names)
        self.__dict__.pop("feature_names_in_", None)  # It may be left from an earlier fit.
        if any(table.written_names):  # X has its own column names.
            self.feature_names_in_ = np.array(table.names, object)
        return self

    def predict(self, X: Any) -> NDArray[np.int32]:
        """Return each row's nearest cluster, or -1 if all its values are missing.

        Columns are matched by name.
        """
        return self._model.predict(self._as_table(X), self.n_threads).labels

    def is_far(self, X: Any) -> NDArray[np.bool_]:
        """Return whether each row is unusually far from every centre, or contains an outlier."""
        return self._model.predict(self._as_table(X), self.n_threads).is_far

    def notes(self, X: Any) -> list[str]:
        """Return sentences on the missing values, unknown categories and outliers in `X`."""
        model, table = self._model, self._as_table(X)
        return data_notes(table, model.features, model.encode(table))

    def transform(self, X: Any) -> FloatArray:
        """Return the distance from each row to each centre, with shape (n_rows, n_clusters).

        It is Euclidean after scaling, or 1 - cosine similarity, as in `GeneticKMeans`. It is NaN
        for a row with only missing values.
        """
        model = self._model
        encoded = model.encode(self._as_table(X))
        rows = LocalRows(encoded.values, None, self.n_threads, np.dtype(np.float64))  # No weights.
        distances: FloatArray = model.centres.distances(rows)
        distances[encoded.is_empty_row] = np.nan
        # The cosine model is scaled so that the squared distance equals 1 - cosine similarity.
        return np.square(distances) if model.metric == "cosine" else distances

    def score(self, X: Any, y: object = None) -> float:
        """Return the negative inertia of `X` after scaling. Higher is better."""
        model, table = self._model, self._as_table(X)
        source = ColumnReader(table, model.gaps)
        weights = source.weights(model.row_weights) if model.row_weights else 1  # A column's name.
        return -float(np.sum(weights * np.square(model.predict(table, self.n_threads).distances)))

    def describe(self) -> pd.DataFrame:
        """Return a DataFrame with each cluster's size, fraction of rows, stability and description.

        Stability is between 0 and 1. Below 0.75, another sample of the same population may not
        give the same cluster.
        """
        clusters = self._model.clusters
        frame = pd.DataFrame(clusters).astype({"stability": float})
        frame["share"] = frame["rows"] / frame["rows"].sum()
        frame["description"] = [cluster.description for cluster in clusters]
        weight = ["weight"] if frame["weight"].notna().any() else []
        return frame[["rows", "share", *weight, "stability", "description"]].rename_axis("cluster")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `load_model` and `speciate predict`. No rows are saved."""
        model_file.save(self._model, path)

    def _settings(self, table: Table) -> TableSettings:
        """Check the parameters, and convert them to the form that `cluster_table` takes."""
        k: Any = self.n_clusters
        if isinstance(k, str):
            if k != "auto":
                raise ValueError(f"n_clusters must be a number, a range or 'auto', but got {k!r}.")
            k = None
        elif isinstance(k, Iterable):
            k = list(k)
        if not isinstance(self.weights, str | Integral | None):
            raise ValueError("weights must be a column's name. Add the weights to X as a column.")
        if self.columns is not None and not _as_list(self.columns):
            raise ValueError("columns is empty. Pass None to select the columns automatically.")
        try:
            weights = dict(self.column_weights or {})
        except (TypeError, ValueError):
            raise ValueError("column_weights must be a dict, such as {'age': 2}.") from None
        return TableSettings(
            n_clusters=k,
            columns=[_column_name(table, key) for key in _as_list(self.columns)],
            exclude=[_column_name(table, key) for key in _as_list(self.exclude)],
            categories=[_column_name(table, key) for key in _as_list(self.categories)],
            scale=self.scale,
            column_weights={_column_name(table, key): weights[key] for key in weights},
            gaps=_missing_value_entries(table, self.gaps),
            not_gaps=_missing_value_entries(table, self.not_gaps),
            metric=self.metric,
            weights=None if self.weights is None else _column_name(table, self.weights),
            size_min=self.size_min,
            size_max=self.size_max,
            init=_read_init(self.init),
            effort=self.effort,
            max_time=self.max_time,
            random_state=self.random_state,
            n_threads=thread_count(self.n_threads),
            verbose=self.verbose,
        )

    def _set_model(self, model: TableModel) -> Self:
        """Store `model`, and set the fitted attributes that do not need the fitted rows."""
        # Pickles hold only this plain form, so they still load after the private classes change.
        self._document = model_file.to_document(model)
        self._cached = [model]  # A list, so that `_model` can fill it without setting an attribute.
        centres = map(model.centre_values, model.clusters)
        self.centers_ = pd.DataFrame(centres).rename_axis("cluster")
        self.overall_ = pd.Series(model.decode(model.mean))
        fractions = list(map(model.category_fractions, model.clusters))
        self.category_shares_ = {
            name: pd.DataFrame(cluster[name] for cluster in fractions).rename_axis("cluster")
            for name in fractions[0]
        }
        self.separation_ = pd.Series(model.separation, list(map(feature_name, model.features)))
        self.n_clusters_ = self._n_features_out = len(model.clusters)
        self.inertia_ = model.inertia
        self.columns_ = model.columns
        return self

    @property
    def _model(self) -> TableModel:
        """The fitted model. After unpickling, it is rebuilt from `_document` on first use."""
        check_is_fitted(self, "_document")
        if not self._cached:
            self._cached.append(model_file.from_document(self._document))
        return self._cached[0]

    def _as_table(self, X: Any) -> Table:
        """Convert new rows to a `Table`. Columns without names are matched by position."""
        if isinstance(X, pd.Series) and X.name != self.columns_[0] and self.columns_[0] in X.index:
            raise ValueError("X must be a DataFrame, not a Series. For one row, use df.iloc[[i]].")
        table = _to_table(X)
        if any(table.written_names):  # X has its own column names.
            return table
        if hasattr(self, "feature_names_in_"):
            names = list(self.feature_names_in_)
        elif hasattr(self, "n_features_in_"):  # The fitted columns had no names either.
            names = list(table.names)
        else:  # A model from `load_model` knows only the columns that it uses.
            names = list(self.columns_)
        n_expected = getattr(self, "n_features_in_", len(names))
        if len(table.names) != n_expected:
            raise ValueError(
                f"X has {len(table.names)} features, but TableKMeans is expecting {n_expected} "
                "features as input."
            )
        return replace(table, names=names)

    def __sklearn_clone__(self) -> "TableKMeans":
        # scikit-learn's default would also clone a fitted model in `init`, and so lose its fit.
        return type(self)(**deepcopy(self.get_params(deep=False)))

    def __getstate__(self) -> dict[str, Any]:
        # Do not pickle the cached `TableModel`: `_model` rebuilds it from `_document`.
        state = dict(super().__getstate__())
        return state | {"_cached": []} if "_cached" in state else state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _to_table(X: Any) -> Table:
    """Convert a DataFrame or an array to a `Table`."""
    if isinstance(X, str | os.PathLike):
        raise ValueError("X must be a DataFrame, not a path. Read it with pandas.read_csv.")
    return table_from_frame(X)


def _as_list(value: object) -> list[Any]:
    """Convert None, a single value (such as a string) or an iterable to a list."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [] if value is None else [value]


def _column_name(table: Table, key: object) -> str:
    """Return the name for `key`. An integer that is not a column's name is a position, from 0."""
    if not isinstance(key, Integral) or str(key) in table.names:
        return str(key)
    n_columns = len(table.names)
    if not 0 <= int(key) < n_columns:
        raise ValueError(f"Column positions must be from 0 to {n_columns - 1}, but got {key}.")
    return table.names[int(key)]


def _missing_value_entries(table: Table, values: object) -> list[object]:
    """Flatten a missing-value option (`gaps`, `not_gaps`): {"fare": 0} becomes ["fare=0"]."""
    if not isinstance(values, Mapping):
        return _as_list(values)
    return [
        f"{_column_name(table, key)}={value}" for key in values for value in _as_list(values[key])
    ]


def _read_init(init: object) -> InitialCentres | None:
    """Convert the `init` parameter: None, a fitted estimator, a path or a DataFrame of centres."""
    expected = "init must be a fitted TableKMeans, its centers_, or a saved model's path."
    if init is None:
        return None
    if isinstance(init, TableKMeans):
        return InitialCentres.from_model(init._model)
    if isinstance(init, str) and not os.path.exists(init):
        raise ValueError(f"{expected} There is no file named {init!r}.")
    if isinstance(init, str | os.PathLike):
        return InitialCentres.from_model(model_file.load(init))
    if isinstance(init, pd.DataFrame) and len(init):
        return InitialCentres(init.rename(columns=str).to_dict("records"))  # type: ignore[arg-type]
    raise ValueError(expected)


def load_model(path: str | os.PathLike[str]) -> TableKMeans:
    """Load a model that was written by `TableKMeans.save` or `speciate cluster --save`.

    The result predicts and describes clusters as the original did. It lacks the attributes that
    depend on the fitted rows, such as `labels_`.
    """
    model = model_file.load(path)
    estimator = TableKMeans(
        len(model.clusters),
        model.columns,
        scale=model.scale,
        metric=model.metric or "euclidean",
        weights=model.row_weights,
    )
    return estimator._set_model(model)
