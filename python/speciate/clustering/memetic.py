"""`GeneticKMeans`, the default estimator. It uses a memetic algorithm."""

from inspect import signature
from typing import Any

from numpy.typing import ArrayLike

from speciate._validation import Seed
from speciate.clustering.data.rows import InputArray
from speciate.clustering.estimator import CentreEstimator
from speciate.clustering.kmeans.problem import Clustering
from speciate.clustering.search.fit import find_clusters


class GeneticKMeans(CentreEstimator):
    """K-means clustering by a genetic algorithm that improves every child by local search.

    It accepts arrays, data frames, sparse matrices, memory-mapped arrays, and Dask arrays and
    frames. NaN is a missing value: distances, centres and inertia use only the observed values.

    Parameters
    ----------
    n_clusters : the number of clusters.
    effort : "fast", "normal" or "thorough". It limits work and not time, so fits are reproducible.
    max_time : the number of seconds to search for. It replaces the stopping rule of `effort`.
    scale : None, "max" (divide each column by its largest magnitude), "range" or "standard".
    metric : "euclidean", or "cosine" to cluster the directions of the rows. With "cosine", centres
        have length 1, distances are 1 - cosine, and `scale` and partly missing rows are rejected.
    size_min, size_max : limits on the number of rows in a cluster, or on their total
        `sample_weight`. Each is one number, or one for each cluster. `labels_` and `fit_predict`
        satisfy the limits, but `predict` returns the nearest centre.
    init : initial centres of shape (n_clusters, n_features), in the data's units. Each final
        cluster gets the index of the initial centre that it is nearest to.
    random_state : a seed or a NumPy generator. The result does not depend on `n_threads`.
    n_threads : the number of threads. By default, all available cores, up to `OMP_NUM_THREADS`.
    verbose : whether to show a progress bar.

    Attributes
    ----------
    cluster_centers_ : shape (n_clusters, n_features), in the data's units and precision.
    labels_ : the cluster of each row. It is -1 for a row of all NaN, or of all zeros with "cosine".
        After a fit on Dask input, it is a lazy array and is not pickled.
    inertia_ : the weighted sum of squared distances from the rows to their centres, after scaling.
    n_iter_ : the number of generations.
    stop_reason_ : "converged", "budget", "max_time", or "optimal" if no improvement is possible.
    history_ : the arrays "population_size", "best_inertia" and "seconds" (cumulative), with one
        entry for each generation.

    Examples
    --------
    >>> GeneticKMeans(2, random_state=0).fit([[0.0], [1.0], [10.0], [11.0]]).inertia_
    1.0
    """

    # Defaults for pickles from release 0.1.0, which lack these attributes.
    metric = "euclidean"
    size_min: ArrayLike | None = None
    size_max: ArrayLike | None = None

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        effort: str = "normal",
        max_time: float | None = None,
        scale: str | None = None,
        metric: str = "euclidean",
        size_min: ArrayLike | None = None,
        size_max: ArrayLike | None = None,
        init: ArrayLike | None = None,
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

    def _search(self, X: InputArray, sample_weight: ArrayLike | None) -> Clustering:
        parameters = {name: getattr(self, name) for name in _PARAMETER_NAMES}
        return find_clusters(X, sample_weight=sample_weight, **parameters)


_PARAMETER_NAMES = tuple(signature(GeneticKMeans).parameters)  # without those of any subclass
