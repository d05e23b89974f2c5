"""`choose_k`, which chooses the number of clusters and returns fitted estimators."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from speciate._validation import Seed
from speciate.clustering.k_sweep.sweep import KChoice, sweep_k
from speciate.clustering.memetic import GeneticKMeans


def choose_k(
    X: Any,
    ks: Iterable[int] | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    effort: str = "normal",
    scale: str | None = None,
    metric: str = "euclidean",
    random_state: Seed = None,
    n_threads: int | None = None,
    verbose: bool = False,
) -> KChoice[GeneticKMeans]:
    """Choose the number of clusters, by fitting each k in `ks` and comparing mean silhouettes.

    Each fit starts from the centres of the previous k. By default, k goes from 2 to 20 (less for
    small data sets), and on to 60 if no k stands out. See `GeneticKMeans` for other parameters.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2)) + np.repeat([[0, 0], [9, 0], [0, 9]], 100, axis=0)
    >>> choose_k(X, range(2, 8), random_state=0).best_k
    3
    """
    settings: dict[str, Any] = {
        "effort": effort,
        "scale": scale,
        "metric": metric,
        "random_state": random_state,
        "n_threads": n_threads,
    }
    template = GeneticKMeans()
    array = template._validate_input(X, reset=True)
    names = getattr(template, "feature_names_in_", None)
    choice: KChoice[Any] = sweep_k(
        array, ks, sample_weight=sample_weight, verbose=verbose, names=names, **settings
    )
    models = {
        k: GeneticKMeans(k, **settings)._store_result(result, columns_from=template)
        for k, result in choice.models.items()
    }
    return replace(choice, models=models)
