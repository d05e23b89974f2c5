"""What sets each cluster apart, which columns part them, and which rows are typical."""

import re
from collections import Counter
from typing import Any

import numpy as np

from speciate._validation import FloatArray
from speciate.clustering.data.scaling import ColumnStatistics
from speciate.clustering.kmeans.assignment import Assignment
from speciate.tables.features import MOST_CATEGORIES, Feature, Trait, category_trait, name_of, spans
from speciate.tables.source import Source

_MOST_TRAITS, _MOST_SIDE_TRAITS, TYPICAL_ROWS = 3, 2, 3
_FEATURES_WEIGHED = 20
_LACKING = 0.25  # a cluster with this much more of gaps in a column is said to lack it
# In standard deviations: a trait that is worth naming, and one that is if there is no other.
_MARKED, _SLIGHT = 0.4, 0.1


def sentences(
    features: list[Feature],
    found: Assignment,
    columns: ColumnStatistics,
    excess: FloatArray,
    side_traits: list[list[Trait]],
) -> list[str]:
    """Return a sentence for each cluster. `side_traits` are of columns that do not form them.

    `excess` is the weighted sum of what was taken off far values, by cluster and feature.
    """
    places, traits = spans(features), list[list[Trait]]()
    starts = [span.start for span in places]
    variance = np.where(columns.variance > 0, columns.variance, 1)
    cells = np.broadcast_to(found.totals.cell_weights, found.centres.points.shape)[:, starts]
    has = cells.sum(axis=0) / found.totals.weights.sum()
    weights = np.where(found.totals.weights > 0, found.totals.weights, 1)
    for centre, n_cells, n_rows, beyond in zip(
        found.centres.points, cells, weights, excess, strict=True
    ):
        offsets = np.maximum.reduceat(np.square(centre - columns.mean) / variance, starts)
        likeliest = np.argsort(-offsets, kind="stable")
        traits.append([])
        # A column that most rows lack does not describe them.
        for at in likeliest[2 * n_cells[likeliest] > n_rows][:_FEATURES_WEIGHED]:
            own = [each[places[at]] for each in (centre, columns.mean, columns.variance)]
            own += [beyond[at] / n_cells[at]] if beyond[at] else []  # which only numbers have
            traits[-1].append(features[at].trait(*own))
        at = int((lack := has - n_cells / n_rows).argmax())
        if lack[at] > _LACKING:
            shares = f"{1 - n_cells[at] / n_rows:.0%} against {1 - has[at]:.0%}"
            traits[-1].append(Trait(2 * lack[at], f"no {name_of(features[at])} ({shares})"))
    mains = [_phrases(own, _MARKED, _MOST_TRAITS) or _phrases(own, _SLIGHT, 1) for own in traits]
    repeats, said = Counter(mains), []
    for main, own, sides in zip(mains, traits, side_traits, strict=True):
        main = main if repeats[main] == 1 else _phrases(own, _SLIGHT, 2 * _MOST_TRAITS)
        # A column's name keeps its letter case.
        main = re.sub("^(high|low|around|no|in) ", lambda word: word[0].capitalize(), main)
        main = main or "Close to the overall mean in every column"
        also = _phrases(sides, _MARKED, _MOST_SIDE_TRAITS)
        said.append(f"{main}; often {also}." if also else f"{main}.")
    return said


def _phrases(traits: list[Trait], least: float, most: int) -> str:
    strongest = sorted(traits, key=lambda trait: -trait.strength)[:most]
    return ", ".join(trait.phrase for trait in strongest if trait.strength >= least)


def side_traits(source: Source, names: list[str], labels: Any, k: int) -> list[list[Trait]]:
    """Return for each cluster how it differs in each of the named columns of categories."""
    traits: list[list[Trait]] = [[] for _ in range(k)]
    for name in names:
        categories, places = source.levels(name)
        if not (width := min(len(categories), MOST_CATEGORIES)):
            continue
        # A row and a column more for gaps, and a column for all the rare categories.
        cells = (labels + 1) * (width + 2) + np.minimum(places, width) + 1
        counts = np.bincount(cells, minlength=(k + 1) * (width + 2)).reshape(k + 1, -1)[1:]
        overall = counts.sum(axis=0)[1:] / counts.sum()
        for own, row in zip(traits, counts, strict=True):
            trait = category_trait(
                name, categories, (row[1:] / max(row.sum(), 1))[:width], overall[:width]
            )
            # A few rows differ from the rest by chance.
            own += [trait] if trait.strength * np.sqrt(row.sum()) > 2 else []
    return traits


def separation(
    features: list[Feature], found: Assignment, columns: ColumnStatistics
) -> list[float]:
    """Return each feature's share of the sum of squares between the clusters."""
    offsets = (found.centres.points - columns.mean) * found.centres.scaling.factor
    between = (found.totals.cell_weights * np.square(offsets)).sum(axis=0)
    return [float(between[span].sum() / (between.sum() or 1)) for span in spans(features)]


def typical_rows(labels: Any, squares: FloatArray, gaps: Any, k: int) -> list[list[int]]:
    """Return the rows nearest to each centre, among those with the fewest gaps."""
    costs = gaps * (1 + float(squares.max()))
    costs += squares
    typical: list[list[int]] = [[] for _ in range(k + 1)]  # the last is for rows without a cluster
    for _ in range(TYPICAL_ROWS):
        least = np.full(k + 1, np.finfo(np.float64).max)
        np.minimum.at(least, labels, costs)
        rows = np.flatnonzero(costs == least[labels])
        rows = rows[np.unique(labels[rows], return_index=True)[1]]
        costs[rows] = np.inf
        for row in rows.tolist():
            typical[labels[row]].append(row)
    return typical[:k]
