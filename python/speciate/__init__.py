"""Genetic algorithms that cluster, and clustering that speeds up genetic algorithms.

Names load on first use, because scikit-learn, SciPy, pandas and matplotlib take seconds to import.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from speciate import complexity, fatigue, operators, plot, schedules
    from speciate._core import __version__
    from speciate._population import population_limit
    from speciate.clustering.choose_k import choose_k
    from speciate.clustering.classic import ClassicGeneticKMeans
    from speciate.clustering.memetic import GeneticKMeans
    from speciate.optimization.api import least_squares, minimize
    from speciate.optimization.optimizer import Optimizer
    from speciate.optimization.space import Categorical, Integer, Real
    from speciate.tables.estimator import TableKMeans, load_model

__all__ = [
    "Categorical",
    "ClassicGeneticKMeans",
    "GeneticKMeans",
    "Integer",
    "Optimizer",
    "Real",
    "TableKMeans",
    "__version__",
    "choose_k",
    "complexity",
    "fatigue",
    "least_squares",
    "load_model",
    "minimize",
    "operators",
    "plot",
    "population_limit",
    "schedules",
]

_HOMES = {
    "Categorical": "optimization.space",
    "ClassicGeneticKMeans": "clustering.classic",
    "GeneticKMeans": "clustering.memetic",
    "Integer": "optimization.space",
    "Optimizer": "optimization.optimizer",
    "Real": "optimization.space",
    "TableKMeans": "tables.estimator",
    "__version__": "_core",
    "choose_k": "clustering.choose_k",
    "least_squares": "optimization.api",
    "load_model": "tables.estimator",
    "minimize": "optimization.api",
    "population_limit": "_population",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"speciate.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"speciate.{name}")
    raise AttributeError(f"module 'speciate' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
