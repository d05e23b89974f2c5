"""`GeneticKMeans`, the estimator of the default search."""

from typing import Any

from speciate._validation import Seed
from speciate.clustering.estimator import CentreEstimator
from speciate.clustering.kmeans.problem import Clustering
from speciate.clustering.search.fit import find_clusters


class GeneticKMeans(CentreEstimator):
    """K-means by a genetic algorithm whose every child is improved by local search.

    It takes arrays, data frames, sparse matrices, memory-mapped arrays, and Dask arrays and frames.
    NaN is a gap: distances, centres and inertia go by the cells that are there.

    Parameters
    ----------
    n_clusters : the number of clusters.
    effort : "fast", "normal" or "thorough". It counts work, not time, so a seed fixes the result.
    max_time : seconds to search for, in place of the effort's rule for stopping.
    scale : None, "max" (divide each column by its largest magnitude), "range" or "standard".
    metric : "euclidean", or "cosine" to cluster the rows' directions. Centres then have length 1,
        and distances and the inertia are in 1 - cosine. It takes no `scale` and no gaps.
    size_min, size_max : limits on the rows in a cluster, or on their `sample_weight`: one number,
        or one a cluster. `labels_` and `fit_predict` obey them; `predict` gives the nearest centre.
    init : centres to start from, in the data's units, of shape (n_clusters, columns).
        Each cluster keeps the number of the one that it is nearest to.
    random_state : a seed or a NumPy generator. One seed gives one result at any thread count.
    n_threads : by default every available core, or fewer if `OMP_NUM_THREADS` says so.
    verbose : whether to show a progress bar.

    Attributes
    ----------
    cluster_centers_ : the centres, in the data's units and precision.
    labels_ : each row's nearest centre, or -1 if it has only gaps or no direction; lazy after a
        fit on Dask, and then not pickled.
    inertia_ : the weighted sum of squared distances over all rows, in the scaled space.
    n_iter_ : the number of generations.
    stop_reason_ : "converged", "budget", "max_time", or "optimal" when nothing can be gained.
    history_ : "population_size", "best_inertia" and cumulative "seconds", one entry a generation.

    Examples
    --------
    >>> GeneticKMeans(2, random_state=0).fit([[0.0], [1.0], [10.0], [11.0]]).inertia_
    1.0
    """

    # Pickles from 0.1.0 lack these.
    metric = "euclidean"
    size_min = size_max = None

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        effort: str = "normal",
        max_time: float | None = None,
        scale: str | None = None,
        metric: str = "euclidean",
        size_min: Any = None,
        size_max: Any = None,
        init: Any = None,
        random_state: Seed = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.effort = effort
        self.max_time = max_time
        self.scale = scale
        self.metric = metric
        self.size_min = size_min
        self.size_max = size_max
        self.init = init
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "cosine"
        return tags

    def _search(self, X: Any, sample_weight: Any) -> Clustering:
        return find_clusters(
            X,
            self.n_clusters,
            sample_weight=sample_weight,
            effort=self.effort,
            max_time=self.max_time,
            scale=self.scale,
            metric=self.metric,
            size_min=self.size_min,
            size_max=self.size_max,
            init=self.init,
            random_state=self.random_state,
            n_threads=self.n_threads,
            verbose=self.verbose,
        )
