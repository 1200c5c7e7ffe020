"""What combining is compared with: equal weights, and the best single candidate."""

import numpy as np

from gibbsjax.kernels.softmax import log_softmax

# A log weight this far down is a weight of 0, but still says who stands in for the absent.
STAND_IN = -1000.0


def uniform(listings: np.ndarray) -> np.ndarray:
    """A vote for each column of the table, copies included."""
    return log_softmax(np.log(listings))


def best_single(ranking: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """All the weight on the best, and on the next best wherever it is absent."""
    return log_softmax(logits + STAND_IN * np.searchsorted(np.sort(ranking), ranking))
