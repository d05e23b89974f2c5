"""Explaining clusters: a sentence for each, the features that separate them, and typical rows."""

import re
from collections import Counter

import numpy as np

from speciate._validation import FloatArray
from speciate.tables.encoding import TrainingData
from speciate.tables.features import (
    MAX_CATEGORIES,
    Feature,
    NumericFeature,
    Trait,
    category_trait,
    feature_name,
    with_slices,
)
from speciate.tables.membership import Membership, sum_by_cluster
from speciate.tables.source import ColumnReader

_MAX_TRAITS = 3
_MAX_CANDIDATE_FEATURES = 20
_N_TYPICAL_ROWS = 3
_STRONG_TRAIT = 0.4  # The difference, in standard deviations, from which a trait is reported.
_WEAK_TRAIT = 0.1  # The same, if the strong traits do not identify the cluster.


def _feature_traits(data: TrainingData, membership: Membership) -> list[list[Trait]]:
    """Return each cluster's traits: how it differs from the whole table in the clustered columns.

    A trait is a phrase, such as "high age (61 vs 40 overall)", and its size in standard deviations.
    """
    features, statistics, centres = data.features, data.problem.columns, membership.centres
    spans = [span for _, span in with_slices(features)]
    starts = [span.start for span in spans]
    variance = np.where(statistics.variance > 0, statistics.variance, 1)
    # Shape (k, n_features): the weight of the cluster's rows in which the feature is not missing.
    observed_weights = np.broadcast_to(membership.observed_weights, centres.shape)[:, starts]
    overall_observed = observed_weights.sum(axis=0) / membership.weights.sum()
    # The weighted sum of (outlier - clipped value), so that the unclipped mean can be quoted too.
    clipped = np.zeros(observed_weights.shape)
    for index, change in enumerate(data.encoded.changes):
        rows, amounts = change.outlier_rows, change.clipped_amounts
        if amounts is not None:
            weighted = amounts if data.row_weights is None else amounts * data.row_weights[rows]
            clipped[:, index] = sum_by_cluster(membership.labels[rows], len(centres), weighted)
    traits_by_cluster = []
    for cluster, centre in enumerate(centres):
        observed, weight = observed_weights[cluster], membership.weights[cluster] or 1
        # Rank the features by their largest squared z-score, and skip mostly missing ones.
        z_squared = np.maximum.reduceat(np.square(centre - statistics.mean) / variance, starts)
        ranked = np.argsort(-z_squared, kind="stable")
        traits = []
        for index in ranked[2 * observed[ranked] > weight][:_MAX_CANDIDATE_FEATURES]:
            feature, span = features[index], spans[index]
            moments = centre[span], statistics.mean[span], statistics.variance[span]
            if isinstance(feature, NumericFeature):
                traits.append(feature.trait(*moments, clipped[cluster, index] / observed[index]))
            else:
                traits.append(feature.trait(*moments))
        traits += _missing_value_traits(features, observed / weight, overall_observed)
        traits_by_cluster.append(traits)
    return traits_by_cluster


def _missing_value_traits(
    features: list[Feature], in_cluster: FloatArray, overall: FloatArray
) -> list[Trait]:
    """Describe the feature with the largest excess of missing values in a cluster, if large.

    `in_cluster` and `overall` hold each feature's fraction of values that are not missing.
    """
    extra_missing = overall - in_cluster
    index = int(extra_missing.argmax())
    comparison = f"{1 - in_cluster[index]:.0%} vs {1 - overall[index]:.0%} overall"
    phrase = f"{feature_name(features[index])} missing ({comparison})"
    strength = extra_missing[index] / 0.5  # A yes/no value has a standard deviation of at most 0.5.
    return [Trait(strength, phrase)] if extra_missing[index] > 0.25 else []  # 25 percentage points.


def _unused_column_traits(
    source: ColumnReader, names: list[str], membership: Membership
) -> list[list[Trait]]:
    """Return each cluster's over-represented categories in columns not used for clustering."""
    labels, k = membership.labels, len(membership.centres)
    traits_by_cluster: list[list[Trait]] = [[] for _ in range(k)]
    for name in names:
        column = source.categories(name)
        n_categories = min(len(column.names), MAX_CATEGORIES)
        if not n_categories:
            continue
        # Cross-tabulate clusters and categories. The first bin counts missing values and the last
        # all rare categories. Unclustered rows (label -1) are dropped.
        n_bins = n_categories + 2
        bins = (labels + 1) * n_bins + np.minimum(column.indices, n_categories) + 1
        counts = np.bincount(bins, minlength=(k + 1) * n_bins).reshape(k + 1, n_bins)[1:]
        overall = counts.sum(axis=0)[1:-1] / counts.sum()
        for traits, cluster_counts in zip(traits_by_cluster, counts, strict=True):
            size = cluster_counts.sum()
            trait = category_trait(name, column.names, cluster_counts[1:-1] / max(size, 1), overall)
            # Require two standard errors, because a small cluster can differ by chance.
            if trait.strength * np.sqrt(size) > 2:
                traits.append(trait)
    return traits_by_cluster


def describe_clusters(
    data: TrainingData, membership: Membership, source: ColumnReader, unused_columns: list[str]
) -> list[str]:
    """Return a sentence for each cluster on its largest differences (traits) from the whole table.

    `unused_columns` are categorical columns that were not clustered, but may explain a cluster.
    """
    used = _feature_traits(data, membership)
    unused = _unused_column_traits(source, unused_columns, membership)
    summaries = [
        _join_strongest(traits, _STRONG_TRAIT, _MAX_TRAITS)
        or _join_strongest(traits, _WEAK_TRAIT, max_traits=1)
        for traits in used
    ]
    summary_counts = Counter(summaries)
    sentences = []
    for text, traits, unused_traits in zip(summaries, used, unused, strict=True):
        if summary_counts[text] > 1:  # Add detail to distinguish clusters with the same summary.
            text = _join_strongest(traits, _WEAK_TRAIT, 2 * _MAX_TRAITS)
        # Capitalise the first word, unless it is a column's name.
        text = re.sub("^(high|low|around|in) ", lambda word: word[0].capitalize(), text)
        text = text or "Close to the overall mean in every column"
        extra = _join_strongest(unused_traits, _STRONG_TRAIT, max_traits=2)
        sentences.append(f"{text}. Also more common here: {extra}." if extra else f"{text}.")
    return sentences


def _join_strongest(traits: list[Trait], min_strength: float, max_traits: int) -> str:
    """Join the phrases of the strongest traits with commas. The result can be empty."""
    strongest = sorted(traits, key=lambda trait: -trait.strength)[:max_traits]
    return ", ".join(trait.phrase for trait in strongest if trait.strength >= min_strength)


def feature_separation(data: TrainingData, membership: Membership) -> list[float]:
    """Return each feature's fraction of the between-cluster sum of squares."""
    offsets = (membership.centres - data.problem.columns.mean) * data.problem.scaling.factor
    between = (membership.observed_weights * np.square(offsets)).sum(axis=0)
    total = between.sum() or 1
    return [float(between[span].sum() / total) for _, span in with_slices(data.features)]


def typical_rows(data: TrainingData, membership: Membership) -> list[list[int]]:
    """Return each cluster's most typical rows: fewest missing values, then nearest the centre."""
    labels, k = membership.labels, len(membership.centres)
    # One missing value costs more than any distance.
    costs = data.encoded.n_missing_by_row * (1 + float(membership.squared_distances.max()))
    costs += membership.squared_distances
    typical: list[list[int]] = [[] for _ in range(k + 1)]  # The last entry collects label -1.
    for _ in range(_N_TYPICAL_ROWS):
        min_costs = np.full(k + 1, np.finfo(np.float64).max)
        np.minimum.at(min_costs, labels, costs)
        tied_rows = np.flatnonzero(costs == min_costs[labels])
        _, first_in_cluster = np.unique(labels[tied_rows], return_index=True)
        for row in tied_rows[first_in_cluster].tolist():
            typical[labels[row]].append(row)
            costs[row] = np.inf
    return typical[:k]
