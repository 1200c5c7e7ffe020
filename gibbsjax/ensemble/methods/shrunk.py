"""Stacking, pulled towards the Gibbs weights.

On few rows stacking fits the noise, and the Gibbs weights hold it back. On many, it is free to find
the models whose errors cancel, which Gibbs weights cannot.
"""

import numpy as np

from gibbsjax.ensemble.methods.stacking import pulled_towards
from gibbsjax.ensemble.training import Others, Training, Weighting

# How many rows' worth of pull the Gibbs weights have. On the benchmark's development tasks, 3 and
# 30 did nearly as well.
GIBBS_ROWS = 10

# The prior keeps this share of its usual pull, so that no weight is quite 0.
PRIOR_SHARE = 0.01


def fit(training: Training, others: Others) -> Weighting | None:
    """Plain stacking, if there are no Gibbs weights."""
    if (gibbs := others("gibbs")) is None:
        return others("stacking")
    prior = PRIOR_SHARE * training.recipe.smoothing * training.prior
    return pulled_towards(training, GIBBS_ROWS * np.exp(gibbs.log_weights) + prior)
