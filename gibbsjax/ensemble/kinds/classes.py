"""Class probabilities, under log loss. A target is the number of its class."""

import numpy as np

from gibbsjax.ensemble.kinds.densities import LogScored
from gibbsjax.ensemble.sums import column_means


class Classes(LogScored):
    """A probability for each class, or one alone for the last of two."""

    def losses(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
        if cells.shape[1] == 1:
            return -np.log(np.where(targets, cells[:, 0], 1 - cells[:, 0]).clip(0))
        return -np.log(cells[np.arange(len(cells)), targets[:, 0].astype(int)])

    def constant(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
        if cells.shape[1] == 1:
            return targets.mean(0)
        return np.bincount(targets[:, 0].astype(int), minlength=cells.shape[1]) / len(targets)

    def metrics(
        self, cells: np.ndarray, targets: np.ndarray, shares: np.ndarray
    ) -> dict[str, np.ndarray]:
        chosen = cells[:, 0] > 0.5 if cells.shape[1] == 1 else cells.argmax(1)
        right = np.where(np.isnan(cells[:, 0]), np.nan, chosen == targets)
        figures = {"accuracy": column_means(right, shares)}
        if cells.shape[1] <= 2:
            positive = targets[:, 0] == 1
            figures["auc"] = np.array([_auc(own, positive, shares) for own in cells[:, -1].T])
        return figures


def _auc(scores: np.ndarray, positive: np.ndarray, shares: np.ndarray) -> float:
    """The chance that a positive row outscores a negative one, with a tie counting as half."""
    scores = np.ascontiguousarray(scores)
    order = scores.argsort()[: np.count_nonzero(~np.isnan(scores))]
    if not len(order):
        return np.nan
    ties = np.flatnonzero(np.diff(scores[order], prepend=-1))
    signed = np.where(positive, shares, -shares)[order]
    positives, negatives = (np.add.reduceat(own.clip(0), ties) for own in (signed, -signed))
    return positives @ (negatives.cumsum() - negatives / 2) / (positives.sum() * negatives.sum())
