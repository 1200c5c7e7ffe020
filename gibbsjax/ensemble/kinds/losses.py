"""Bare losses. A combination draws one candidate by its weight, and so loses their mean."""

import numpy as np

from gibbsjax.ensemble.kinds.kind import Kind, Linear
from gibbsjax.kernels.softmax import finite_or_zero


class Losses(Kind):
    """Eta multiplies them as they were given."""

    loss_name = "given"
    has_mixture = False
    stacks = False

    def losses(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return cells[:, 0].copy()

    def linear(self, cells: np.ndarray, targets: np.ndarray) -> Linear:
        # A candidate with an infinite loss gets no weight, and 0 times infinity would be NaN.
        return Linear(np.ascontiguousarray(finite_or_zero(cells)), targets)

    def linear_losses(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        return values[:, 0].copy()
