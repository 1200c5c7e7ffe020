"""Signs that a result should not be taken at its word."""

import numpy as np

from gibbsjax.ensemble.combination import combined
from gibbsjax.ensemble.fitting import Fit
from gibbsjax.ensemble.problem import Problem
from gibbsjax.ensemble.sums import blocks, column_means

# On fewer rows, a perfect column or one row with most of the loss is no surprise.
TELLING_ROWS = 10

# A series is named only if its rows lose this many times as much as the others, on average.
LOPSIDED = 5


def equal_to_the_target(problem: Problem) -> np.ndarray:
    """The indices of candidates that have no error at all, but for rounding to float32."""
    if not problem.targets.size or problem.targets.min() == problem.targets.max():
        return np.zeros(0, int)
    equal = problem.present.sum(0) >= min(TELLING_ROWS, len(problem))
    for block in blocks(len(problem), problem.cells[0].size):
        if not equal.any():
            break
        cells, targets = problem.cells[block][..., equal], problem.targets[block]
        if problem.kind.has_units:
            errors = abs(problem.kind.middles(cells) - targets[..., None])
            equal[equal] = ~(errors > 1e-7 * abs(targets[..., None])).any((0, 1))
        else:
            equal[equal] = ~(abs(problem.kind.losses(cells, targets)) > 0).any(0)
    return np.flatnonzero(equal)


def loss_shares(problem: Problem, candidate: int) -> np.ndarray:
    """Each row's share of a candidate's finite loss."""
    losses = problem.columns(np.arange(problem.candidates) == candidate).losses()[:, 0]
    if not problem.targets.size:  # The zero of a log density or a bare loss means nothing.
        losses -= np.fmin.reduce(losses)
    losses = np.nan_to_num(losses, posinf=0).clip(0) * problem.shares
    return np.nan_to_num(losses / losses.sum())


def dominant_part(
    losses: np.ndarray, shares: np.ndarray, parts: np.ndarray
) -> tuple[int, float] | None:
    """The part of the rows that holds most of `loss_shares`, if one does, and its share."""
    sums = np.bincount(parts, losses)
    part = int(sums.argmax())
    share, size = float(sums[part]), shares[parts == part].sum()
    lopsided = share * (1 - size) > LOPSIDED * size * (1 - share) and (parts != part).any()
    return (part, share) if len(parts) >= TELLING_ROWS and share > 0.5 and lopsided else None


def loses_to_a_constant(problem: Problem, fit: Fit, method: str) -> bool:
    """Both are fitted to the rows that they are scored on, which flatters the combination more."""
    kind = problem.kind
    if (constant := kind.constant(problem.cells, problem.targets)) is None:
        return False
    cells = fit.guard.apply(problem.cells, problem.series)
    ours = combined(kind, cells, fit.log_weights[method], problem.groups)
    both = np.stack([ours, np.where(np.isnan(ours), np.nan, constant)], axis=2)
    ours, theirs = column_means(kind.losses(both, problem.targets), problem.shares)
    return bool(ours > theirs + 1e-9 * abs(theirs))
