"""Segmentation of a load record, and clustering by kurtosis and damage (Nopiah et al.)."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from speciate._core import fatigue as core
from speciate._messages import counted, option_name
from speciate._validation import FloatArray, Seed, check_choice, check_integer, draw_seed
from speciate.fatigue.counting import LoadCase
from speciate.fatigue.faults import Indices
from speciate.fatigue.models import DamageModel, DamageModels, describe_models
from speciate.fatigue.record import LoadRecord, issue_warnings, rms, segment_statistics

if TYPE_CHECKING:
    import pandas as pd

MAX_TABLE_ROWS = 1_000_000  # the limit on segments * channels


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """The result of `analyze`.

    Attributes
    ----------
    segments : a DataFrame with one row per segment and channel: `segment`, `channel`, `start`,
        `stop` (one past the last sample), `kurtosis`, `rms`, `damage` and `cluster`.
    clusters : a DataFrame with one row per cluster and channel: `cluster`, `channel`, the number of
        `segments`, `length_share`, mean `kurtosis`, `damage` and `damage_share`.
    damage : the damage of the whole record, as `fatigue.damage` returns it.
    boundaries : segment i is `signal[boundaries[i]:boundaries[i + 1]]`.
    labels : each segment's cluster. Clusters are numbered by increasing mean damage.
    features : shape (n_segments, 2 * n_channels): every channel's kurtosis, then every channel's
        damage. A segment is clustered on the channel where its fraction of the damage is largest.
    channels : a DataFrame's column labels, or else the channel numbers from 0.
    models : each channel's damage model.
    spikes : for each channel, the indices of the samples in spikes.
    warnings : the warnings about possible faults in the record.
    """

    segments: "pd.DataFrame"
    clusters: "pd.DataFrame"
    damage: Any
    boundaries: Indices
    labels: Indices
    features: FloatArray
    channels: tuple[Hashable, ...]
    models: tuple[DamageModel | None, ...]
    spikes: tuple[Indices, ...]
    warnings: tuple[str, ...]

    @property
    def relative(self) -> bool:
        """Whether any channel's damage is relative: it compares records, and predicts no life."""
        return any(model and model.relative for model in self.models)

    def __repr__(self) -> str:
        table = self.clusters.to_string(index=False, float_format="{:.4g}".format)
        return f"{counted(len(self.labels), 'segment')} ({describe_models(self.models)})\n{table}"


def analyze(
    signal: ArrayLike,
    model: DamageModels,
    n_clusters: int = 3,
    residue: str = "half",
    *,
    method: str = "genetic",
    segmentation: str = "peak-valley",
    n_segments: int | None = None,
    min_length: int = 8,
    rng: Seed = 0,
) -> Analysis:
    """Divide a load record into segments, and cluster them by kurtosis and damage.

    Cycles are counted once over the whole record, so the segments' damage adds up to the record's.
    All channels have the same segments, and each segment belongs to one cluster.

    Parameters
    ----------
    signal : shape (n_samples,) or (n_samples, n_channels).
    model : a `StressLife` or `StrainLife`, or one per channel. A channel with None is not counted.
    n_clusters : the number of clusters. There are fewer if there are too few distinct segments.
    residue : "half" or "repeat"; see `rainflow`.
    method : "genetic" for `GeneticKMeans`, or "classic" for `ClassicGeneticKMeans`.
    segmentation : "peak-valley" divides at reversals; "equal" gives segments of equal length.
    n_segments : the maximum number of segments. The default is one per ten cycles, kept between 30
        and 1,000.
    min_length : the minimum number of samples in a segment. Kurtosis is unreliable for few samples.
    rng : the random seed or generator for the clustering.
    """
    n_clusters = check_integer(option_name("n_clusters"), n_clusters, 1)
    check_choice("method", method, ("genetic", "classic"))
    seed = draw_seed("rng", rng)
    case = LoadCase.checked(signal, model, residue)
    record = case.record
    boundaries = _segment_boundaries(record, segmentation, n_segments, min_length)
    issue_warnings(case.warnings)
    damages = case.segment_damage(boundaries)
    stats = segment_statistics(record.values, boundaries)
    kurtosis = stats["kurtosis"]
    totals = damages.sum(axis=1, keepdims=True)
    divisors = np.where(totals > 0, totals, 1)
    fractions = damages / divisors
    # Cluster each segment on the damaged channel where its fraction of the damage is largest.
    chosen = np.where(totals > 0, fractions, -np.inf).argmax(axis=0), np.arange(kurtosis.shape[1])
    features = np.column_stack([kurtosis[chosen], fractions[chosen]])
    labels = _cluster_segments(features, n_clusters, method, seed)

    def sum_by_cluster(rows: ArrayLike) -> FloatArray:
        return np.array([np.bincount(labels, row) for row in np.atleast_2d(rows)], np.float64)

    cluster_sizes = np.bincount(labels)
    return Analysis(
        segments=_long_table(
            case,
            "segment",
            start=boundaries[:-1],
            stop=boundaries[1:],
            kurtosis=kurtosis,
            rms=rms(stats),
            damage=damages,
            cluster=labels,
        ),
        clusters=_long_table(
            case,
            "cluster",
            segments=cluster_sizes,
            length_share=sum_by_cluster(np.diff(boundaries)) / record.n_samples,
            kurtosis=sum_by_cluster(kurtosis) / cluster_sizes,
            damage=sum_by_cluster(damages),
            damage_share=sum_by_cluster(damages) / divisors,
        ),
        damage=record.per_channel(totals[:, 0]),
        boundaries=boundaries,
        labels=labels,
        features=np.vstack([kurtosis, damages]).T,
        channels=record.names,
        models=case.models,
        spikes=tuple(case.spikes),
        warnings=case.warnings,
    )


def _long_table(case: LoadCase, item_name: str, **columns: ArrayLike) -> "pd.DataFrame":
    """Return a DataFrame with one row per item (a segment or a cluster) and channel.

    Each of the `columns` has shape (n_channels, n_items), or is broadcast to it.
    """
    import pandas as pd

    shape = np.broadcast_shapes(*map(np.shape, columns.values()))
    channel, item = np.indices(shape)
    names = pd.Index(case.record.names, tupleize_cols=False)[channel.T.ravel()]
    cells = {name: np.broadcast_to(values, shape).T.ravel() for name, values in columns.items()}
    table = pd.DataFrame({item_name: item.T.ravel(), "channel": names, **cells})
    table.attrs["model"] = describe_models(case.models)
    return table


def _segment_boundaries(
    record: LoadRecord, segmentation: str, n_segments: int | None, min_length: int
) -> Indices:
    """Return the first sample of each segment, followed by the length of the record."""
    check_choice("segmentation", segmentation, ("peak-valley", "equal"))
    n_samples = record.n_samples
    min_length = min(check_integer("min_length", min_length, 2), n_samples)
    max_segments = MAX_TABLE_ROWS // len(record.values)
    if n_segments is None:  # one per ten cycles, kept between 30 and 1,000
        n_segments = min(max(round(n_samples / (10 * record.mean_period)), 30), 1000, max_segments)
    n_segments = check_integer(option_name("n_segments"), n_segments, 1, max_segments)
    n_segments = min(n_segments, n_samples // min_length)
    if segmentation == "equal":
        return np.arange(n_segments + 1) * n_samples // n_segments
    return core.peak_valley(record.values, n_segments, min_length).astype(np.intp)


def _cluster_segments(features: FloatArray, n_clusters: int, method: str, seed: int) -> Indices:
    """Cluster rows of (kurtosis, damage), and number the clusters by increasing mean damage."""
    maxima = features.max(axis=0)
    scaled = features / np.where(maxima > 0, maxima, 1)
    n_clusters = min(n_clusters, len(np.unique(scaled.round(12), axis=0)))  # the distinct rows
    if n_clusters == 1:
        return np.zeros(len(features), np.intp)
    if method == "classic":
        from speciate.clustering.classic import ClassicGeneticKMeans

        raw_labels = ClassicGeneticKMeans(n_clusters, random_state=seed).fit(scaled).labels_
    else:
        # This is the search of GeneticKMeans. It avoids importing scikit-learn, which takes 1 s.
        from speciate.clustering.search.fit import find_clusters

        raw_labels = find_clusters(scaled, n_clusters, random_state=seed).labels_
    _, labels = np.unique(raw_labels, return_inverse=True)
    sizes = np.bincount(labels)
    mean_kurtosis, mean_damage = (np.bincount(labels, column) / sizes for column in scaled.T)
    return np.argsort(np.lexsort([mean_kurtosis, mean_damage]))[labels]  # Kurtosis breaks ties.
