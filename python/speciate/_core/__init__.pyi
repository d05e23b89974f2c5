from . import cells as cells
from . import clustering as clustering
from . import fatigue as fatigue
from . import genetic as genetic
from . import optimization as optimization
from . import posterior as posterior
from . import similarity as similarity

__all__ = [
    "__version__",
    "cells",
    "clustering",
    "fatigue",
    "genetic",
    "optimization",
    "posterior",
    "similarity",
]
__version__: str
