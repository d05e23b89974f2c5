"""Shares that sum to one, as the places of cuts, each from 0 to 1 within the room that is left."""

from dataclasses import dataclass

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.parameters import Parameter, Share

ROUNDING = 1e-9


@dataclass(frozen=True)
class Mixture:
    """The shares of one group. The last takes what the others leave, so it has no cut."""

    members: list[int]
    low: FloatArray
    high: FloatArray

    def _room(self, at: int, rest: float) -> tuple[float, float]:
        """Return the least and the most of `rest` that a share can take."""
        least = max(self.low[at], rest - self.high[at + 1 :].sum())
        return least, max(least, min(self.high[at], rest - self.low[at + 1 :].sum()))

    def shares_at(self, cuts: FloatArray) -> FloatArray:
        """Return the shares that the cuts make."""
        shares, rest = np.empty(len(cuts)), 1.0
        for at, cut in enumerate(cuts):
            least, most = self._room(at, rest)
            shares[at] = most if cut == 1 else least + cut * (most - least)
            rest -= shares[at]
        return np.clip(shares, self.low, self.high)

    def cuts_of(self, shares: FloatArray) -> FloatArray:
        """Return the inverse of `shares_at`."""
        cuts, rest = np.zeros(len(shares)), 1.0
        for at, share in enumerate(shares[:-1]):
            least, most = self._room(at, rest)
            cuts[at] = (share - least) / (most - least) if most - least > 1e-15 else 0
            rest -= share
        return np.clip(cuts, 0, 1)

    def slopes(self, shares: FloatArray) -> FloatArray:
        """Return each share's change by each cut, in which it is linear piece by piece."""
        cuts = self.cuts_of(shares)
        steps = np.where(cuts < 0.5, 1e-6, -1e-6)
        moved = np.array([self.shares_at(each) for each in cuts + np.diag(steps)])
        return (moved - self.shares_at(cuts)).T / steps

    def completed(self, shares: FloatArray) -> FloatArray:
        """Return `shares`, in which those that are NaN divide the rest by the room they have."""
        is_open = np.isnan(shares)
        shares, room = np.where(is_open, self.low, shares), (self.high - self.low) * is_open
        return shares + float(np.clip((1 - shares.sum()) / (room.sum() or 1), 0, 1)) * room


def mixtures(parameters: list[Parameter]) -> list[Mixture]:
    """Return each group of shares, or refuse one that cannot sum to one."""
    groups: dict[str, list[tuple[int, Share]]] = {}
    for index, each in enumerate(parameters):
        if isinstance(each, Share):
            groups.setdefault(each.group, []).append((index, each))
    found = []
    for name, group in groups.items():
        group.sort(key=lambda pair: pair[1].low < pair[1].high)  # The last must be free to give.
        low, high = np.array([(share.low, share.high) for _, share in group]).T
        if len(group) < 2 or low.sum() > 1 + ROUNDING or high.sum() < 1 - ROUNDING:
            which = f"the shares of {name!r}" if name else "the shares"
            raise ValueError(f"{which} must be two or more, whose limits let them sum to 1")
        found.append(Mixture([index for index, _ in group], low, high))
    return found
