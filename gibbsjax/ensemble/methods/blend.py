"""The mean of several methods' weights, whose errors partly cancel."""

from collections.abc import Iterable

import numpy as np

from gibbsjax.kernels.softmax import log_softmax


def blend(parts: Iterable[np.ndarray]) -> np.ndarray:
    """From log weights to log weights."""
    return log_softmax(np.logaddexp.reduce(list(parts)))
