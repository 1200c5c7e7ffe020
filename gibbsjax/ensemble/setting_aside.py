"""Columns that are no forecasts of the target at all, such as features or other units."""

import numpy as np

from gibbsjax.ensemble.problem import Problem
from gibbsjax.ensemble.sums import column_means, column_quantiles, evenly_spaced, renumbered, sum_by

# A column is set aside if its errors are this many times those of both the best candidate and the
# target's mean. One that follows the target is a biased forecaster, and is allowed more.
FAR_WORSE = 3
FAR_WORSE_IF_BIASED = 10

# A column follows the target if, once its bias is removed, it misses by less than this share of
# what a constant does.
FOLLOWS = 0.7

# On fewer rows, the best candidate and the mean can both be that good by luck.
FEWEST_ROWS = 5


def no_forecasts(problem: Problem) -> np.ndarray:
    """A flag for each candidate. Both its mean and its median error must be far worse."""
    if not problem.kind.has_units or len(problem) < FEWEST_ROWS:
        return np.zeros(problem.candidates, bool)
    if len(chosen := evenly_spaced(len(problem), problem.cells[0].size)) < len(problem):
        problem = problem.rows(chosen)
    counts = problem.present.sum(0)
    risks = column_means(problem.losses(), problem.shares)
    best = np.where(counts >= min(FEWEST_ROWS, counts.max()), risks, np.inf).argmin()

    errors = problem.kind.middles(problem.cells) - problem.targets[..., None]
    constant = (_series_means(problem, problem.targets) - problem.targets)[..., None]
    sizes = _sizes(errors)
    yardstick = np.fmax(sizes[:, [best]], _sizes(constant))
    # Rounding must not count as an error, where the target never varies and someone is perfect.
    ratios = (sizes / np.fmax(yardstick, 1e-9 * abs(problem.targets).mean())).min(0)
    far = (ratios > FAR_WORSE) & (yardstick[0, 0] > 0)
    if not far.any():
        return far

    follows_target = _spread(errors) < FOLLOWS * yardstick[1]
    # Where there is little to foresee, nobody follows the target, but forecasters still agree.
    own = errors[..., [best]]
    follows_best = _spread(errors - own) < FOLLOWS * _spread(own - constant)
    return far & ~((follows_target | follows_best) & (ratios <= FAR_WORSE_IF_BIASED))


def _series_means(problem: Problem, values: np.ndarray) -> np.ndarray:
    if problem.series is None:
        return values.mean(0)
    series = renumbered(problem.series)
    return (sum_by(series, values) / np.bincount(series)[:, None])[series]


def _sizes(errors: np.ndarray) -> np.ndarray:
    """Two rows: each column's mean absolute error, and its median one."""
    by_row = abs(errors).mean(1)
    return np.stack([column_means(by_row, np.ones(len(by_row))), column_quantiles(by_row, 0.5)])


def _spread(errors: np.ndarray) -> np.ndarray:
    """Each column's median absolute error, once its bias is removed."""
    biases = column_quantiles(errors.reshape(-1, errors.shape[2]), 0.5)
    return _sizes(errors - biases)[1]
