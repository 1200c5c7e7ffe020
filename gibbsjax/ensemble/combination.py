"""Fitted weights, applied to new rows."""

from typing import NamedTuple

import numpy as np

from gibbsjax.ensemble.kinds.kind import Kind
from gibbsjax.ensemble.series import scales_by_row
from gibbsjax.ensemble.sums import blocks
from gibbsjax.ensemble.wild_cells import Clip, clipped


class Guard(NamedTuple):
    """What it takes to pull wild cells back."""

    clip: Clip | None
    prior: np.ndarray
    scales: np.ndarray | None
    """By series."""

    def apply(
        self, cells: np.ndarray, series: np.ndarray | None, originals: np.ndarray | None = None
    ) -> np.ndarray:
        """The cells, with those that are wild pulled back."""
        if self.clip is None:
            return cells
        scales = None if self.scales is None else scales_by_row(self.scales, series)
        return clipped(cells, self.clip, self.prior, scales, originals)[0]


def combined(
    kind: Kind, cells: np.ndarray, log_weights: np.ndarray, groups: np.ndarray | None = None
) -> np.ndarray:
    """Each row's combination of the cells that are present, or NaN if none of them has weight.

    `log_weights` has a row for each group, and a last one for every other group.
    """
    result = np.empty(cells.shape[:2])
    for block in blocks(len(cells), cells[0].size):
        own = log_weights[[-1] if groups is None else groups[block].clip(max=len(log_weights) - 1)]
        if (missing := np.isnan(cells[block, 0])).any():
            own = np.where(missing, -np.inf, own)
        empty = own.max(1) == -np.inf
        own[empty] = 0
        result[block] = np.where(empty[:, None], np.nan, kind.combine(cells[block], own))
    return result
