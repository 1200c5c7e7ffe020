"""Point predictions, which combine by their weighted mean."""

from typing import Any

import numpy as np

from gibbsjax.ensemble.kinds.kind import Kind, Linear, flat, prediction_errors
from gibbsjax.learning.objectives import Pinball, SquaredError


class Points(Kind):
    """Predictions in the units of the target, of any shape."""

    has_median = True

    @property
    def has_units(self) -> bool:
        return True

    def losses(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.linear_losses(*self.linear(cells, targets))

    def linear(self, cells: np.ndarray, targets: np.ndarray) -> Linear:
        return prediction_errors(cells, targets)


class MeanSquare(Kind):
    """Any kind whose linear form loses the mean of its squares."""

    def linear_losses(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        if values.shape[1] == 1:
            return np.square(values[:, 0])
        return np.einsum("nkm,nkm->nm", values, values) / values.shape[1]

    def objective(self, values: np.ndarray, shares: np.ndarray, unit: float) -> Any:
        return SquaredError(*flat(values, shares / unit))


class Squared(Points, MeanSquare):
    """Under squared error."""

    loss_name = "squared"
    degree = 2

    def unit(self, best_loss: float) -> float:
        # Over twice the variance, a squared error is a Gaussian log loss.
        return 2 * best_loss

    def constant(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return targets.mean(0)


class Absolute(Points):
    """Under absolute error."""

    loss_name = "absolute"

    def linear_losses(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        return abs(values).mean(1)

    def objective(self, values: np.ndarray, shares: np.ndarray, unit: float) -> Any:
        errors, shares = flat(values * (2 / unit), shares)
        return Pinball(errors, shares, np.full(len(errors), 0.5))

    def constant(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.median(targets, axis=0)
