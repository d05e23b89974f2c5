"""A search that is carried from each number of clusters to the next, and scores every one."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np

from speciate._validation import Seed, draw_seed, whole_number
from speciate.clustering.data.block import is_sparse
from speciate.clustering.data.scaling import Scaling
from speciate.clustering.k_sweep.clarity import Verdict, judge_clusters
from speciate.clustering.k_sweep.silhouette import hashed, mean_silhouettes, scaled_rows
from speciate.clustering.k_sweep.valleys import Partition, joined
from speciate.clustering.kmeans.problem import Clustering, Problem
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.coreset import make_coreset
from speciate.clustering.search.effort import Effort
from speciate.clustering.search.fit import descend, run_search, search_from

MAX_CANDIDATES = 1_000
_FEW, _MANY = 20, 60  # the most clusters that are tried unasked, at first and at all
_USEFUL = 10  # and the most that are chosen where none are clear
# The old centres have been searched for already, so a k gets the new ones' share of the effort,
# but no less than this.
_LEAST_SHARE = 0.08
# Splitting off an outlier scores highest and is no clear clustering, so the next peaks are tried.
_PEAKS_JUDGED = 3
# Scores that differ by less are a tie.
_TIE = 0.015
# More clusters are tried unless the scores have fallen this far from their best.
_LEAD = 0.05
_TIES_NAMED = 5
_ASTRAY = 0.02
_JOINED = 8  # Groups that lie apart are looked for by joining so many clusters.
# No k stands out if more than so many others tie with it that differ from it by this factor.
_FEW_RIVALS, _RIVAL = 2, 1.3

Model = TypeVar("Model")


@dataclass(frozen=True)
class KChoice(Generic[Model]):
    """The result of `choose_k`.

    Attributes
    ----------
    best_k : the highest peak of the scores whose clusters are clear, or else the highest (of
        the first 10, by default).
    scores : the mean silhouette for each k, from -1 to 1.
    models : a fitted `GeneticKMeans` for each k. That of `best_k` has had the full effort.
    clear : whether the clusters of `best_k` are in the data, and not just cut out of one cloud.
    message : that verdict in sentences.
    ties : the other k that score about as well.
    lone_columns : the columns that make the splits, if one alone makes each.
    inertias : the inertia for each k.
    """

    best_k: int
    scores: dict[int, float]
    models: dict[int, Model] = field(repr=False)
    clear: bool
    message: str
    ties: tuple[int, ...] = ()
    lone_columns: tuple[str, ...] = ()
    inertias: dict[int, float] | None = field(default=None, repr=False)


def sweep_k(
    X: Any,
    ks: Iterable[int] | None,
    *,
    sample_weight: Any = None,
    effort: str = "normal",
    scale: str | Scaling | None = None,
    metric: str = "euclidean",
    random_state: Seed = None,
    n_threads: int | None = None,
    verbose: bool = False,
    names: Sequence[str] | None = None,
    only_best: bool = False,
) -> KChoice[Clustering]:
    """Do the work of `choose_k` on an array.

    Columns with the same one of the `names` count as one. With `only_best`, the other k get no
    model, which spares their passes over all rows.
    """
    budgets, seed = Effort.named(effort), draw_seed("random_state", random_state)
    first = _candidates(_default_ks(X.shape[0]) if ks is None else ks)
    problem = Problem.of(X, sample_weight, first[-1], scale, n_threads, metric)
    names = [f"column {at}" for at in range(X.shape[1])] if names is None else list(names)
    sweep = _Sweep(problem, first, budgets, seed, names, only_best)
    # More clusters than distinct rows are tried only if they are asked for.
    most = min(_MANY, X.shape[0] // 10, sweep.n_distinct)
    first = first if ks is not None else [k for k in first if k <= max(sweep.n_distinct, 2)]
    sweep.extend(first, verbose)
    best_k, verdict = sweep.best()
    more = range(first[-1] + 1, most + 1)
    stands_out = (
        best_k <= 0.75 * first[-1] and sweep.scores[first[-1]] < sweep.scores[best_k] - _LEAD
    )
    if ks is None and more and not (verdict.clear and stands_out):
        sweep.extend(more, verbose)
        best_k, verdict = sweep.best()
    if apart := sweep.groups_apart(sweep.scores[best_k] + _TIE if verdict.clear else -1):
        best, verdict = apart
        best_k = len(best.cluster_centers_)
    else:
        if ks is None and not verdict.clear:  # Without evidence, many clusters serve nobody.
            best_k = max(first[: _USEFUL - 1], key=sweep.scores.__getitem__)
            verdict = sweep.verdict(best_k)
        start = sweep.fits[best_k].cluster_centers_
        best = search_from(problem, best_k, budgets, seed, Progress(), start)
    is_not_lowest = apart and best.inertia_ > (1 + _TIE) * sweep.fits[best_k].inertia_
    sweep.score({best_k: best})
    scores, fits = sweep.scores, sweep.fits
    ties = sweep.ties(best_k)
    lone = tuple(names[at] for at in verdict.lone_columns)
    message = _message(best_k, scores, verdict, ties, lone)
    if is_not_lowest:
        message += " The clusters follow that space; a fit with this k alone would cut elsewhere."
    inertias = {k: fit.inertia_ for k, fit in fits.items()}
    models = {best_k: best} if only_best else fits
    return KChoice(best_k, scores, models, verdict.clear, message, tuple(ties), lone, inertias)


class _Sweep:
    """The fits so far, with their scores and verdicts on the rows of one coreset."""

    def __init__(
        self,
        problem: Problem,
        ks: list[int],
        effort: Effort,
        seed: int,
        names: list[str],
        only_best: bool,
    ) -> None:
        self.fits: dict[int, Clustering] = {}
        self.scores: dict[int, float] = {}
        self._effort, self._seed, self._verdicts = effort, seed, dict[int, Verdict]()
        self._coreset = make_coreset(problem, ks[-1], effort, seed, Progress())
        self._own = self._coreset.own_problem()
        self._target = self._own if only_best else problem
        self._population = self._coreset.start(ks[0], effort.population_size, seed)
        self.n_distinct = self._population.n_points()
        values, weights = self._coreset.given.whole.values, self._coreset.given.weights
        self._weights = np.ones(values.shape[0]) if weights is None else weights
        self._scored_rows = scaled_rows(values, problem.scaling)
        self._rows = hashed(self._scored_rows)
        first_of = {name: at for at, name in reversed(list(enumerate(names)))}
        # Sparse columns have lost their places, and none of them is dense enough to split alone.
        self._sources = np.array([first_of[name] for name in names])
        if is_sparse(values):
            self._sources = np.zeros(self._rows.shape[1], np.intp)

    def extend(self, ks: Sequence[int], verbose: bool) -> None:
        """Fit and score larger k."""
        coreset, size, fits = self._coreset, self._effort.population_size, {}
        previous = max(self.fits, default=0)
        with Progress(verbose=verbose) as bar:
            for k in ks:
                if previous:
                    self._population.extend(min(k, self.n_distinct))
                    if self._population.is_unresolved():
                        self._population = coreset.start(k, size, self._seed)
                part = self._effort.scaled(max((k - previous) / k, _LEAST_SHARE), refills=0)
                fits[k] = run_search(self._target, self._population, coreset, k, part, Progress())
                previous = k
                bar.show(fits[k].inertia_, len(fits) / len(ks))
        self.score(fits)

    def groups_apart(self, to_beat: float) -> tuple[Clustering, Verdict] | None:
        """Return centres for groups with empty space between them, if they score over `to_beat`.

        The lowest inertia may cut a large group in two, and leave a small one beside a half.
        """
        many = max((k for k in self.fits if k <= _JOINED), default=0)
        if many < 3 or self._coreset.given.sparse:
            return None
        fine, threads = self._partition(self.fits[many]), self._own.rows.n_threads
        labels = joined(fine)
        if not 1 < labels.max() + 1 < many or labels.max() + 1 not in self.fits:
            return None
        if mean_silhouettes(self._rows, self._weights, [labels], threads)[0] <= to_beat:
            return None
        groups = Partition.of(fine.rows, self._weights, labels)
        if not (verdict := judge_clusters(groups, self._sources, True, self._seed, threads)).clear:
            return None
        centres = self._own.scaling.restore(groups.centres + np.nanmean(self._rows, axis=0))
        fit = descend(self._coreset.problem, centres, self._effort)
        if (astray := np.average(self._labels(fit) != labels, weights=self._weights)) > _ASTRAY:
            reason = f"and there is nearly empty space between that many groups, but {astray:.0%}"
            verdict = verdict._replace(
                reason=f"{reason} of the rows are nearer to another's centre"
            )
        return fit, verdict

    def best(self) -> tuple[int, Verdict]:
        """Return the highest peak that is clear, or else the highest."""
        peaks = _peaks(self.scores)[:_PEAKS_JUDGED]
        best_k = next((k for k in peaks if self.verdict(k).clear), peaks[0])
        return best_k, self.verdict(best_k)

    def score(self, fits: dict[int, Clustering]) -> None:
        """Keep and score `fits`."""
        labels = [self._labels(fit) for fit in fits.values()]
        scores = mean_silhouettes(
            self._scored_rows, self._weights, labels, self._own.rows.n_threads
        )
        self.fits |= fits
        self._verdicts.clear()
        self.scores |= zip(fits, scores.tolist(), strict=True)

    def _labels(self, fit: Clustering) -> Any:
        return self._own.centres(fit.cluster_centers_).nearest(self._own.rows)

    def _partition(self, fit: Clustering) -> Partition:
        labels = np.unique(self._labels(fit), return_inverse=True)[1]
        return Partition.of(self._rows - np.nanmean(self._rows, axis=0), self._weights, labels)

    def ties(self, k: int, within: float = _TIE) -> list[int]:
        """Return the other k that score about as well."""
        return [
            other
            for other, score in self.scores.items()
            if other != k and abs(score - self.scores[k]) < within
        ]

    def verdict(self, k: int) -> Verdict:
        """Judge the clusters of one k."""
        if k not in self._verdicts:
            found = self._partition(self.fits[k])
            threads = self._own.rows.n_threads
            # Among dozens of k, one will lead by a little through chance alone.
            ties = self.ties(k, _TIE if k <= _FEW else _LEAD)
            rivals = [other for other in ties if not k / _RIVAL < other < k * _RIVAL]
            self._verdicts[k] = judge_clusters(
                found, self._sources, len(rivals) > _FEW_RIVALS, self._seed, threads
            )
        return self._verdicts[k]


def _message(
    best_k: int, scores: dict[int, float], verdict: Verdict, ties: list[int], lone: Sequence[str]
) -> str:
    said = "The clusters are clear" if verdict.clear else "The data show no clear clusters"
    message = f"{said}: the best k, {best_k}, scores {scores[best_k]:.2f}, {verdict.reason}."
    if lone:
        which = "the split" if len(lone) == 1 else "each split"
        message += f" One column alone makes {which}: {', '.join(lone)}."
    if ties:
        closest = sorted(sorted(ties, key=lambda k: -scores[k])[:_TIES_NAMED])
        others = f" and {len(ties) - len(closest)} more" if len(ties) > len(closest) else ""
        message += f" Nearly tied with it: k = {', '.join(map(str, closest))}{others}."
    if verdict.clear and min(scores) < best_k == max(scores):
        message += " It is the largest k tried, so a larger one may be better."
    if verdict.clear and 2 < min(scores) == best_k < max(scores):
        message += " It is the smallest k tried, so a smaller one may be better."
    return message


def _default_ks(n_rows: int) -> range:
    """Return the k to try unasked. A silhouette means little unless clusters have a few rows."""
    return range(2, min(_FEW, max(n_rows // 3, 2)) + 1)


def _peaks(scores: dict[int, float]) -> list[int]:
    """The k that score higher than the one before and no lower than the next, best first."""
    padded = [-math.inf, *scores.values(), -math.inf]
    peaks = [k for place, k in enumerate(scores) if padded[place] < scores[k] >= padded[place + 2]]
    return sorted(peaks, key=lambda k: -scores[k])


def _candidates(ks: Iterable[int]) -> list[int]:
    if not isinstance(ks, Iterable):
        raise ValueError(
            f"ks must list the numbers of clusters to try, as range(2, 21), not {ks!r}"
        )
    listed = [whole_number("each k", k, 1) for k in islice(ks, MAX_CANDIDATES + 1)]
    if not 1 <= len(listed) <= MAX_CANDIDATES:
        raise ValueError(f"ks must hold from 1 to {MAX_CANDIDATES:,} numbers of clusters")
    return sorted(set(listed))
