"""How run time grows: fit timings, time a function, or repeat Nopiah et al.'s experiment."""

from speciate.complexity._fit import Fit, fit
from speciate.complexity._measure import measure

__all__ = ["Fit", "fit", "measure"]
