"""Clustering a table from end to end: choose columns, encode and scale them, search, explain."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate._messages import listed
from speciate._validation import FloatArray, Seed, draw_seed, one_of, whole_number
from speciate.clustering.data.directions import METRICS
from speciate.clustering.k_sweep.sweep import KChoice, sweep_k
from speciate.clustering.kmeans.assignment import ClusterTotals
from speciate.clustering.kmeans.problem import Problem
from speciate.clustering.search.fit import find_clusters
from speciate.io.table import Table
from speciate.tables import description, membership
from speciate.tables.encoding import SCALES, Coordinates, learn
from speciate.tables.features import Feature, name_of
from speciate.tables.model import Cluster, TableModel
from speciate.tables.selection import Selection, empty_columns, select_columns
from speciate.tables.source import GapRule, Source
from speciate.tables.stability import stabilities
from speciate.tables.start import Start

_FEWEST_TO_CHOOSE = 6
_SAMPLE_ROWS = 50_000
# A row is far from a centre if it is this many times further than 99% of the fitted rows are from
# theirs, and than that cluster's own rows are in the root mean square.
_BEYOND_MOST, _BEYOND_OWN = 1.5, 2.5


@dataclass(frozen=True, kw_only=True)
class Settings:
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
    init: Start | None = None
    effort: str = "normal"
    max_time: float | None = None
    random_state: Seed = None
    n_threads: int | None = None
    verbose: bool = False
    search: Callable[..., Any] = find_clusters
    """For one number of clusters. The command puts the paper's method here."""

    @property
    def has_limits(self) -> bool:
        """Whether the clusters' sizes are limited."""
        return self.size_min is not None or self.size_max is not None


@dataclass(frozen=True)
class TableFit:
    """A model, and what is known of the rows that it was fitted to."""

    model: TableModel
    selection: Selection
    coordinates: Coordinates
    labels: NDArray[np.int32]
    typical_rows: list[list[int]]
    search: Any
    """With `history_`, `n_iter_` and `stop_reason_`."""
    choice: KChoice[Any] | None


def cluster_table(table: Table, settings: Settings) -> TableFit:
    """Cluster a table. Clusters are numbered from the largest down, or after `init` or limits."""
    one_of("scale", settings.scale, SCALES)
    one_of("metric", settings.metric, METRICS)
    seed, threads = draw_seed("random_state", settings.random_state), settings.n_threads
    follows_init = settings.init is not None and not settings.columns
    settings = _following_init(settings)
    is_cosine = settings.metric == "cosine"
    if is_cosine and (settings.scale not in ("auto", None) or settings.column_weights):
        raise ValueError(
            "the cosine metric takes the columns as they are: no scale and no weights of columns"
        )
    scale = None if is_cosine else settings.scale
    source = Source(table, GapRule.of(settings.gaps, settings.not_gaps))
    source.check_rule()
    if follows_init and (empty := empty_columns(source, settings.columns)):
        warnings.warn(f"Left out, as they hold only gaps now: {listed(empty)}", stacklevel=3)
        kept = {name: each for name, each in settings.column_weights.items() if name not in empty}
        settings = replace(settings, exclude=[*settings.exclude, *empty], column_weights=kept)
    weighing = None if settings.weights is None else table.names[_one(table, settings.weights)]
    weights = None if weighing is None else source.weights(weighing)
    selection = select_columns(
        source, settings.columns, settings.exclude, settings.categories, weighing
    )
    features, column_weights, coordinates, problem = learn(
        source, selection, scale, settings.column_weights, weights, is_cosine, threads
    )
    found, choice = _search(features, coordinates, weights, problem, settings, seed)
    is_free = (
        settings.init is None and np.size(settings.size_min) == np.size(settings.size_max) == 1
    )
    order = (
        membership.by_size(found, weights) if is_free else np.arange(len(found.cluster_centers_))
    )
    final, labels, squares = membership.nearest(
        problem, coordinates.values, found.cluster_centers_[order]
    )
    if settings.has_limits:
        labels = np.append(np.argsort(order), -1).astype(np.int32)[found.labels_]
        final, labels, squares = membership.as_labelled(final, coordinates.values, weights, labels)
    points, k, scaling = final.centres.points, len(final.centres.points), problem.scaling

    def by_cluster(rows: Any = slice(None), values: Any = None) -> Any:
        return np.bincount(labels[rows] + 1, values, k + 1)[1:]

    stability: list[float | None] = [None] * k
    if not settings.has_limits:  # A free fit of resampled rows says nothing of these clusters.
        with warnings.catch_warnings(action="ignore"):  # a resample may have too few distinct rows
            stability = stabilities(problem, coordinates.values, weights, points, labels, seed)
    drawn_in = [(each.far_rows[: len(each.excess)], each.excess) for each in coordinates.changes]
    excess = [
        by_cluster(rows, cut if weights is None else cut * weights[rows]) for rows, cut in drawn_in
    ]
    sides = description.side_traits(source, selection.describing, labels, k)
    sizes = by_cluster()
    clusters = map(
        Cluster,
        points.tolist(),
        (_reaches(final.totals, squares) * scaling.unit).tolist(),
        sizes.tolist(),
        np.transpose([sizes - by_cluster(rows) for rows in coordinates.gap_rows]).tolist(),
        stability,
        description.sentences(features, final, problem.columns, np.transpose(excess), sides),
        [None] * k if weights is None else final.totals.weights.tolist(),
    )
    model = TableModel(
        features=features,
        gaps=source.rule,
        origin=scaling.origin.tolist(),
        factor=(scaling.factor * scaling.unit).tolist(),
        mean=problem.columns.mean.tolist(),
        clusters=list(clusters),
        separation=description.separation(features, final, problem.columns),
        inertia=found.inertia_,
        scale=scale,
        weights=column_weights,
        metric="cosine" if is_cosine else None,
        row_weights=weighing,
    )
    typical = description.typical_rows(labels, squares, coordinates.gaps_in_row, k)
    return TableFit(model, selection, coordinates, labels, typical, found, choice)


def _one(table: Table, name: str) -> int:
    if len(found := table.select([name])) != 1:
        raise ValueError(f"the weights are one column, not {name!r}")
    return found[0]


def _following_init(settings: Settings) -> Settings:
    """Take from `init` the number of clusters, and the settings that are left at their defaults."""
    if (init := settings.init) is None:
        return settings
    if settings.n_clusters not in (None, count := len(init.centres)):
        raise ValueError(f"init has {count} clusters, but {settings.n_clusters} are asked for")
    return replace(
        settings,
        n_clusters=count,
        columns=settings.columns or list(init.centres[0]),
        categories=[*([] if settings.columns else init.categories), *settings.categories],
        scale=init.scale if settings.scale == "auto" else settings.scale,
        column_weights=settings.column_weights or ({} if settings.columns else init.weights),
        metric=init.metric or settings.metric,
        weights=settings.weights or init.row_weights,
        gaps=[*init.gaps.also, *settings.gaps],
        not_gaps=[*init.gaps.never, *settings.not_gaps],
    )


def _reaches(totals: ClusterTotals, squares: FloatArray) -> FloatArray:
    """Return the distance from each centre beyond which a row is far, in the kernels' space."""
    most = np.quantile(squares[:: len(squares) // _SAMPLE_ROWS + 1], 0.99, method="higher")
    own = totals.inertia / np.where(totals.weights > 0, totals.weights, 1)
    return np.asarray(np.maximum(_BEYOND_MOST * np.sqrt(most), _BEYOND_OWN * np.sqrt(own)))


def _search(
    features: list[Feature],
    coordinates: Coordinates,
    weights: FloatArray | None,
    problem: Problem,
    settings: Settings,
    seed: int,
) -> tuple[Any, KChoice[Any] | None]:
    k, X = settings.n_clusters, coordinates.values
    n_rows = int(np.count_nonzero(coordinates.gaps_in_row < len(features)))
    if k is None and n_rows < _FEWEST_TO_CHOOSE:
        raise ValueError("there are too few rows to choose the number of clusters; give it")
    ks = k if isinstance(k, Sequence) else [1 if k is None else whole_number("n_clusters", k, 1)]
    if (largest := max(ks, default=0)) > n_rows:
        raise ValueError(f"{largest:,} clusters are more than the number of rows, {n_rows:,}")
    options: dict[str, Any] = {
        "sample_weight": weights,
        "scale": None if problem.encoding.cosine else problem.scaling,
        "metric": settings.metric,
        "effort": settings.effort,
        "random_state": seed,
        "n_threads": settings.n_threads,
        "verbose": settings.verbose,
    }
    if k is None or isinstance(k, Sequence):
        if settings.max_time is not None or settings.has_limits:
            raise ValueError("max_time and size limits need one number of clusters")
        names = [name_of(feature) for feature in features for _ in range(feature.width)]
        choice = sweep_k(X, k, names=names, only_best=True, **options)
        return choice.models[choice.best_k], replace(choice, models={})
    init = settings.init and settings.init.points(features, problem.columns.mean)
    options |= {"size_min": settings.size_min, "size_max": settings.size_max}
    return settings.search(X, k, max_time=settings.max_time, init=init, **options), None
