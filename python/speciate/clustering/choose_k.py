"""`choose_k`, which gives the result of a sweep over k as fitted estimators."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from speciate._validation import Seed
from speciate.clustering.k_sweep.sweep import KChoice, sweep_k
from speciate.clustering.memetic import GeneticKMeans


def choose_k(
    X: Any,
    ks: Iterable[int] | None = None,
    *,
    sample_weight: Any = None,
    effort: str = "normal",
    scale: str | None = None,
    metric: str = "euclidean",
    random_state: Seed = None,
    n_threads: int | None = None,
    verbose: bool = False,
) -> KChoice[GeneticKMeans]:
    """Fit every number of clusters in `ks`, each from the one before, and score them.

    By default `ks` is 2 to 20, and on to 60 if that settles nothing; fewer for a small table.
    The other parameters are those of `GeneticKMeans`.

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
    array = template._as_array(X, reset=True)
    names = getattr(template, "feature_names_in_", None)
    choice: KChoice[Any] = sweep_k(
        array, ks, sample_weight=sample_weight, verbose=verbose, names=names, **settings
    )
    models = {
        k: GeneticKMeans(k, **settings)._adopt(found, template)
        for k, found in choice.models.items()
    }
    return replace(choice, models=models)
