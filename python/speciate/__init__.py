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
    from speciate.optimization.api import calibrate, least_squares, minimize, pareto
    from speciate.optimization.goal.outcome import Outcome
    from speciate.optimization.journal.loading import load_journal
    from speciate.optimization.optimizer import Optimizer
    from speciate.optimization.parameters import Categorical, Integer, Real, Share
    from speciate.tables.estimator import TableKMeans, load_model

__all__ = [
    "Categorical",
    "ClassicGeneticKMeans",
    "GeneticKMeans",
    "Integer",
    "Optimizer",
    "Outcome",
    "Real",
    "Share",
    "TableKMeans",
    "__version__",
    "calibrate",
    "choose_k",
    "complexity",
    "fatigue",
    "least_squares",
    "load_journal",
    "load_model",
    "minimize",
    "operators",
    "pareto",
    "plot",
    "population_limit",
    "schedules",
]

#: The module that defines each public class or function.
_MODULES = {
    "Categorical": "optimization.parameters",
    "ClassicGeneticKMeans": "clustering.classic",
    "GeneticKMeans": "clustering.memetic",
    "Integer": "optimization.parameters",
    "Optimizer": "optimization.optimizer",
    "Outcome": "optimization.goal.outcome",
    "Real": "optimization.parameters",
    "Share": "optimization.parameters",
    "TableKMeans": "tables.estimator",
    "__version__": "_core",
    "calibrate": "optimization.api",
    "choose_k": "clustering.choose_k",
    "least_squares": "optimization.api",
    "load_journal": "optimization.journal.loading",
    "load_model": "tables.estimator",
    "minimize": "optimization.api",
    "pareto": "optimization.api",
    "population_limit": "_population",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"speciate.{_MODULES[name]}"), name)
    if name in __all__:
        return import_module(f"speciate.{name}")
    raise AttributeError(f"module 'speciate' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
