"""Forecasts that lie wildly far from the others on their row, and are pulled back to them.

A cell's distance from its row's median is measured in the row's own unit: the largest of a usual
error, that error grown with the row's level, and the spread of the row. Each candidate has a
width, which takes in the distances that it usually keeps and any that an outcome has borne out.
"""

from typing import NamedTuple

import numpy as np

from gibbsjax.ensemble.kinds.kind import Kind
from gibbsjax.ensemble.problem import Problem
from gibbsjax.ensemble.sums import blocks, column_quantiles, evenly_spaced, weighted_median

# What is usual is this quantile. For a candidate's distances, it is at most so many times their
# median, which in normal ones is 2.4. So up to half of a column may be wild.
USUAL = 0.9
MOST_MEDIANS = 10

# A width is twice the usual distance, which is about the largest of a few hundred normal ones.
WIDTH_FACTOR = 2

# A cell is wild beyond this many widths. That is 20 standard deviations of normal errors, and
# errors as heavy-tailed as Student's t with 3 degrees of freedom reach it once in 10,000 cells.
WILD_WIDTHS = 6

# It is pulled back to this many, which is an ordinary distance, so that it decides nothing.
PULLED_WIDTHS = 1 / 6

# With two candidates there is no telling which is the wild one.
FEWEST_CANDIDATES = 3

# `near_the_median` allows this share of the width of the median forecast's 80% interval.
HELD_WIDTH = 0.75


class Clip(NamedTuple):
    """How far each candidate may lie from the others."""

    widths: tuple[float, ...]
    error: float
    """A usual error of the median."""
    relative_error: float
    """That error as a share of a usual level."""


class _Rows(NamedTuple):
    """How the cells of some rows lie about their medians."""

    medians: np.ndarray
    distances: np.ndarray
    spreads: np.ndarray

    @property
    def levels(self) -> np.ndarray:
        return abs(self.medians).max(1)

    def units(self, clip: Clip, scales: np.ndarray | float = 1.0) -> np.ndarray:
        by_level = clip.relative_error * self.levels
        return np.fmax(np.fmax(clip.error * scales, by_level), self.spreads)[:, None]


def row_medians(cells: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The prior-weighted median of each row, in which no candidate holds a majority alone."""
    masses = np.where(np.isnan(cells[:, :1]), 0, prior)
    second = np.partition(masses, -2)[..., -2:-1]
    return weighted_median(cells, np.where(second > 0, np.minimum(masses, second), masses))


def fit_clip(problem: Problem, prior: np.ndarray) -> Clip | None:
    """Widths from these rows, or None if they cannot say what is usual."""
    crowded = np.flatnonzero((problem.present & (prior > 0)).sum(1) >= FEWEST_CANDIDATES)
    if not problem.kind.has_units or not len(crowded):
        return None
    sample = problem.rows(crowded[evenly_spaced(len(crowded), problem.cells[0].size)])
    rows = _about_medians(sample.cells, prior)
    errors = abs(rows.medians - sample.targets).max(1)
    usual = column_quantiles(np.column_stack([errors, rows.spreads, rows.levels]), USUAL)
    error, level = float(usual[:2].max()), float(usual[2])
    if not error:
        return None
    clip = Clip((), error, error / max(level, error))
    distances = rows.distances / rows.units(clip)
    typical, usual = (column_quantiles(distances, level) for level in (0.5, USUAL))
    widths = np.fmax(WIDTH_FACTOR * np.minimum(usual, MOST_MEDIANS * typical), 1)
    widths = np.fmax(widths, _borne_out(sample, rows, clip))
    if len(sample) < len(crowded):
        wild = clipped(problem.cells, clip._replace(widths=tuple(widths)), prior)[1]
        if wild.any():
            rest = problem.rows(wild.any(1))
            widths = np.fmax(widths, _borne_out(rest, _about_medians(rest.cells, prior), clip))
    return clip._replace(widths=tuple(widths.tolist()))


def clipped(
    cells: np.ndarray,
    clip: Clip,
    prior: np.ndarray,
    scales: np.ndarray | None = None,
    originals: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The cells with each wild one pulled back, and which those were.

    Args:
        cells: They are copied only if one is wild.
        clip: What `fit_clip` gave, for these candidates.
        prior: Their masses. A candidate with none has no say in the median.
        scales: For each row, the size of its series, or NaN if that is not known.
        originals: For each candidate, the first that is its copy. By default none are.
    """
    widths, result = np.array(clip.widths), cells
    wild = np.zeros((len(cells), len(widths)), bool)
    scales = np.broadcast_to(1.0 if scales is None else scales, len(cells))
    for block in blocks(len(cells), cells[0].size):
        # Medians are costly, and most rows are too narrow to hold a wild cell.
        ranges = (np.fmax.reduce(cells[block], 2) - np.fmin.reduce(cells[block], 2)).max(1)
        narrow = ranges <= WILD_WIDTHS * widths.min() * clip.error * scales[block]
        suspects = block.start + np.flatnonzero(~narrow)
        voters = ~np.isnan(cells[suspects, 0]) & (prior > 0)
        suspects = suspects[_distinct(voters, originals) >= FEWEST_CANDIDATES]
        if not len(suspects):
            continue
        rows = _about_medians(own := cells[suspects], prior)
        reach = widths * rows.units(clip, scales[suspects])
        wild[suspects] = far = rows.distances > WILD_WIDTHS * reach
        if far.any():
            result = cells.copy() if result is cells else result
            reach, medians = (
                np.where(far, PULLED_WIDTHS * reach, np.inf)[:, None],
                rows.medians[..., None],
            )
            result[suspects] = own.clip(medians - reach, medians + reach)
    return result, wild


def _about_medians(cells: np.ndarray, prior: np.ndarray) -> _Rows:
    medians = row_medians(cells, prior)
    distances = abs(cells - medians[..., None]).max(1)
    return _Rows(medians, distances, row_medians(distances[:, None], prior)[:, 0])


def _borne_out(problem: Problem, rows: _Rows, clip: Clip) -> np.ndarray:
    """Each candidate's largest distance on a row where it beat the median."""
    better = problem.losses() < problem.kind.losses(rows.medians[..., None], problem.targets)
    return (rows.distances / rows.units(clip)).max(0, where=better, initial=0)


def _distinct(voters: np.ndarray, originals: np.ndarray | None) -> np.ndarray:
    """How many candidates each row has, if copies count once."""
    if originals is None:
        return voters.sum(1)
    numbers = np.sort(np.where(voters, originals, -1), axis=1)
    return np.count_nonzero(np.diff(numbers, axis=1, prepend=-1), axis=1)


def near_the_median(
    kind: Kind, cells: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Distributions, with each number held near the row's median forecast, and those medians.

    This needs no outcomes, and is far tighter than a fitted `Clip`. It suits a hub, whose models
    fail in every degree and without warning.
    """
    voters = (~np.isnan(cells[:, 0]) & (prior > 0)).sum(1)
    medians = np.where(voters[:, None] > 0, row_medians(cells, prior), np.nan)
    if not (intervals := kind.intervals(medians)):
        return cells, medians
    low, high = intervals[min(intervals, key=lambda share: abs(share - 0.8))]
    reach, centres = HELD_WIDTH * (high - low)[:, None, None], medians[..., None]
    held = cells.clip(centres - reach, centres + reach)
    return np.where((voters >= FEWEST_CANDIDATES)[:, None, None], held, cells), medians
