"""The sweep over k: fit each k starting from the previous solution, score it, and pick the best."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from speciate._validation import Seed, check_integer, draw_seed
from speciate.clustering.data.block import Labels
from speciate.clustering.data.rows import InputArray
from speciate.clustering.data.scaling import Scaling
from speciate.clustering.k_sweep.clarity import Clarity, Partition, assess_clarity, merge_touching
from speciate.clustering.k_sweep.silhouette import hash_to_dense, mean_silhouettes, scale_rows
from speciate.clustering.kmeans.problem import Clustering, Problem
from speciate.clustering.kmeans.progress import Progress
from speciate.clustering.search.coreset import make_coreset
from speciate.clustering.search.effort import Effort
from speciate.clustering.search.fit import evolve_and_refine, lloyd_only, solve_problem

MAX_CANDIDATES = 1_000
_INITIAL_MAX_K = 20  # the end of the default range of k
_EXTENDED_MAX_K = 60  # its end if no smaller k stands out
_MAX_UNCLEAR_K = 10  # by default, the largest k that is chosen if there are no clear clusters
_TIE_TOLERANCE = 0.015  # Two silhouettes that differ by less than this are tied.
_CLEAR_LEAD = 0.05  # A silhouette is clearly higher than another if it leads by this much.

FittedModel = TypeVar("FittedModel")


@dataclass(frozen=True)
class KChoice(Generic[FittedModel]):
    """The result of `choose_k`.

    Attributes
    ----------
    best_k : the k at the highest peak of `scores` whose clusters are clear, or else the k with the
        highest score, by default up to 10. Groups with almost no rows between them override this
        choice, unless a clear peak scores about as well or better.
    scores : the mean silhouette for each k, from -1 to 1.
    models : a fitted `GeneticKMeans` for each k. Only the one for `best_k` gets the full effort.
    clear : whether the clusters of `best_k` are real groups, and not an arbitrary division.
    message : a summary of the result in sentences.
    ties : the other values of k that score about as well as `best_k`.
    lone_columns : the columns that separate the clusters, if each pair of adjacent clusters is
        separated by a single column. Otherwise it is empty.
    inertias : the inertia for each k.
    """

    best_k: int
    scores: dict[int, float]
    models: dict[int, FittedModel] = field(repr=False)
    clear: bool
    message: str
    ties: tuple[int, ...] = ()
    lone_columns: tuple[str, ...] = ()
    inertias: dict[int, float] | None = field(default=None, repr=False)


def sweep_k(
    X: InputArray,
    ks: Iterable[int] | None,
    *,
    sample_weight: ArrayLike | None = None,
    effort: str = "normal",
    scale: str | Scaling | None = None,
    metric: str = "euclidean",
    random_state: Seed = None,
    n_threads: int | None = None,
    verbose: bool = False,
    names: Sequence[str] | None = None,
    only_best: bool = False,
) -> KChoice[Clustering]:
    """Fit each k in `ks`, choose one by mean silhouette as `KChoice.best_k` says, and refit it.

    Most parameters are those of `choose_k`. Columns with equal `names` count as one input column.
    With `only_best`, only the best k gets a model, which saves passes over all the rows.
    """
    budgets = Effort.named(effort)
    seed = draw_seed("random_state", random_state)
    if ks is None:  # Allow for three rows in each cluster, because tiny clusters score unreliably.
        candidates = list(range(2, min(_INITIAL_MAX_K, max(X.shape[0] // 3, 2)) + 1))
    else:
        candidates = _checked_ks(ks)
    problem = Problem.from_data(X, sample_weight, candidates[-1], scale, n_threads, metric)
    names = [f"column {index}" for index in range(X.shape[1])] if names is None else list(names)
    sweep = _Sweep(problem, candidates, budgets, seed, names, only_best)
    if ks is None:
        sweep.fit_default_ks(candidates, X.shape[0], verbose)
    else:
        sweep.fit_ks(candidates, verbose)
    best_k = sweep.best_peak()
    clarity = sweep.clarity(best_k)

    # The inertia can miss well-separated groups, which then override the silhouette's peak.
    groups = sweep.find_separated_groups(peak_k=best_k)
    is_k_limited = groups is None and ks is None and not clarity.is_clear
    has_higher_inertia = False
    if groups is not None:
        best_fit, clarity = groups
        best_k = len(best_fit.cluster_centers_)
        has_higher_inertia = best_fit.inertia_ > 1.015 * sweep.fits[best_k].inertia_  # by 1.5%
    else:
        if is_k_limited:
            # Without evidence for clusters, a large k is not useful.
            small_ks = [k for k in sweep.scores if k <= _MAX_UNCLEAR_K]
            best_k = max(small_ks, key=lambda k: sweep.scores[k])
            clarity = sweep.clarity(best_k)
        centres = sweep.fits[best_k].cluster_centers_
        best_fit = solve_problem(problem, best_k, budgets, seed, Progress(), centres)
    sweep.add_fits({best_k: best_fit})

    ties = tuple(sweep.ties(best_k))
    columns = tuple(names[index] for index in clarity.separating_columns)
    message = _describe_choice(sweep, best_k, clarity, columns, is_k_limited)
    if has_higher_inertia:
        message += (
            " The clusters were chosen to follow the nearly empty space between groups of rows, not"
            " to minimise the inertia. A fit with k fixed at this value would have a lower inertia,"
            " but would divide the rows differently."
        )
    inertias = {k: fit.inertia_ for k, fit in sweep.fits.items()}
    models = {best_k: best_fit} if only_best else sweep.fits
    return KChoice(best_k, sweep.scores, models, clarity.is_clear, message, ties, columns, inertias)


class _Sweep:
    """The fits of a sweep so far. They are all scored and assessed on the same coreset."""

    def __init__(
        self,
        problem: Problem,
        ks: list[int],
        effort: Effort,
        seed: int,
        names: list[str],
        only_best: bool,
    ) -> None:
        """Draw one coreset for all `ks`. With `only_best`, fits are refined on it, not all rows."""
        self.fits: dict[int, Clustering] = {}
        self.scores: dict[int, float] = {}
        self._clarity_cache: dict[int, Clarity] = {}
        self._effort = effort
        self._seed = seed
        self._n_threads = problem.rows.n_threads
        self._coreset = make_coreset(problem, ks[-1], effort, seed, Progress())
        self._coreset_problem = self._coreset.as_problem()
        self._problem_to_fit = self._coreset_problem if only_best else problem
        self._population = self._coreset.initial_population(ks[0], effort.population_size, seed)
        self.n_distinct_rows = self._population.n_points()
        rows = self._coreset.original_rows
        self._weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
        self._scaled_rows = scale_rows(rows.single_block.values, problem.scaling)
        self._dense_rows = hash_to_dense(self._scaled_rows)
        # Each column maps to the first column of the same name. Sparse columns have been dropped
        # or hashed, and none is dense enough to separate clusters, so they all count as one.
        first_index = {name: index for index, name in reversed(list(enumerate(names)))}
        self._source_columns = np.array([first_index[name] for name in names])
        if rows.is_sparse:
            self._source_columns = np.zeros(self._dense_rows.shape[1], np.intp)

    def fit_ks(self, ks: Sequence[int], verbose: bool) -> None:
        """Fit and score increasing values of k, by adding centres to the current population."""
        coreset, size = self._coreset, self._effort.population_size
        fits = {}
        previous_k = max(self.fits, default=0)  # 0 until the first fit
        with Progress(verbose=verbose) as progress:
            for k in ks:
                if previous_k:
                    self._population.extend(min(k, self.n_distinct_rows))
                    if self._population.needs_more_precision():  # Rounding hides the inertia.
                        self._population = coreset.initial_population(k, size, self._seed)
                fraction = max((k - previous_k) / k, 0.08)  # Only the new centres need a search.
                effort = replace(self._effort.scaled(fraction), imputation_rounds=0)
                fits[k] = evolve_and_refine(
                    self._problem_to_fit, self._population, coreset, k, effort, Progress()
                )
                previous_k = k
                progress.update_bar(fits[k].inertia_, len(fits) / len(ks))
        self.add_fits(fits)

    def add_fits(self, fits: dict[int, Clustering]) -> None:
        """Store fits by their k, and compute their mean silhouettes."""
        labelings = [self._coreset_labels(fit) for fit in fits.values()]
        scores = mean_silhouettes(self._scaled_rows, self._weights, labelings, self._n_threads)
        self.fits |= fits
        self.scores |= zip(fits, scores.tolist(), strict=True)
        self._clarity_cache.clear()

    def fit_default_ks(self, ks: list[int], n_rows: int, verbose: bool) -> None:
        """Fit `ks`. Continue to larger k, unless a clear peak stands out well before the last k."""
        ks = [k for k in ks if k <= max(self.n_distinct_rows, 2)]
        self.fit_ks(ks, verbose)
        peak_k, last_k = self.best_peak(), ks[-1]
        has_dropped = self.scores[last_k] < self.scores[peak_k] - _CLEAR_LEAD
        stands_out = self.clarity(peak_k).is_clear and peak_k <= 0.75 * last_k and has_dropped
        max_k = min(_EXTENDED_MAX_K, n_rows // 10, self.n_distinct_rows)
        if max_k > last_k and not stands_out:
            self.fit_ks(range(last_k + 1, max_k + 1), verbose)

    def best_peak(self) -> int:
        """Return the k of the highest silhouette peak with clear clusters, or else the highest."""
        scores = self.scores
        padded = [-math.inf, *scores.values(), -math.inf]  # lets the first and last k be peaks
        peaks = [k for i, k in enumerate(scores, 1) if padded[i - 1] < padded[i] >= padded[i + 1]]
        peaks.sort(key=lambda k: -scores[k])
        # Try three peaks, because the highest may only split off an outlier.
        return next((k for k in peaks[:3] if self.clarity(k).is_clear), peaks[0])

    def ties(self, k: int, tolerance: float = _TIE_TOLERANCE) -> list[int]:
        """Return the other values of k whose silhouette is within `tolerance` of that of `k`."""
        scores = self.scores
        return [tie for tie in scores if tie != k and abs(scores[tie] - scores[k]) < tolerance]

    def clarity(self, k: int) -> Clarity:
        """Assess whether the clusters for `k` are real groups, and not an arbitrary division."""
        if k not in self._clarity_cache:
            # Among dozens of candidates, one leads slightly by chance, so require a larger lead.
            ties = self.ties(k, _TIE_TOLERANCE if k <= _INITIAL_MAX_K else _CLEAR_LEAD)
            # It counts against `k` if very different values of k have nearly its silhouette.
            distant_ties = [tied_k for tied_k in ties if not k / 1.3 < tied_k < k * 1.3]
            partition = self._coreset_partition(self.fits[k])
            self._clarity_cache[k] = self._assess(partition, has_distant_ties=len(distant_ties) > 2)
        return self._clarity_cache[k]

    def find_separated_groups(self, peak_k: int) -> tuple[Clustering, Clarity] | None:
        """Look for groups with almost no rows between them, by merging up to 8 touching clusters.

        The lowest inertia can miss such groups: it may split a large group in two, and merge a
        small group into one half. Return None if there are none, or a clear `peak_k` is as good.
        """
        fine_k = max((k for k in self.fits if k <= 8), default=0)  # the k whose clusters to merge
        if fine_k < 3 or self._coreset.original_rows.is_sparse:
            return None
        fine_partition = self._coreset_partition(self.fits[fine_k])
        labels = merge_touching(fine_partition)
        n_groups = labels.max() + 1
        if not 1 < n_groups < fine_k or n_groups not in self.fits:
            return None
        (score,) = mean_silhouettes(self._dense_rows, self._weights, [labels], self._n_threads)
        if self.clarity(peak_k).is_clear and score <= self.scores[peak_k] + _TIE_TOLERANCE:
            return None
        groups = Partition.from_labels(fine_partition.rows, self._weights, labels)
        # The flag disables the silhouette's evidence, so only empty space can make groups clear.
        clarity = self._assess(groups, has_distant_ties=True)
        if not clarity.is_clear:
            return None
        problem = self._coreset.problem
        scaled_centres = groups.centres + np.nanmean(self._dense_rows, axis=0)
        fit = lloyd_only(problem, problem.scaling.inverse_transform(scaled_centres), self._effort)
        misassigned = np.average(self._coreset_labels(fit) != labels, weights=self._weights)
        if misassigned > 0.02:
            clarity = clarity._replace(
                reason="the rows form groups with nearly empty space between them, although "
                f"k-means assigns {misassigned:.0%} of the rows to another group's centre, "
                "which is nearer than their own"
            )
        return fit, clarity

    def _assess(self, partition: Partition, has_distant_ties: bool) -> Clarity:
        sources = self._source_columns
        return assess_clarity(partition, sources, has_distant_ties, self._seed, self._n_threads)

    def _coreset_labels(self, fit: Clustering) -> Labels:
        """Return the nearest centre of `fit` for each row of the coreset."""
        problem = self._coreset_problem
        return np.asarray(problem.centres(fit.cluster_centers_).nearest(problem.rows))

    def _coreset_partition(self, fit: Clustering) -> Partition:
        """Partition the coreset's mean-centred rows as `fit` does, dropping any empty clusters."""
        _, labels = np.unique(self._coreset_labels(fit), return_inverse=True)
        centred_rows = self._dense_rows - np.nanmean(self._dense_rows, axis=0)
        return Partition.from_labels(centred_rows, self._weights, labels)


def _describe_choice(
    sweep: _Sweep, best_k: int, clarity: Clarity, columns: Sequence[str], is_k_limited: bool
) -> str:
    """Return the sentences of `KChoice.message`. `columns` are those that separate the clusters."""
    scores, ties = sweep.scores, sweep.ties(best_k)
    verdict = "The clusters are clear" if clarity.is_clear else "The data show no clear clusters"
    sentences = [
        f"{verdict}, because {clarity.reason}.",
        f"The chosen k is {best_k}, with a mean silhouette of {scores[best_k]:.2f}.",
    ]
    if ties:
        best_ties = sorted(ties, key=lambda k: -scores[k])[:5]
        tied_ks = ", ".join(map(str, sorted(best_ties)))
        if len(ties) > len(best_ties):
            tied_ks += f" and {len(ties) - len(best_ties)} more"
        sentences.append(
            f"The silhouette is nearly the same for k = {tied_ks} as for the chosen k."
        )
    top_k = max(scores, key=lambda k: scores[k])
    if is_k_limited and top_k > _MAX_UNCLEAR_K:  # For lack of clear clusters, k was capped.
        sentences.append(
            f"The highest silhouette is {scores[top_k]:.2f}, at k = {top_k}, but a k above "
            f"{_MAX_UNCLEAR_K} is chosen only if its clusters are clearly separated."
        )
    elif top_k != best_k and top_k not in ties:
        sentences.append(
            f"The highest silhouette is {scores[top_k]:.2f}, at k = {top_k}, but k = {best_k} was "
            "chosen because the choice also depends on how clearly the clusters are separated."
        )
    names = ", ".join(columns)
    if len(columns) == 1:
        sentences.append(f"The rows are divided mainly by one column: {names}.")
    elif columns:
        sentences.append(f"Adjacent clusters differ mainly in one of these columns: {names}.")
    if clarity.is_clear and min(scores) < best_k == max(scores) < sweep.n_distinct_rows:
        sentences.append("The chosen k is the largest k tried, so a larger one may be better.")
    if clarity.is_clear and 2 < min(scores) == best_k < max(scores):
        sentences.append("The chosen k is the smallest k tried, so a smaller one may be better.")
    return " ".join(sentences)


def _checked_ks(ks: Iterable[int]) -> list[int]:
    if not isinstance(ks, Iterable):
        raise ValueError(f"ks must list the values of k, such as range(2, 21), but got {ks!r}.")
    values = [check_integer("Each k to try", k, 1) for k in islice(ks, MAX_CANDIDATES + 1)]
    if not 1 <= len(values) <= MAX_CANDIDATES:
        count = f"more than {MAX_CANDIDATES:,}" if values else "none"
        raise ValueError(f"Expected 1 to {MAX_CANDIDATES:,} values of k to try, but got {count}.")
    return sorted(set(values))
