"""What every format's reader yields."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciate.io.signals.clock import Clock


@dataclass(frozen=True)
class Channel:
    """A channel of numbers in an open file. Its samples are loaded only if it is chosen."""

    name: str
    unit: str
    group: str
    n_samples: int
    clock: Clock
    load: Callable[[], NDArray[Any]]

    def is_in_step(self, other: "Channel") -> bool:
        """Return whether two channels stay within a sample of each other."""
        own, others = self.clock, other.clock
        if self.n_samples != other.n_samples or (own.rate is None) != (others.rate is None):
            return False
        if own.rate is None or others.rate is None:
            return self.group == other.group
        drift = self.n_samples * (1 - own.rate / others.rate)
        # The modules of one logger stamp their starts one after another.
        slack = max(1 / own.rate, float(self.group == other.group != ""))
        has_same_gaps = np.array_equal(own.jumps, others.jumps)
        return abs(own.start - others.start) <= slack and abs(drift) <= 1 and has_same_gaps


def channels_of(
    names: Sequence[str], units: Sequence[str], rows: Any, clock: Clock
) -> list[Channel]:
    """Return channels that are in memory already, one a row."""
    return [
        Channel(name, unit, "", len(row), clock, partial(np.asarray, row))
        for name, unit, row in zip(names, units, rows, strict=True)
    ]
