"""Hard labels, which combine by weighted vote. A cell or a target is the number of its class."""

import numpy as np

from gibbsjax.ensemble.kinds.kind import Linear
from gibbsjax.ensemble.kinds.points import MeanSquare
from gibbsjax.ensemble.sums import blocks, column_means
from gibbsjax.kernels.softmax import softmax

# Fitting tells this many wrong labels apart on each row, so that memory does not grow with the
# number of classes. Any rarer ones count as votes for the last of them.
WRONG_LABELS = 3


class Votes(MeanSquare):
    """Under zero-one loss.

    That loss has no slope, so weights are fitted to half the Brier score of the vote's shares.
    For a single candidate the two are equal.
    """

    loss_name = "zero-one"
    loss_has_units = False

    def losses(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(cells[:, 0]), np.nan, cells[:, 0] != targets)

    def combine(self, cells: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
        support = _support(cells[:, 0], np.broadcast_to(softmax(log_weights), cells[:, 0].shape))
        # A tie goes to the first class, whatever the rounding or the order of the columns.
        leads = support >= support.max(1, keepdims=True) - 1e-9
        return np.where(leads & (support > 0), cells[:, 0], np.inf).min(1, keepdims=True)

    def linear(self, cells: np.ndarray, targets: np.ndarray) -> Linear:
        rows, _, count = cells.shape
        slots = 1 + int(np.clip(np.fmax.reduce(cells, axis=None), 1, WRONG_LABELS))
        values = np.zeros((rows, slots, count))
        for block in blocks(rows, count):
            labels, own = cells[block, 0], values[block]
            left = ~np.isnan(labels) & (labels != targets[block])
            own[:, 0] = -self.losses(cells[block], targets[block])
            votes = _support(labels, left)
            for slot in range(1, slots - 1):
                commonest = left & (votes == (votes * left).max(1, keepdims=True))
                own[:, slot] = labels == np.where(commonest, labels, np.inf).min(1, keepdims=True)
                left &= own[:, slot] == 0
            own[:, -1] = left
            own *= np.where(np.isnan(labels), np.nan, np.sqrt(slots / 2))[:, None]
        return Linear(values, targets)

    def constant(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.bincount(targets[:, 0].astype(int)).argmax(keepdims=True).astype(float)

    def metrics(
        self, cells: np.ndarray, targets: np.ndarray, shares: np.ndarray
    ) -> dict[str, np.ndarray]:
        return {"accuracy": 1 - column_means(self.losses(cells, targets), shares)}


def _support(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each cell, the total weight of those on its row that give the same label."""
    numbers = np.nan_to_num(labels, nan=-1).astype(int) + 1
    keys = numbers + (numbers.max() + 1) * np.arange(len(labels))[:, None]
    pairs = np.unique(keys, return_inverse=True)[1]
    return np.bincount(pairs.ravel(), weights.ravel())[pairs]
