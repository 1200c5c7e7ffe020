"""Outcomes that look like slips of the hand: isolated, far out, and foreseen by nobody."""

from dataclasses import replace

import numpy as np

from gibbsjax.ensemble.problem import Problem
from gibbsjax.ensemble.sums import median_by, renumbered, weighted_median

# A wild target lies at least this many times as far out as the next extreme.
LEAST_GAP = 5

# Rows are isolated if they are at most this share of all, or at most two.
ISOLATED_SHARE = 0.01

# With fewer rows there are no other extremes to judge by.
FEWEST_ROWS = 10


def tamed(problem: Problem) -> tuple[Problem, np.ndarray]:
    """The problem with each wild target moved to a miss as large as any other, and their rows."""
    none = problem, np.zeros(0, int)
    if not problem.kind.has_units or len(problem) < FEWEST_ROWS:
        return none
    distances = abs(problem.targets - _usual_targets(problem)).max(1)
    rows = _far_out(distances)
    if not len(rows):
        return none

    middles = problem.kind.middles(problem.cells)
    misses = abs(middles[rows] - problem.targets[rows, :, None]).max(1)
    rows = rows[np.fmin.reduce(misses, axis=1) > distances[rows] / 2]
    if not len(rows):
        return none
    medians = weighted_median(middles, np.ones(problem.candidates))
    largest = np.delete(abs(problem.targets - medians), rows, axis=0).max()
    targets = problem.targets.copy()
    targets[rows] = targets[rows].clip(medians[rows] - largest, medians[rows] + largest)
    return replace(problem, targets=targets), np.sort(rows)


def _usual_targets(problem: Problem) -> np.ndarray:
    if problem.series is None:
        return np.median(problem.targets, axis=0)
    series = renumbered(problem.series)
    return np.column_stack([median_by(series, own)[series] for own in problem.targets.T])


def _far_out(distances: np.ndarray) -> np.ndarray:
    """The rows beyond a gap that the tail below it does not lead one to expect.

    In a skewed outcome the extremes are already many times the usual size. So the gap must also
    exceed the square of that ratio, which is about 3 for a normal tail and 100 for claims.
    """
    # Ties at the median, such as zero claims, say nothing about the tail.
    ascending = np.sort(distances[distances > 0])
    most = min(max(2, int(ISOLATED_SHARE * len(ascending))), len(ascending) - FEWEST_ROWS + 1)
    if most < 1:
        return np.zeros(0, int)
    below, above = ascending[-most - 1 : -1], ascending[-most:]
    usual = ascending[int(0.8 * (len(ascending) - most))]
    gaps = above > below * np.maximum(LEAST_GAP, (below / usual) ** 2)
    return np.flatnonzero(distances >= above.min(where=gaps, initial=np.inf))
