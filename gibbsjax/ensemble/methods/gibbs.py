"""Gibbs weights, with eta tuned on the loss of the combination unless it is given."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gibbsjax.ensemble.sums import sum_by
from gibbsjax.ensemble.training import Others, Training, Weighting
from gibbsjax.kernels.softmax import finite_or_zero, gibbs_scores, log_softmax, softmax
from gibbsjax.learning.eta_search import best_log_eta, log_eta_grid

# The slope in log eta comes from a central difference with this step, and is good to about 1e-9.
SLOPE_STEP = 1e-4


def fit(training: Training, others: Others) -> Weighting | None:
    """None if every candidate has an infinite loss somewhere."""
    gaps, logits, eta, curve = training.gaps, training.logits, training.recipe.eta, None
    if np.isinf(gaps).all():
        return None
    if eta is None or training.recipe.wants_eta_curve:
        losses = _of_mixture if training.problem.kind.has_mixture else _one_step_ahead
        best, curve = _tuned(losses(training), gaps, logits, training.n)
        eta = best if eta is None else eta
    scores = gibbs_scores(gaps, np.float64(eta), logits)
    return Weighting(log_softmax(scores), eta=eta, eta_curve=curve)


def _tuned(
    losses: Callable[[np.ndarray], np.ndarray], gaps: np.ndarray, logits: np.ndarray, n: float
) -> tuple[float, np.ndarray]:
    """The best eta and its curve, for a function that gives the mean loss at each of many."""
    grid = log_eta_grid(gaps, logits)
    curve = losses(np.exp(grid))
    log_eta, _ = best_log_eta(partial(_value_and_slope, losses), grid, curve, 1.0)
    excess = np.where(curve < np.inf, n * (curve - np.fmin.reduce(curve)), np.inf)
    return float(np.exp(log_eta)), np.column_stack([np.exp(grid), excess])


def _value_and_slope(losses: Callable, log_eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    below, value, above = losses(np.exp(log_eta + SLOPE_STEP * np.array([-1, 0, 1])))
    return value, (above - below) / (2 * SLOPE_STEP)


def _of_mixture(training: Training) -> Callable[[np.ndarray], np.ndarray]:
    def losses(etas: np.ndarray) -> np.ndarray:
        scores = gibbs_scores(training.gaps, etas[:, None], training.logits)
        return training.mean_losses(softmax(scores))

    return losses


def _one_step_ahead(training: Training) -> Callable[[np.ndarray], np.ndarray]:
    """The loss of drawing a candidate at each step by the Gibbs weights of the steps before."""
    steps = sum_by(training.steps, finite_or_zero(training.losses), weights=training.shares)
    earlier = (steps.cumsum(0) - steps) * (training.n / training.eta_unit)
    earlier = np.where(training.gaps == np.inf, np.inf, earlier)
    earlier -= earlier.min(1, keepdims=True)

    def losses(etas: np.ndarray) -> np.ndarray:
        weights = (softmax(gibbs_scores(earlier, eta, training.logits)) for eta in etas)
        return np.array([np.vdot(own, steps) for own in weights]) / training.unit

    return losses
