"""The weights whose combination has the least loss, pulled a little towards the prior."""

import numpy as np

from gibbsjax.ensemble.training import Training, Weighting
from gibbsjax.kernels.softmax import finite_or_zero
from gibbsjax.learning.simplex import optimum


def fit(training: Training) -> Weighting | None:
    """None if the kind has no loss that the solver knows."""
    kind, recipe = training.problem.kind, training.recipe
    # Errors whose squares overflow would turn the whole solution into NaN.
    usable = np.isfinite(training.gaps) | kind.is_smoothed
    values = training.values if usable.all() else training.values[..., usable]
    objective = kind.objective(values, training.shares, training.unit)
    if objective is None or not usable.any():
        return None
    start = 1 / np.sqrt(1 + finite_or_zero(training.gaps[usable]) / training.n)
    pull = recipe.smoothing / training.n * training.prior[usable]
    weights = np.zeros(len(usable))
    weights[usable], converged = optimum(
        objective, start / start.sum(), pull, tolerance=recipe.tolerance
    )
    return Weighting(np.log(weights), bool(converged))
