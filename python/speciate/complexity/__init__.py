"""Empirical complexity: fit timings, time a function, or repeat Nopiah et al.'s experiment."""

from speciate.complexity._fit import Fit, fit
from speciate.complexity._measure import measure
from speciate.complexity._study import Run, Study, population_study

__all__ = ["Fit", "Run", "Study", "fit", "measure", "population_study"]
