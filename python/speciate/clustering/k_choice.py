"""Choosing the number of clusters."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from speciate._validation import Seed, draw_seed, one_of, whole_number
from speciate.clustering.clarity import judge_clusters
from speciate.clustering.effort import EFFORTS
from speciate.clustering.memetic import GeneticKMeans
from speciate.clustering.problem import Problem
from speciate.clustering.progress import Progress
from speciate.clustering.search import run_search
from speciate.clustering.summary import summarise

MAX_CANDIDATES = 1_000
_LEAST_SHARE = 0.08


@dataclass(frozen=True)
class KChoice:
    """The result of `choose_k`.

    Attributes
    ----------
    best_k : the k with the highest score.
    scores : the mean silhouette for each k, from -1 to 1.
    models : a fitted `GeneticKMeans` for each k.
    clear : whether `best_k` separates the data better than it does a cloud without clusters.
    message : that verdict as a sentence.
    """

    best_k: int
    scores: dict[int, float]
    models: dict[int, GeneticKMeans] = field(repr=False)
    clear: bool
    message: str


def choose_k(
    X: Any,
    ks: Iterable[int] = range(2, 21),
    *,
    sample_weight: Any = None,
    effort: str = "normal",
    scale: str | None = None,
    random_state: Seed = None,
    n_threads: int | None = None,
    verbose: bool = False,
) -> KChoice:
    """Fit every number of clusters in `ks`, each from the one before, and score them.

    The other parameters are those of `GeneticKMeans`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2)) + np.repeat([[0, 0], [9, 0], [0, 9]], 100, axis=0)
    >>> choose_k(X, range(2, 8), random_state=0).best_k
    3
    """
    one_of("effort", effort, tuple(EFFORTS))
    candidates, seed = _candidates(ks), draw_seed("random_state", random_state)
    settings: dict[str, Any] = {"effort": effort, "scale": scale, "n_threads": n_threads}
    template = GeneticKMeans()
    problem = Problem.of(
        template._as_array(X, reset=True), sample_weight, candidates[-1], scale, n_threads
    )
    summary = summarise(problem, candidates[-1], EFFORTS[effort], seed, Progress())
    population = summary.start(candidates[0], EFFORTS[effort].population_size, seed)
    scores, models, found_centres, previous = {}, {}, {}, 0
    with Progress(verbose=verbose) as bar:
        for k in candidates:
            if previous:
                population.extend(min(k, population.n_points()))
            # The old centres have been searched for already.
            budgets = EFFORTS[effort].scaled(max((k - previous) / k, _LEAST_SHARE))
            found = run_search(population, summary, k, budgets, Progress())
            scores[k], previous = population.best_silhouette(), k
            found_centres[k] = population.best_centres()
            models[k] = GeneticKMeans(k, random_state=random_state, **settings)._adopt(
                found, template
            )
            bar.show(found.inertia_, len(models) / len(candidates))
    best_k = max(scores, key=scores.__getitem__)
    clear, message = judge_clusters(summary, found_centres[best_k], scores[best_k], seed)
    if clear and len(candidates) > 1 and best_k == candidates[-1]:
        message += " It is the largest k tried, so a larger one may be better."
    return KChoice(best_k, scores, models, clear, message)


def _candidates(ks: Iterable[int]) -> list[int]:
    if not isinstance(ks, Iterable):
        raise ValueError(
            f"ks must list the numbers of clusters to try, as range(2, 21), not {ks!r}"
        )
    listed = [whole_number("each k", k, 1) for k in islice(ks, MAX_CANDIDATES + 1)]
    if not 1 <= len(listed) <= MAX_CANDIDATES:
        raise ValueError(f"ks must hold from 1 to {MAX_CANDIDATES:,} numbers of clusters")
    return sorted(set(listed))
