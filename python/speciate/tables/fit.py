"""Clustering a table: select columns, encode and scale them, run k-means and explain the result."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from speciate._messages import counted, listed, option, option_name
from speciate._validation import FloatArray, Seed, check_choice, check_integer, draw_seed
from speciate.clustering.data.directions import METRICS
from speciate.clustering.k_sweep.sweep import KChoice, sweep_k
from speciate.clustering.kmeans.problem import Clustering
from speciate.clustering.search.fit import find_clusters
from speciate.io.table import Table
from speciate.tables.description import describe_clusters, feature_separation, typical_rows
from speciate.tables.encoding import SCALES, EncodedTable, TrainingData, prepare_training_data
from speciate.tables.features import feature_name
from speciate.tables.membership import (
    Membership,
    assign_to_labels,
    assign_to_nearest,
    bootstrap_stability,
    sum_by_cluster,
)
from speciate.tables.model import Cluster, InitialCentres, TableModel
from speciate.tables.selection import Selection, empty_columns, select_columns
from speciate.tables.source import ColumnReader, MissingValueRule

if TYPE_CHECKING:
    from speciate.clustering.classic import ClassicGeneticKMeans

KMeansResult: TypeAlias = "Clustering | ClassicGeneticKMeans"

_MIN_ROWS_TO_CHOOSE_K = 6
_MAX_SAMPLE_ROWS = 50_000


@dataclass(frozen=True, kw_only=True)
class TableSettings:
    """The parameters of `TableKMeans`. `n_clusters` is None for "auto"."""

    n_clusters: int | Sequence[int] | None = None
    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    categories: Sequence[str] = ()
    scale: str | None = "auto"
    column_weights: Mapping[str, float] = field(default_factory=dict)
    gaps: Sequence[object] = ()
    not_gaps: Sequence[object] = ()
    metric: str = "euclidean"
    weights: str | None = None
    size_min: Any = None
    size_max: Any = None
    init: InitialCentres | None = None
    effort: str = "normal"
    max_time: float | None = None
    random_state: Seed = None
    n_threads: int | None = None
    verbose: bool = False
    search: Callable[..., KMeansResult] = find_clusters  # For a fixed k. `--classic` replaces it.

    @property
    def has_size_limits(self) -> bool:
        """Whether a minimum or a maximum cluster size is set."""
        return self.size_min is not None or self.size_max is not None


@dataclass(frozen=True)
class TableFit:
    """A fitted model, together with the results for the rows that it was fitted to."""

    model: TableModel
    selection: Selection
    encoded: EncodedTable
    labels: NDArray[np.int32]
    typical_rows: list[list[int]]
    search: KMeansResult
    k_choice: KChoice[Clustering] | None


def cluster_table(table: Table, settings: TableSettings) -> TableFit:
    """Fit a model to `table`, and return it with the rows' labels."""
    check_choice("scale", settings.scale, SCALES)
    check_choice("metric", settings.metric, METRICS)
    seed = draw_seed("random_state", settings.random_state)
    has_columns_from_init = settings.init is not None and not settings.columns
    settings = _inherit_from_init(settings)
    is_cosine = settings.metric == "cosine"
    if is_cosine and (settings.scale not in ("auto", None) or settings.column_weights):
        name = option_name("column_weights" if settings.column_weights else "scale")
        raise ValueError(
            f"The cosine metric uses no scaling, so it cannot be combined with {name}."
        )
    scale = None if is_cosine else settings.scale
    rule = MissingValueRule.from_values(settings.gaps, settings.not_gaps)
    advice = (
        f"Correct the cell, declare it a missing value with {option('gaps')}, or leave out the "
        f"column with {option('exclude')}."
    )
    source = ColumnReader(table, rule, advice)
    source.check_rule()
    if has_columns_from_init:  # The earlier model's columns may be empty in this table.
        settings = _exclude_empty_columns(source, settings)
    weight_column = None if settings.weights is None else _weight_column(table, settings.weights)
    weights = None if weight_column is None else ColumnReader(table, rule).weights(weight_column)
    selection = select_columns(
        source, settings.columns, settings.exclude, settings.categories, weight_column
    )
    data = prepare_training_data(
        source, selection, scale, settings.column_weights, weights, is_cosine, settings.n_threads
    )
    result, k_choice = _run_kmeans(data, settings, seed)
    membership = _assign_rows(data, settings, result)
    descriptions = describe_clusters(data, membership, source, selection.describing)
    bootstrap_seed = None if settings.has_size_limits else seed  # Refits would ignore the limits.
    scaling = data.problem.scaling
    model = TableModel(
        features=data.features,
        gaps=source.rule,
        origin=scaling.origin.tolist(),
        factor=(scaling.factor * scaling.unit).tolist(),
        mean=data.problem.columns.mean.tolist(),
        clusters=_build_clusters(data, membership, descriptions, bootstrap_seed),
        separation=feature_separation(data, membership),
        inertia=result.inertia_,
        scale=scale,
        weights=data.feature_weights,
        metric="cosine" if is_cosine else None,
        row_weights=weight_column,
    )
    typical = typical_rows(data, membership)
    return TableFit(model, selection, data.encoded, membership.labels, typical, result, k_choice)


def _weight_column(table: Table, requested: str) -> str:
    """Return the exact name of the one column that the `weights` option refers to."""
    columns = table.select([requested])
    if len(columns) != 1:
        raise ValueError(f"{option_name('weights')} must name one column, but got {requested!r}.")
    return table.names[columns[0]]


def _inherit_from_init(settings: TableSettings) -> TableSettings:
    """Take k, and the settings that the user left out, from the earlier fit `settings.init`."""
    init = settings.init
    if init is None:
        return settings
    k = len(init.centres)
    if settings.n_clusters not in (None, k):
        raise ValueError(
            f"{option_name('init')} has {counted(k, 'cluster')}, but {option_name('n_clusters')} "
            f"asks for another number. Leave out {option_name('n_clusters')}, or set it to {k}."
        )
    if not settings.columns:
        names = list(init.centres[0])
        # A column is categorical if any centre has text in it.
        text = [name for name in names if any(isinstance(row[name], str) for row in init.centres)]
        settings = replace(
            settings,
            columns=names,
            categories=[*text, *settings.categories],
            column_weights=settings.column_weights or init.column_weights,
        )
    return replace(
        settings,
        n_clusters=k,
        scale=init.scale if settings.scale == "auto" else settings.scale,
        metric=init.metric or settings.metric,
        weights=settings.weights or init.weight_column,
        gaps=[*init.gaps.also, *settings.gaps],  # Extra values that count as missing.
        not_gaps=[*init.gaps.never, *settings.not_gaps],
    )


def _exclude_empty_columns(source: ColumnReader, settings: TableSettings) -> TableSettings:
    """Exclude, with a warning, the columns of the initial model that now have no values."""
    empty = empty_columns(source, settings.columns)
    if empty:
        warnings.warn(
            f"The fit continues without these columns of the model in {option_name('init')}, "
            f"because they have only missing values in this table: {listed(empty)}.",
            stacklevel=4,
        )
    kept = {name: weight for name, weight in settings.column_weights.items() if name not in empty}
    return replace(settings, exclude=[*settings.exclude, *empty], column_weights=kept)


def _run_kmeans(
    data: TrainingData, settings: TableSettings, seed: int
) -> tuple[KMeansResult, KChoice[Clustering] | None]:
    """Cluster the encoded rows. If k had to be chosen, also return how it was chosen."""
    k, X, problem = settings.n_clusters, data.encoded.values, data.problem
    _check_n_clusters(k, n_rows=int(np.count_nonzero(~data.encoded.is_empty_row)))
    options: dict[str, Any] = {
        "sample_weight": data.row_weights,
        "scale": None if problem.encoding.cosine else problem.scaling,
        "metric": settings.metric,
        "effort": settings.effort,
        "random_state": seed,
        "n_threads": settings.n_threads,
        "verbose": settings.verbose,
    }
    if k is None or isinstance(k, Sequence):
        for name in ("size_min", "size_max", "max_time"):
            if getattr(settings, name) is not None:
                raise ValueError(
                    f"{option_name(name)} needs a fixed number of clusters, such as "
                    f"{option('n_clusters', 3)}."
                )
        # Equal names tell `sweep_k` which coordinates come from the same column of the table.
        names = [feature_name(feature) for feature in data.features for _ in range(feature.width)]
        choice = sweep_k(X, k, names=names, only_best=True, **options)
        return choice.models[choice.best_k], replace(choice, models={})
    if settings.init is not None:
        options["init"] = settings.init.encode(data.features, problem.columns.mean)
    options |= {"size_min": settings.size_min, "size_max": settings.size_max}
    return settings.search(X, k, max_time=settings.max_time, **options), None


def _check_n_clusters(n_clusters: int | Sequence[int] | None, n_rows: int) -> None:
    """Raise a ValueError if `n_clusters` is invalid, or if there are too few rows for it."""
    rows = counted(n_rows, "usable row")
    if n_clusters is None and n_rows < _MIN_ROWS_TO_CHOOSE_K:
        raise ValueError(
            f"The table has {rows}, but at least {_MIN_ROWS_TO_CHOOSE_K} are needed to choose "
            f"the number of clusters. Set the number with {option('n_clusters')}."
        )
    if n_clusters is None or isinstance(n_clusters, Sequence):
        max_k = max(n_clusters or [], default=0)
    else:
        max_k = check_integer("n_clusters", n_clusters, low=1)
    if max_k > n_rows:
        raise ValueError(
            f"Cannot form {counted(max_k, 'cluster')} from only {rows}. Ask for fewer."
        )


def _assign_rows(data: TrainingData, settings: TableSettings, result: KMeansResult) -> Membership:
    """Renumber the clusters by decreasing size, and assign the rows to them.

    The numbering is kept if it has a meaning: with `init`, or with a size limit for each cluster.
    """
    centres = result.cluster_centers_.astype(np.float64)
    order = np.arange(len(centres))
    if settings.init is None and np.size(settings.size_min) == np.size(settings.size_max) == 1:
        sizes = sum_by_cluster(result.labels_, len(centres), data.row_weights)
        order = np.lexsort([*centres.T[::-1], -sizes])  # The coordinates break ties in size.
    if not settings.has_size_limits:
        return assign_to_nearest(data, centres[order])
    # Under size limits a row may not be in its nearest cluster, so keep the search's labels.
    new_label = np.append(np.argsort(order), -1).astype(np.int32)  # -1 (no cluster) stays -1.
    return assign_to_labels(data, centres[order], new_label[result.labels_])


def _build_clusters(
    data: TrainingData, membership: Membership, descriptions: list[str], seed: int | None
) -> list[Cluster]:
    """Return the saved model's record of each cluster. A `seed` enables bootstrap stability."""
    labels, k = membership.labels, len(membership.centres)
    stability: list[float | None] = [None] * k
    if seed is not None:
        with warnings.catch_warnings(action="ignore"):  # A resample may have under k distinct rows.
            stability = bootstrap_stability(data, membership, seed)
    # A new row beyond this distance is flagged as far. `unit` converts to the distances users see.
    thresholds = _far_thresholds(membership) * data.problem.scaling.unit
    sizes = sum_by_cluster(labels, k)
    n_missing = [sum_by_cluster(labels[change.missing_rows], k) for change in data.encoded.changes]
    n_observed = sizes - np.array(n_missing)  # Shape (n_features, k).
    return [
        Cluster(
            center=membership.centres[index].tolist(),
            reach=float(thresholds[index]),
            rows=int(sizes[index]),
            cells=n_observed[:, index].tolist(),  # Each feature's number of non-missing values.
            stability=stability[index],
            description=descriptions[index],
            weight=None if data.row_weights is None else float(membership.weights[index]),
        )
        for index in range(k)
    ]


def _far_thresholds(membership: Membership) -> FloatArray:
    """Return each cluster's distance from the centre beyond which `predict` flags a row as far."""
    sample = membership.squared_distances[:: len(membership.labels) // _MAX_SAMPLE_ROWS + 1]
    overall_99th_percentile = np.sqrt(np.quantile(sample, 0.99, method="higher"))
    weights = np.where(membership.weights > 0, membership.weights, 1)
    rms_distances = np.sqrt(membership.inertia / weights)
    return np.asarray(np.maximum(1.5 * overall_99th_percentile, 2.5 * rms_distances))
