"""`TableKMeans`, the scikit-learn face of `cluster_table`, and `load_model`."""

import os
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted

from speciate._validation import Seed, thread_count
from speciate.clustering.data.rows import LocalRows
from speciate.io.read.frame import table_of
from speciate.io.table import Table
from speciate.tables import model_file
from speciate.tables.features import name_of
from speciate.tables.fit import Settings, cluster_table
from speciate.tables.model import TableModel
from speciate.tables.notes import notes_on, notes_on_fit
from speciate.tables.source import Source
from speciate.tables.start import Start


class TableKMeans(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ClusterMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """K-means on a pandas or polars frame as it is: with gaps, ids, flags, text and typing errors.

    Parameters
    ----------
    n_clusters : a number; "auto" to choose one as `choose_k` does; or a range to choose from.
    columns : the columns that form the clusters. By default those of vectors; or else of
        measurements and of TRUE and FALSE; or those of text if there are no others.
    exclude : columns to leave out.
    scale : "auto" bounds far values, scales by range, holds flags and categories down, and reads
        latitude and longitude as a place. "range", "standard", "max" and None only scale.
    random_state : a seed or a NumPy generator. A seed gives the command's clusters.
    categories : more columns that form the clusters, as categories even if they hold numbers.
    column_weights : a dict by name. A column of weight 2 counts as two such columns would.
    gaps, not_gaps : values that mark a gap beside the usual ones, and usual ones that do not.
        A dict gives them by column.
    metric : "euclidean", or "cosine" for the rows' directions, with no scaling and no gaps.
    weights : the column that gives each row's weight.
    size_min, size_max : limits on a cluster's rows, or on their weights, as in `GeneticKMeans`.
    init : a fitted `TableKMeans`, its `centers_`, or the path of a saved one. The search starts
        from those centres, and each cluster keeps the number of the one that it is nearest to.
    effort, max_time, n_threads, verbose : as in `GeneticKMeans`.

    Attributes
    ----------
    labels_ : each row's cluster, from 0 for the largest; -1 for a row with nothing to go by.
    centers_ : a DataFrame with a row a cluster, in the table's units. A flag has its share of TRUE,
        and a column of categories its commonest one. It is NaN where no row has a cell.
    overall_ : a Series of the same for all rows.
    category_shares_ : for each column of categories, a DataFrame of each cluster's shares.
    separation_ : a Series of each column's share of the squared distance between the clusters.
    n_clusters_, inertia_ : the number of clusters, and the sum of squares in the scaled space.
    columns_, columns_not_used_ : a list of names, and a dict from each other name to the reason.
    notes_ : sentences on the gaps, codes and far values that were found, with rows counted from 0.
    typical_rows_ : for each cluster, the positions of up to three rows that are near its centre.
    k_choice_ : if the number was chosen, the result of `choose_k` without its models; else None.
    n_iter_, stop_reason_, history_ : as in `GeneticKMeans`.

    Examples
    --------
    >>> frame = pd.DataFrame({"id": [1, 2, 3, 4, 5], "mass": [1.0, 1.2, None, 9.0, 1.1]})
    >>> TableKMeans(2, random_state=0).fit(frame).labels_.tolist()
    [0, 0, -1, 1, 0]
    """

    # Earlier pickles lack these.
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

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters of a frame, or of an array of rows. `y` is ignored."""
        table = table_of(X)
        found = cluster_table(table, self._settings(table))
        self._adopt(found.model)
        self.labels_, self.k_choice_ = found.labels, found.choice
        self.columns_not_used_, self.typical_rows_ = found.selection.left_out, found.typical_rows
        self.notes_ = notes_on_fit(table, found.model, found.coordinates)
        self.n_iter_, self.stop_reason_ = found.search.n_iter_, found.search.stop_reason_
        self.history_, self.n_features_in_ = found.search.history_, len(table.names)
        self.__dict__.pop("feature_names_in_", None)
        if any(table.written_names):
            self.feature_names_in_ = np.array(table.names, object)
        return self

    def predict(self, X: Any) -> Any:
        """Return each row's nearest centre, or -1. Columns are matched by name."""
        return self._model.place(self._table(X), self.n_threads).labels

    def is_far(self, X: Any) -> Any:
        """Return for each row whether it is far from every centre, or has a far value."""
        return self._model.place(self._table(X), self.n_threads).is_far

    def notes(self, X: Any) -> list[str]:
        """Return sentences on the gaps, unknown categories and far values of new rows."""
        model, table = self._model, self._table(X)
        return notes_on(table, model.features, model.encode(table))

    def transform(self, X: Any) -> Any:
        """Return the distance from each row to every centre as `GeneticKMeans` would, or NaN."""
        model = self._model
        coordinates = model.encode(self._table(X))
        rows = LocalRows(coordinates.values, None, self.n_threads, np.dtype(np.float64))
        distances = model.centres.distances(rows)
        distances[coordinates.gaps_in_row == len(model.features)] = np.nan
        return np.square(distances) if model.metric else distances

    def score(self, X: Any, y: Any = None) -> float:
        """Return minus the inertia of `X` in the scaled space: higher is better."""
        model, table = self._model, self._table(X)
        weights = Source(table, model.gaps).weights(model.row_weights) if model.row_weights else 1
        return -float(np.sum(weights * np.square(model.place(table, self.n_threads).distances)))

    def describe(self) -> pd.DataFrame:
        """Return a row for each cluster: its rows, their share, its stability, and a sentence.

        Stability runs from 0 to 1. Under 0.75, other rows of the same kind may give other clusters.
        """
        frame = pd.DataFrame(self._model.clusters)
        frame = frame.assign(share=frame["rows"] / frame["rows"].sum()).astype({"stability": float})
        weight = ["weight"] if frame["weight"].notna().any() else []
        return frame[["rows", "share", *weight, "stability", "description"]].rename_axis("cluster")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `load_model` and `speciate predict`. It holds no row."""
        model_file.save(self._model, path)

    def _settings(self, table: Table) -> Settings:
        def values(given: Any) -> list[Any]:
            is_list = isinstance(given, Iterable) and not isinstance(given, str)
            return list(given) if is_list else [] if given is None else [given]

        def name(given: Any) -> str:
            """Return a column's name. Columns without names are known by position, from 0."""
            is_position = isinstance(given, Integral) and str(given) not in table.names
            if is_position and not 0 <= given < len(table.names):
                raise ValueError(f"the table has no column at position {given}")
            return table.names[given] if is_position else str(given)

        def cells(given: Any) -> list[Any]:
            if not isinstance(given, Mapping):
                return values(given)
            return [f"{name(key)}={cell}" for key in given for cell in values(given[key])]

        k: Any = self.n_clusters
        if isinstance(k, str) and k != "auto":
            raise ValueError(f"n_clusters must be a number, a range or 'auto', not {k!r}")
        if not isinstance(self.weights, str | Integral | None):
            raise ValueError("weights must name a column; add the values to the frame as one")
        if self.columns is not None and not values(self.columns):
            raise ValueError("columns is empty; leave it as None to use the usual ones")
        return Settings(
            n_clusters=None if isinstance(k, str) else values(k) if isinstance(k, Iterable) else k,
            columns=list(map(name, values(self.columns))),
            exclude=list(map(name, values(self.exclude))),
            categories=list(map(name, values(self.categories))),
            scale=self.scale,
            column_weights={
                name(key): weight for key, weight in dict(self.column_weights or {}).items()
            },
            gaps=cells(self.gaps),
            not_gaps=cells(self.not_gaps),
            metric=self.metric,
            weights=None if self.weights is None else name(self.weights),
            size_min=self.size_min,
            size_max=self.size_max,
            init=_read_init(self.init),
            effort=self.effort,
            max_time=self.max_time,
            random_state=self.random_state,
            n_threads=thread_count(self.n_threads),
            verbose=self.verbose,
        )

    def _adopt(self, model: TableModel) -> Self:
        # The saved form, so that a pickle outlives changes to the private classes.
        self._document = model_file.document_of(model)
        self.centers_ = pd.DataFrame(map(model.values_of, model.clusters)).rename_axis("cluster")
        self.overall_ = pd.Series(model.values_at(model.mean))
        shares = list(map(model.shares_of, model.clusters))
        self.category_shares_ = {
            name: pd.DataFrame(each[name] for each in shares).rename_axis("cluster")
            for name in shares[0]
        }
        self.separation_ = pd.Series(model.separation, list(map(name_of, model.features)))
        self.n_clusters_ = self._n_features_out = len(shares)
        self.inertia_, self.columns_, self._cached = model.inertia, model.columns, [model]
        return self

    @property
    def _model(self) -> TableModel:
        check_is_fitted(self, "_document")
        if not self._cached:
            self._cached.append(model_file.model_of(self._document))
        return self._cached[0]

    def _table(self, X: Any) -> Table:
        """Return new rows. Without names, they must have the columns of the fitted table."""
        table = table_of(X)
        if any(table.written_names):
            return table
        names = list(
            getattr(
                self,
                "feature_names_in_",
                table.names if hasattr(self, "n_features_in_") else self.columns_,
            )
        )
        if (expected := getattr(self, "n_features_in_", len(names))) != len(table.names):
            raise ValueError(
                f"X has {len(table.names)} features, but TableKMeans is expecting {expected} "
                "features as input"
            )
        return replace(table, names=names)

    def __sklearn_clone__(self) -> "TableKMeans":
        # A fitted model in `init` must stay fitted.
        return type(self)(**deepcopy(self.get_params(deep=False)))

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_cached": []} if "_cached" in state else state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _read_init(init: Any) -> Start | None:
    if isinstance(init, TableKMeans):
        return Start.of(init._model)
    if isinstance(init, str | os.PathLike):
        return Start.of(model_file.load(init))
    if isinstance(init, pd.DataFrame) and len(init):
        return Start(init.rename(columns=str).to_dict("records"))  # type: ignore[arg-type]
    if init is not None:
        raise ValueError("init must be a fitted TableKMeans, its centers_, or a saved model's path")
    return None


def load_model(path: str | os.PathLike[str]) -> TableKMeans:
    """Read what `TableKMeans.save` or `speciate cluster --save` wrote.

    The result predicts and describes as the original did. It has no attributes of the fitted rows,
    such as `labels_`.
    """
    model = model_file.load(path)
    kept: dict[str, Any] = {"metric": model.metric or "euclidean", "weights": model.row_weights}
    return TableKMeans(len(model.clusters), model.columns, scale=model.scale, **kept)._adopt(model)
