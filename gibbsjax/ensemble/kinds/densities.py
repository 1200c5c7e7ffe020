"""Each model's density of the outcome, under log loss."""

from typing import Any

import numpy as np

from gibbsjax.ensemble.kinds.kind import Kind, Linear
from gibbsjax.kernels.softmax import finite_or_zero, log_softmax, log_sum_exp
from gibbsjax.learning.objectives import LogLoss


class LogScored(Kind):
    """Any kind whose loss is minus the log of a density that mixes linearly."""

    loss_name = "log"
    loss_has_units = False
    is_smoothed = True

    def linear(self, cells: np.ndarray, targets: np.ndarray) -> Linear:
        """Densities over the largest on their row, so that none underflows for want of a scale."""
        losses = self.losses(cells, targets)
        least = finite_or_zero(np.fmin.reduce(losses, axis=1, keepdims=True))
        ratios = np.subtract(least, losses, order="C")
        return Linear(np.exp(ratios, out=ratios)[:, None], least)

    def linear_losses(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        losses = np.log(values[:, 0])
        return np.subtract(context, losses, out=losses)

    def errors(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        return np.sqrt(values) - 1

    def unit(self, best_loss: float) -> float:
        return 1.0

    def objective(self, values: np.ndarray, shares: np.ndarray, unit: float) -> Any:
        return LogLoss(values[:, 0], shares)


class Densities(LogScored):
    """Plain densities."""

    def losses(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -np.log(cells[:, 0])


class LogDensities(LogScored):
    """Their logarithms."""

    def losses(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -cells[:, 0]

    def combine(self, cells: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
        read = np.where(log_weights > -np.inf, cells[:, 0], 0)
        return log_sum_exp(read + log_softmax(log_weights))
