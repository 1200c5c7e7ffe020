"""Series with units of their own, brought to one scale so that the largest does not decide."""

from dataclasses import replace

import numpy as np

from gibbsjax.ensemble.problem import Problem
from gibbsjax.ensemble.sums import blocks, column_quantiles, sum_by


def series_scales(problem: Problem) -> np.ndarray | None:
    """A typical error in each series, with NaN for one that has no rows or no errors."""
    if problem.series is None or not problem.kind.has_units:
        return None
    middles = problem.kind.middles(problem.cells)
    runs = blocks(len(problem), middles[0].size)
    errors = (abs(middles[run] - problem.targets[run, :, None]).mean(1) for run in runs)
    return _typical(np.concatenate([_of_a_good_candidate(own) for own in errors]), problem.series)


def on_one_scale(problem: Problem, scales: np.ndarray | None) -> Problem:
    """The problem in units of each row's scale."""
    if scales is None or not problem.kind.scales_with_units:
        return problem
    by_row = filled_in(scales_by_row(scales, problem.series))[:, None]
    cells, targets = problem.cells / by_row[..., None], problem.targets / by_row
    return replace(problem, cells=cells, targets=targets)


def loss_scales(problem: Problem) -> np.ndarray | None:
    """For each row, a typical loss in its series, where losses have units of their own."""
    if problem.series is None or not problem.kind.loss_has_units:
        return None
    sizes = _of_a_good_candidate(abs(problem.losses()))
    return filled_in(_typical(sizes, problem.series)[problem.series])


def scales_by_row(scales: np.ndarray, series: np.ndarray | None) -> np.ndarray:
    """NaN for a row whose series has no scale."""
    assert series is not None
    return np.append(scales, np.nan)[np.minimum(series, len(scales))]


def filled_in(scales: np.ndarray) -> np.ndarray:
    """With the largest in place of each that is not known, so that such rows cannot decide."""
    return np.nan_to_num(scales, nan=np.nanmax(scales, initial=0) or 1)


def _of_a_good_candidate(sizes: np.ndarray) -> np.ndarray:
    """Each row's lower median, which neither a lucky candidate nor a useless one can set."""
    return column_quantiles(sizes.T, 0.5)


def _typical(sizes: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The mean in each series, in which the largest counts as the next, since it may be wild."""
    sizes, counts = np.nan_to_num(sizes, posinf=0), np.bincount(series)
    order, ends = np.lexsort((sizes, series)), counts.cumsum()[counts > 2]
    sizes[order[ends - 1]] = sizes[order[ends - 2]]
    means = sum_by(series, sizes) / counts
    return np.where(means > 0, means, np.nan)
