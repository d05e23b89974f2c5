"""Which events do the damage: segments, clustered by kurtosis and damage (Nopiah et al.)."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from speciate._core import fatigue as core
from speciate._validation import FloatArray, Seed, draw_seed, one_of, whole_number
from speciate.fatigue.counting import Loading
from speciate.fatigue.faults import Indices
from speciate.fatigue.models import Model, Models, describe
from speciate.fatigue.record import Record, rms, statistics, warn_of

if TYPE_CHECKING:
    import pandas as pd

METHODS = ("genetic", "classic")
SEGMENTATIONS = ("peak-valley", "equal")
MAX_TABLE_ROWS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """The result of `analyze`.

    Attributes
    ----------
    segments : a row for each segment and channel: `segment`, `channel`, `start`, `stop` (one
        past the last sample), `kurtosis`, `rms`, `damage` and `cluster`.
    clusters : a row for each cluster and channel: `cluster`, `channel`, the number of
        `segments`, `length_share`, mean `kurtosis`, `damage` and `damage_share`.
    damage : the record's damage, as `fatigue.damage` gives it.
    boundaries : segment i is `signal[boundaries[i]:boundaries[i + 1]]`.
    labels : each segment's cluster. Cluster 0 has the mildest segments.
    features : for each segment, every channel's kurtosis and then every channel's damage. It is
        clustered by those of the channel on which it has its largest share of the damage.
    channels : a frame's column labels, or else the channels' numbers from 0.
    models : each channel's model.
    spikes : each channel's spikes, as sample numbers.
    warnings : what looked wrong with the record.
    """

    segments: "pd.DataFrame"
    clusters: "pd.DataFrame"
    damage: Any
    boundaries: Indices
    labels: Indices
    features: FloatArray
    channels: tuple[Hashable, ...]
    models: tuple[Model | None, ...]
    spikes: tuple[Indices, ...]
    warnings: tuple[str, ...]

    @property
    def relative(self) -> bool:
        """Whether any channel's damage only compares records, rather than reaching 1 at failure."""
        return any(model and model.relative for model in self.models)

    def __repr__(self) -> str:
        table = self.clusters.to_string(index=False, float_format="{:.4g}".format)
        return f"{len(self.labels):,} segments ({describe(self.models)})\n{table}"


def analyze(
    signal: ArrayLike,
    model: Models,
    n_clusters: int = 3,
    residue: str = "half",
    *,
    method: str = "genetic",
    segmentation: str = "peak-valley",
    n_segments: int | None = None,
    min_length: int = 8,
    rng: Seed = 0,
) -> Analysis:
    """Cut a record into segments, and cluster them by kurtosis and damage.

    Cycles are counted once over the whole record, so the segments' damages add up to the record's.
    Channels share their cuts, and a segment has one cluster.

    Parameters
    ----------
    signal : shape (samples,) or (samples, channels).
    model : a `StressLife` or `StrainLife`, or one for each channel. None counts nothing.
    n_clusters : how many clusters; fewer if fewer segments differ.
    residue : as for `rainflow`.
    method : "genetic" for `GeneticKMeans`, or "classic" for `ClassicGeneticKMeans`.
    segmentation : "peak-valley" cuts at reversals; "equal" gives windows of one length.
    n_segments : the most segments. By default one for about ten cycles, from 30 to 1,000.
    min_length : the fewest samples in a segment, since the kurtosis of a few says little.
    rng : the seed of the clustering.
    """
    import pandas as pd

    n_clusters = whole_number("n_clusters", n_clusters, 1)
    one_of("method", method, METHODS)
    seed = draw_seed("rng", rng)
    loading = Loading.of(signal, model, residue)
    record = loading.record
    boundaries = _cut(record, segmentation, n_segments, min_length)
    warn_of(loading.faults)
    damages, table = loading.damage(boundaries), statistics(record.values, boundaries)
    features = np.vstack([table["kurtosis"], damages]).T
    labels = _cluster(_of_worst_channel(table["kurtosis"], damages), n_clusters, method, seed)

    def frame(key: str, **columns: ArrayLike) -> pd.DataFrame:
        # A column has a value for each key, or a row of them for each channel.
        shape = np.broadcast_shapes(*map(np.shape, columns.values()))
        channel, number = np.indices(shape)
        names = pd.Index(record.names, tupleize_cols=False)[channel.T.ravel()]
        cells = {name: np.broadcast_to(values, shape).T.ravel() for name, values in columns.items()}
        result = pd.DataFrame({key: number.T.ravel(), "channel": names, **cells})
        result.attrs["model"] = describe(loading.models)
        return result

    def by_cluster(rows: ArrayLike) -> FloatArray:
        return np.array([np.bincount(labels, row) for row in np.atleast_2d(rows)], np.float64)

    totals, sizes = damages.sum(axis=1), np.bincount(labels)
    return Analysis(
        segments=frame(
            "segment",
            start=boundaries[:-1],
            stop=boundaries[1:],
            kurtosis=table["kurtosis"],
            rms=rms(table),
            damage=damages,
            cluster=labels,
        ),
        clusters=frame(
            "cluster",
            segments=sizes,
            length_share=by_cluster(np.diff(boundaries)) / record.n_samples,
            kurtosis=by_cluster(table["kurtosis"]) / sizes,
            damage=by_cluster(damages),
            damage_share=by_cluster(damages) / np.where(totals > 0, totals, 1)[:, None],
        ),
        damage=float(totals[0]) if record.flat else totals,
        boundaries=boundaries,
        labels=labels,
        features=features,
        channels=record.names,
        models=loading.models,
        spikes=tuple(loading.spikes),
        warnings=loading.faults,
    )


def _cut(record: Record, segmentation: str, n_segments: int | None, min_length: int) -> Indices:
    one_of("segmentation", segmentation, SEGMENTATIONS)
    n = record.n_samples
    min_length = min(whole_number("min_length", min_length, 2), n)
    limit = MAX_TABLE_ROWS // len(record.values)
    if n_segments is None:
        n_segments = min(max(round(n / (10 * record.period)), 30), 1000, limit)
    n_segments = min(whole_number("n_segments", n_segments, 1, limit), n // min_length)
    if segmentation == "equal":
        return np.arange(n_segments + 1) * n // n_segments
    return core.peak_valley(record.values, n_segments, min_length).astype(np.intp)


def _of_worst_channel(kurtosis: FloatArray, damages: FloatArray) -> FloatArray:
    """Return each segment's kurtosis and share of damage, on the channel where that is largest."""
    totals = damages.sum(axis=1, keepdims=True)
    shares = damages / np.where(totals > 0, totals, 1)
    worst = np.where(totals > 0, shares, -1).argmax(axis=0), np.arange(shares.shape[1])
    return np.column_stack([kurtosis[worst], shares[worst]])


def _cluster(features: FloatArray, n_clusters: int, method: str, seed: int) -> Indices:
    """Return labels for the features over their maxima, numbered by rising mean damage."""
    largest = features.max(axis=0)
    scaled = features / np.where(largest > 0, largest, 1)
    n_clusters = min(n_clusters, len(np.unique(scaled.round(12), axis=0)))
    if n_clusters == 1:
        return np.zeros(len(features), np.intp)
    if method == "classic":
        from speciate.clustering.classic import ClassicGeneticKMeans

        found = ClassicGeneticKMeans(n_clusters, random_state=seed).fit(scaled).labels_
    else:
        # This is GeneticKMeans' search, without the second that scikit-learn takes to load.
        from speciate.clustering.search.fit import find_clusters

        found = find_clusters(scaled, n_clusters, random_state=seed).labels_
    labels = np.unique(found, return_inverse=True)[1]
    kurtosis, damage = (np.bincount(labels, half.sum(axis=1)) for half in np.hsplit(scaled, 2))
    sizes = np.bincount(labels)
    return np.argsort(np.lexsort([kurtosis / sizes, damage / sizes]))[labels]
