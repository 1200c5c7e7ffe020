"""The mean of several methods' weights, whose errors partly cancel."""

import numpy as np

from gibbsjax.ensemble.training import Others, Training, Weighting
from gibbsjax.kernels.softmax import log_softmax


def fit(training: Training, others: Others) -> Weighting | None:
    """Of whichever parts can weigh the table."""
    parts = [own.log_weights for own in map(others, training.recipe.parts) if own is not None]
    return Weighting(log_softmax(np.logaddexp.reduce(parts))) if parts else None
