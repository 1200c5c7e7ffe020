"""ML-Poly on the tangent of the loss, run through the rows in order of time."""

from itertools import pairwise

import numpy as np

from gibbsjax.ensemble.training import Others, Training, Weighting
from gibbsjax.kernels.softmax import log_softmax, softmax
from gibbsjax.online.second_order import Polynomial


def fit(training: Training, others: Others) -> Weighting:
    """The weights that it would use at the next step."""
    logits = np.where(np.isinf(training.gaps), -np.inf, training.logits)
    logits = logits if np.isfinite(logits).any() else training.logits
    memory, starts = Polynomial.blank(logits), np.flatnonzero(np.diff(training.steps, prepend=-1))
    # It follows change by itself, and does worse if old rows are discounted as well.
    shares = training.shares / training.problem.discounts
    for start, stop in pairwise([*starts, len(training.steps)]):
        rows, weights = slice(start, stop), softmax(memory.scores(logits))
        regrets = -shares[rows] @ training.tangent_losses(weights, rows)
        memory = memory.plus(np.where(logits == -np.inf, 0, regrets))
    return Weighting(log_softmax(memory.scores(logits)))
