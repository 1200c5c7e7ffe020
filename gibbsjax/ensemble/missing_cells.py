"""Missing cells, treated so that absence never pays and never ruins.

In fitting, a missing cell is replaced by a rough combination of the cells that are present. Any
weight that a candidate earns in that way is then handed to those who really made the forecasts.
"""

from typing import NamedTuple

import numpy as np

from gibbsjax.ensemble.kinds.kind import Kind
from gibbsjax.ensemble.prior import typical_size
from gibbsjax.ensemble.sums import blocks, column_means
from gibbsjax.kernels.softmax import softmax

# The rough combination has the Gibbs weights of this many rows. That shuts out a useless
# candidate, and leaves close rivals nearly equal.
ROUGH_ROWS = 5

# A candidate with fewer cells than this is too easily lucky to set the unit of the loss.
TELLING_CELLS = 10


class Absences(NamedTuple):
    """The rows that lack a cell."""

    rows: np.ndarray
    absent: np.ndarray
    stand_ins: np.ndarray
    """The rough combination's weights on each of those rows."""

    def hand_over(self, log_weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The mean weights over rows, where each gives what its absent hold to their stand-ins."""
        if not len(self.rows):
            return log_weights
        shares = shares[self.rows]
        kept = log_weights + np.log1p(-(shares @ self.absent).clip(max=1 - 1e-12))
        received = (shares * (self.absent @ np.exp(log_weights))) @ self.stand_ins
        return np.logaddexp(kept, np.log(received))

    def fill(self, values: np.ndarray) -> None:
        """Put the rough combination into each missing cell of a linear table."""
        for block in blocks(len(self.rows), values[0].size):
            rows, absent = self.rows[block], self.absent[block, None]
            own = np.where(absent, 0, values[rows])
            values[rows] = np.where(absent, own @ self.stand_ins[block, :, None], own)

    def charge(self, losses: np.ndarray, shares: np.ndarray) -> None:
        """Charge each missing cell what its stand-ins lost, on average.

        A candidate that does worse than they do where it is present is charged that much more,
        so that staying away cannot improve its standing.
        """
        if not len(self.rows):
            return
        own = losses[self.rows]
        level = np.where(self.stand_ins > 0, self.stand_ins * own, 0).sum(1, keepdims=True)
        losses[self.rows] = np.where(self.absent, level, own)


def excess_losses(losses: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, float]:
    """How far each candidate lies above the least loss of its rows, and that loss's mean size."""
    least = np.fmin.reduce(losses, axis=1)
    return column_means(losses - least[:, None], shares), float(shares @ abs(least))
