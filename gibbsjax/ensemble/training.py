"""What a method is given: rows in a linear form, with nothing missing and nothing wild."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gibbsjax.ensemble.folds import pools, steps
from gibbsjax.ensemble.missing_cells import Absences, find_absences
from gibbsjax.ensemble.prior import typical_size
from gibbsjax.ensemble.problem import Problem, Recipe
from gibbsjax.ensemble.series import known_by_row, typical_losses
from gibbsjax.ensemble.sums import blocks
from gibbsjax.kernels.softmax import finite_or_zero

# A tangent is measured over this share of the way from the combination to a candidate.
TANGENT_STEP = 1e-6


class Weighting(NamedTuple):
    """What a method finds."""

    log_weights: np.ndarray
    converged: bool = True
    eta: float | None = None
    eta_curve: np.ndarray | None = None
    """Pairs of an eta and how many nats its summed loss lies above the least, from eta = 0."""


# What another method finds on the same rows, by its name.
Others = Callable[[str], Weighting | None]


@dataclass(frozen=True)
class Training:
    """Every candidate here has prior mass, and every row a cell."""

    problem: Problem
    recipe: Recipe
    prior: np.ndarray
    values: np.ndarray
    context: np.ndarray
    losses: np.ndarray
    """Of each cell, smoothed if the kind asks for that."""
    shares: np.ndarray
    """What multiplies each row's loss in a mean."""
    n: float
    """How many rows' worth of evidence there is."""
    floor: float
    """The share of the prior's mixture that smoothing adds to every combination."""
    absences: Absences | None

    @cached_property
    def logits(self) -> np.ndarray:
        return np.log(self.prior)

    @cached_property
    def risks(self) -> np.ndarray:
        return self.shares @ self.losses

    @cached_property
    def unit(self) -> float:
        """The loss that is worth a nat."""
        best = self.shares @ abs(self.losses[:, self.risks.argmin()])
        return self.problem.kind.unit(typical_size(abs(self.risks), best))

    @property
    def eta_unit(self) -> float:
        """What losses are divided by before eta multiplies them."""
        return self.unit if self.problem.kind.has_mixture else 1.0

    @cached_property
    def gaps(self) -> np.ndarray:
        """Each candidate's summed loss above the least, in `eta_unit`."""
        gaps = self.risks - finite_or_zero(self.risks.min())
        # Rounding must not break a tie, or the units and the order of the rows would matter.
        tied = gaps < 1e-13 * finite_or_zero(abs(self.risks))
        return np.where(tied, 0, gaps) * (self.n / self.eta_unit)

    @cached_property
    def pools(self) -> np.ndarray:
        """For each row, the group of rows with which it is resampled."""
        return pools(self.problem, self.recipe.seed)

    @cached_property
    def steps(self) -> np.ndarray:
        """For each row, its step in time."""
        return steps(self.problem)

    def mean_losses(self, weights: np.ndarray) -> np.ndarray:
        """The mean loss, in nats, of each combination of weights[combinations, M]."""
        weights = self._smoothed(weights)
        (rows, numbers, count), sums = self.values.shape, np.zeros(len(weights))
        for some in blocks(len(weights), numbers):
            own = weights[some].T
            for block in blocks(rows, numbers * own.shape[1]):
                mixed = self.values[block].reshape(-1, count) @ own
                mixed = mixed.reshape(-1, numbers, own.shape[1])
                losses = self.problem.kind.linear_losses(mixed, self.context[block])
                sums[some] += self.shares[block] @ losses
        return sums / self.unit

    def mixed(self, weights: np.ndarray, rows: slice) -> np.ndarray:
        """The combination on these rows, whose weights may differ by row."""
        return self.values[rows] @ self._smoothed(weights)[..., None]

    def tangent_losses(self, weights: np.ndarray, rows: slice) -> np.ndarray:
        """For each cell, the slope of its row's loss as the combination moves towards it."""
        mixed = self.mixed(weights, rows)
        moved = np.concatenate([mixed, mixed + TANGENT_STEP * (self.values[rows] - mixed)], axis=2)
        losses = self.problem.kind.linear_losses(moved, self.context[rows])
        return np.nan_to_num((losses[:, 1:] - losses[:, :1]) / TANGENT_STEP, posinf=0, neginf=0)

    def _smoothed(self, weights: np.ndarray) -> np.ndarray:
        return (1 - self.floor) * weights + self.floor * self.prior


def training_on(problem: Problem, recipe: Recipe, prior: np.ndarray) -> Training:
    """Score the cells, smooth them, and fill in those that are missing."""
    kind, shares, n = problem.kind, problem.shares, problem.evidence
    values, context = kind.linear(problem.cells, problem.targets)
    floor = min(recipe.smoothing / n, 1) if kind.is_smoothed else 0
    losses = _smoothed_losses(problem, values, context, prior, floor) if floor else problem.losses()
    if not kind.scales_with_units and (typical := typical_losses(problem)) is not None:
        scales = known_by_row(typical, problem.series)
        shares = shares / scales / (shares @ (1 / scales))
    absences = find_absences(problem, losses, np.log(prior))
    if absences is not None:
        absences.fill(values)
        absences.charge(losses, shares)
    return Training(problem, recipe, prior, values, context, losses, shares, n, floor, absences)


def _smoothed_losses(
    problem: Problem, values: np.ndarray, context: np.ndarray, prior: np.ndarray, floor: float
) -> np.ndarray:
    losses = np.empty((len(problem), problem.candidates))
    for block in blocks(len(problem), values[0].size):
        own, present = values[block], problem.present[block, None]
        mixture = np.where(present, own, 0) @ prior / (present @ prior)
        smoothed = (1 - floor) * own + floor * mixture[..., None]
        losses[block] = problem.kind.linear_losses(smoothed, context[block])
    return losses
