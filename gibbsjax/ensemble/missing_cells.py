"""Missing cells, treated so that absence never pays and never ruins.

In fitting, a missing cell is replaced by a rough combination of the cells that are present. Any
weight that a candidate earns in that way is then handed to those who really made the forecasts.
"""

from typing import NamedTuple

import numpy as np

from gibbsjax.ensemble.prior import typical_size
from gibbsjax.ensemble.problem import Problem
from gibbsjax.ensemble.sums import blocks, column_means, sum_by
from gibbsjax.kernels.softmax import finite_or_zero, gibbs_scores, log_softmax, softmax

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
    rough_weights: np.ndarray
    """Its weights on a row that lacks nothing."""

    def hand_over(
        self, log_weights: np.ndarray, groups: np.ndarray, shares: np.ndarray
    ) -> np.ndarray:
        """In each group, the mean weights over rows, where the absent give theirs to the stand-ins.

        `log_weights` has a row for each group.
        """
        shares = (shares / np.bincount(groups, shares)[groups])[self.rows, None]
        groups, count = groups[self.rows], len(log_weights)
        away = sum_by(groups, shares * self.absent, count).clip(max=1 - 1e-12)
        held = np.exp(log_weights)[groups].sum(1, keepdims=True, where=self.absent)
        received = sum_by(groups, shares * held * self.stand_ins, count)
        return log_softmax(np.logaddexp(log_weights + np.log1p(-away), np.log(received)))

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
        counted = self.rough_weights > 0
        usual = losses.compress(counted, axis=1) @ self.rough_weights[counted]
        for block in blocks(len(self.rows), losses.shape[1]):
            rows, weights = self.rows[block], self.stand_ins[block]
            usual[rows] = (weights * losses[rows]).sum(1, where=weights > 0)
        surcharge = np.fmax(column_means(losses - usual[:, None], shares), 0)
        np.add(usual[:, None], surcharge, out=losses, where=np.isnan(losses))


def find_absences(problem: Problem, losses: np.ndarray, logits: np.ndarray) -> Absences | None:
    """The missing cells and their stand-ins, if there are any."""
    rows = np.flatnonzero(~problem.present.all(1))
    if not len(rows):
        return None
    excess, least_size = excess_losses(losses, problem.shares)
    counts = problem.present.sum(0)
    best = least_size + excess[counts >= min(TELLING_CELLS, counts.max())].min()
    unit = problem.kind.unit(typical_size(excess, best))
    # The cap lets a candidate with an infinite loss stand in where nobody else can.
    scores = gibbs_scores(np.fmin(excess / unit, 1e6), ROUGH_ROWS, logits)
    absent = ~problem.present[rows]
    return Absences(rows, absent, softmax(np.where(absent, -np.inf, scores)), softmax(scores))


def excess_losses(losses: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, float]:
    """How far each candidate lies above the least loss of its rows, and that loss's mean size."""
    least = finite_or_zero(np.fmin.reduce(losses, axis=1))
    return column_means(losses - least[:, None], shares), float(shares @ abs(least))
