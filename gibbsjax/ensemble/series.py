"""Series with units of their own, brought to one scale so that the largest does not decide."""

from dataclasses import replace

import numpy as np

from gibbsjax.ensemble.problem import Problem
from gibbsjax.ensemble.sums import column_quantiles

# A series' largest error is taken for a slip, and does not set its scale, if it is this many times
# the next. The rare sales of an intermittent series stay below that.
SLIP = 50


def typical_losses(problem: Problem) -> np.ndarray | None:
    """For each series, the mean loss of a middling candidate, or NaN if it has none.

    None if there are no series, or if losses have no units.
    """
    if problem.series is None or not problem.kind.loss_has_units:
        return None
    # Neither a lucky candidate nor a useless one can set a row's lower median.
    sizes = np.nan_to_num(column_quantiles(abs(problem.losses()).T, 0.5), posinf=0)
    counts = np.bincount(problem.series)
    order, ends = np.lexsort((sizes, problem.series)), counts.cumsum()[counts > 2]
    largest, second = sizes[order[ends - 1]], sizes[order[ends - 2]]
    slips = (largest > SLIP**problem.kind.degree * second) & (second > 0)
    sizes[order[ends - 1]] = np.where(slips, second, largest)
    means = np.bincount(problem.series, sizes) / counts
    return np.where(means > 0, means, np.nan)


def series_scales(problem: Problem) -> np.ndarray | None:
    """The same in the units of the targets, if cells can be divided by it."""
    losses = typical_losses(problem) if problem.kind.scales_with_units else None
    return None if losses is None else losses ** (1 / problem.kind.degree)


def on_one_scale(problem: Problem, scales: np.ndarray | None) -> Problem:
    """The problem in units of each row's scale."""
    if scales is None:
        return problem
    units = known_by_row(scales, problem.series)[:, None]
    cells, targets = problem.cells / units[..., None], problem.targets / units
    return replace(problem, cells=cells, targets=targets)


def scales_by_row(scales: np.ndarray, series: np.ndarray | None) -> np.ndarray:
    """NaN for a row whose series has no scale."""
    assert series is not None
    return np.append(scales, np.nan)[np.minimum(series, len(scales))]


def known_by_row(scales: np.ndarray, series: np.ndarray | None) -> np.ndarray:
    """With the largest in place of each that is not known, so that such rows cannot decide."""
    return np.nan_to_num(scales_by_row(scales, series), nan=np.fmax.reduce(scales, initial=0) or 1)
