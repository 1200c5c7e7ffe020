"""Quantiles, which combine level by level, under the weighted interval score."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gibbsjax.ensemble.kinds.kind import flat
from gibbsjax.ensemble.kinds.points import Points
from gibbsjax.learning.objectives import Pinball


class Quantiles(Points):
    """The score is twice the mean pinball loss. Means of ascending cells never cross."""

    loss_name = "interval"
    is_distribution = True

    def __init__(self, levels: Sequence[float]):
        self.levels = np.array(levels)

    def linear_losses(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        pinball = np.maximum(values, 0).sum(1) - self.levels @ values
        return pinball * (2 / len(self.levels))

    def objective(self, values: np.ndarray, shares: np.ndarray, unit: float) -> Any:
        return Pinball(*flat(values * (2 / unit), shares), np.tile(self.levels, len(values)))

    def middles(self, cells: np.ndarray) -> np.ndarray:
        return cells[:, abs(self.levels - 0.5).argmin(), None]

    def constant(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.quantile(targets, self.levels)

    def intervals(self, combined: np.ndarray) -> dict[float, tuple[np.ndarray, np.ndarray]]:
        pairs = np.argwhere(np.triu(np.isclose(self.levels[:, None] + self.levels, 1), 1))
        return {
            round(1 - 2 * self.levels[low].item(), 9): (combined[:, low], combined[:, high])
            for low, high in pairs[::-1]
        }
