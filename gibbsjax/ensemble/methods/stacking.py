"""The weights whose combination has the least loss, pulled a little towards the prior."""

import numpy as np

from gibbsjax.ensemble.training import Others, Training, Weighting
from gibbsjax.kernels.softmax import finite_or_zero
from gibbsjax.learning.simplex import optimum


def fit(training: Training, others: Others) -> Weighting | None:
    """None if the kind has no loss that the solver knows."""
    return pulled_towards(training, training.recipe.smoothing * training.prior)


def pulled_towards(training: Training, rows: np.ndarray) -> Weighting | None:
    """Stacking, as if each candidate alone had been right on so many more rows."""
    kind, recipe = training.problem.kind, training.recipe
    # Errors whose squares overflow would turn the whole solution into NaN.
    usable = np.isfinite(training.gaps) | kind.is_smoothed
    if not (kind.stacks and usable.any()):
        return None
    values = training.values if usable.all() else training.values[..., usable]
    objective = kind.objective(values, training.shares, training.unit)
    start = 1 / np.sqrt(1 + finite_or_zero(training.gaps[usable]) / training.n)
    pull = rows[usable] / training.n
    weights = np.zeros(len(usable))
    weights[usable], converged = optimum(
        objective, start / start.sum(), pull, tolerance=recipe.tolerance
    )
    return Weighting(np.log(weights), bool(converged))
