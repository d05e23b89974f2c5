"""The stick-breaking transform between shares that sum to 1 and independent numbers in [0, 1].

Each share in turn takes a part of what the earlier shares left. Its "cut" says how much: 0 is the
minimum that the bounds of the group allow, and 1 is the maximum.
"""

from dataclasses import dataclass

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.parameters import Parameter, Share

#: The shares of a group must sum to 1 within this tolerance.
SUM_TOLERANCE = 1e-9


@dataclass(frozen=True)
class ShareGroup:
    """The `Share` parameters of one group. The last takes the remainder, so its cut is unused."""

    indices: list[int]
    """The positions of the shares among all parameters."""
    low: FloatArray
    high: FloatArray

    def _feasible_range(self, index: int, remainder: float) -> tuple[float, float]:
        """Return the range of share `index` in which the later shares can complete `remainder`."""
        low = max(self.low[index], remainder - self.high[index + 1 :].sum())
        high = min(self.high[index], remainder - self.low[index + 1 :].sum())
        return low, max(low, high)

    def to_shares(self, cuts: FloatArray) -> FloatArray:
        """Convert stick-breaking cuts, each in [0, 1], to shares that sum to 1."""
        shares = np.empty(len(cuts))
        remainder = 1.0
        for index, cut in enumerate(cuts):
            low, high = self._feasible_range(index, remainder)
            shares[index] = high if cut == 1 else low + cut * (high - low)
            remainder -= shares[index]
        return np.clip(shares, self.low, self.high)

    def to_cuts(self, shares: FloatArray) -> FloatArray:
        """Convert shares to stick-breaking cuts. This is the inverse of `to_shares`."""
        cuts = np.zeros(len(shares))
        remainder = 1.0
        for index, share in enumerate(shares[:-1]):
            low, high = self._feasible_range(index, remainder)
            cuts[index] = (share - low) / (high - low) if high - low > 1e-15 else 0
            remainder -= share
        return np.clip(cuts, 0, 1)

    def jacobian(self, shares: FloatArray) -> FloatArray:
        """Return d(shares)/d(cuts) by finite differences. A share is piecewise linear in a cut."""
        cuts = self.to_cuts(shares)
        steps = np.where(cuts < 0.5, 1e-6, -1e-6)
        moved = np.array([self.to_shares(moved_cuts) for moved_cuts in cuts + np.diag(steps)])
        return (moved - self.to_shares(cuts)).T / steps

    def fill_missing(self, shares: FloatArray) -> FloatArray:
        """Replace NaN so that the shares sum to 1, with each at the same fraction of its range."""
        is_missing = np.isnan(shares)
        shares = np.where(is_missing, self.low, shares)
        ranges = np.where(is_missing, self.high - self.low, 0.0)
        fraction = float(np.clip((1 - shares.sum()) / (ranges.sum() or 1), 0, 1))
        return shares + fraction * ranges


def find_share_groups(parameters: list[Parameter]) -> list[ShareGroup]:
    """Group the `Share` parameters. Raise a ValueError if a group cannot sum to 1."""
    shares = {index: share for index, share in enumerate(parameters) if isinstance(share, Share)}
    groups = []
    for name in dict.fromkeys(share.group for share in shares.values()):
        indices = [index for index, share in shares.items() if share.group == name]
        # Fixed shares come first, because the last share must be free to take the remainder.
        indices.sort(key=lambda index: shares[index].low < shares[index].high)
        low, high = np.array([(shares[index].low, shares[index].high) for index in indices]).T
        if len(indices) < 2 or low.sum() > 1 + SUM_TOLERANCE or high.sum() < 1 - SUM_TOLERANCE:
            group = f"The group {name!r}" if name else "A group of shares"
            raise ValueError(
                f"{group} needs at least 2 shares, with bounds that let them sum to 1. It has "
                f"{len(indices)}, and their sum ranges from {low.sum():.12g} to {high.sum():.12g}."
            )
        groups.append(ShareGroup(indices, low, high))
    return groups
