"""The global minimum of a curve in eta: a grid, then refinement of its best local minima.

It runs on NumPy or JAX arrays.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gibbsjax.kernels.softmax import INF, finite_or_zero
from gibbsjax.kernels.support.arrays import namespace, while_loop

GRID_POINTS = 64
# The grid starts where no log weight is further than this from the prior's.
FIRST_TILT = 1e-3
# It ends where the runner-up's log weight is this far below the leader's.
LAST_TILT = 60
# How many of the grid's local minima are refined. The lowest on the grid need not be the lowest.
REFINED_MINIMA = 3
# Enough to close a bracket in float64 by values alone, as when the slope is NaN.
MOST_REFINEMENTS = 80
# One step in this many halves the bracket, in case the secant steps only creep.
HALVING_PERIOD = 8

Measure = Callable[[Any], tuple[Any, Any]]


class Minimum(NamedTuple):
    """The outcome of a search."""

    log_eta: Any
    boundary: Any
    """-1 if eta = 0 is as good as any, +1 if infinity is, and otherwise 0."""
    loss: Any
    converged: Any
    """Whether the loss is finite there, and every refinement ended in time."""


def log_eta_grid(gaps: Any, logits: Any) -> Any:
    """Log etas: -inf, then even steps over the whole range in which the Gibbs weights change."""
    xp = namespace(gaps, logits)
    gaps = finite_or_zero(gaps - xp.where(gaps < INF, gaps, INF).min(-1, keepdims=True))
    widest = xp.where(gaps.max() > 0, gaps.max(), 1)
    narrowest = xp.where(gaps > 0, gaps, widest).min()
    prior_spread = logits.max() - xp.where(logits > -INF, logits, INF).min()
    limit = math.log(xp.finfo(gaps.dtype).max) - 2  # Keeps eta, and the next step up, finite.
    first = xp.clip(math.log(FIRST_TILT) - xp.log(widest), -limit, limit)
    last = xp.clip(xp.log(LAST_TILT + prior_spread) - xp.log(narrowest), -limit, limit)
    fractions = (xp.arange(GRID_POINTS, dtype=gaps.dtype) - 1) / (GRID_POINTS - 2)
    return xp.where(fractions < 0, -INF, first + fractions * (last - first))


def best_log_eta(measure: Measure, grid: Any, curve: Any, offset: Any = 0.0) -> tuple[Any, Any]:
    """The log eta and the boundary that `search` finds."""
    return search(measure, grid, curve, offset)[:2]


def search(measure: Measure, grid: Any, curve: Any, offset: Any = 0.0) -> Minimum:
    """The log eta with the least loss, given that loss's `curve` over `log_eta_grid`.

    `measure(log_eta)` gives the loss and its slope in log eta. The loss is taken to be rounded as
    if `offset` had been added to it. Not differentiable.
    """
    xp = namespace(grid, curve)
    curve = xp.where(xp.isnan(curve), INF, curve)
    lowest = curve.min()
    noise = 4 * float(xp.finfo(curve.dtype).eps) * (abs(finite_or_zero(lowest)) + offset)
    left, middle, right = curve[:-2], curve[1:-1], curve[2:]
    centres, spacing = grid[1:-1], grid[2] - grid[1]
    curvatures = (left - 2 * middle + right) / spacing**2
    # Between its neighbours, a parabola falls by at most an eighth of its `rise`. A dip that
    # would not be the lowest after falling by all of it is not worth refining.
    rise = xp.maximum(left, right) - middle
    dips = (middle <= xp.minimum(left, right)) & (rise > noise) & (middle - rise <= lowest)
    places = xp.arange(len(middle))

    def at(values: Any, chosen: Any) -> Any:
        """Unlike indexing, this needs no rule for a batch that is split over devices."""
        return xp.where(chosen, values, 0).sum()

    def refine_next(state: tuple) -> tuple:
        best, least, converged, dips, number = state
        chosen = places == xp.where(dips, middle, INF).argmin()
        point, value, closed = _refine(
            measure, at(centres, chosen), spacing, at(curvatures, chosen), noise
        )
        better = (number == 0) | (value < least)
        best, least = xp.where(better, point, best), xp.where(better, value, least)
        return best, least, converged & closed, dips & ~chosen, number + 1

    def unfinished(state: tuple) -> Any:
        *_, dips, number = state
        return dips.any() & (number < REFINED_MINIMA)

    best, zero = at(centres, places == middle.argmin()), xp.zeros_like(lowest, int)
    state = best, middle.min(), abs(lowest) < INF, dips, zero
    best, least, converged, *_ = while_loop(unfinished, refine_next, state)
    boundary = xp.where(curve[0] <= least + noise, -1, (curve[-1] <= least + noise).astype(int))
    log_eta = xp.where(boundary == 0, best, xp.where(boundary < 0, -INF, grid[-1]))
    least = xp.where(boundary == 0, least, xp.where(boundary < 0, curve[0], curve[-1]))
    return Minimum(log_eta, boundary, least, converged)


class _Bracket(NamedTuple):
    """A minimum lies between `low` and `high`, and `point` is the best that has been measured."""

    low: Any
    high: Any
    point: Any
    value: Any
    slope: Any
    trial: Any
    steps: Any


def _refine(
    measure: Measure, centre: Any, spacing: Any, curvature: Any, noise: Any
) -> tuple[Any, Any, Any]:
    """A minimum near `centre` by secant steps on the slope, its loss, and whether they ended."""
    xp = namespace(centre, noise)
    # A secant step this short leaves an error of about eps, as the method's order is 1.6.
    precision = float(xp.finfo(centre.dtype).eps) ** 0.6

    def step(old: _Bracket) -> _Bracket:
        value, slope = measure(old.trial)
        first, better = old.steps == 0, value <= old.value + noise
        bend = xp.where(first, curvature, (slope - old.slope) / (old.trial - old.point))
        secant = old.trial - slope / bend

        point, worse = (xp.where(x, old.trial, old.point) for x in (better, ~better))
        value, slope = xp.where(better, value, old.value), xp.where(better, slope, old.slope)
        low = xp.where(slope < 0, point, xp.where(worse < point, worse, old.low))
        high = xp.where(slope > 0, point, xp.where(worse > point, worse, old.high))

        halfway = (point + xp.where(high - point > point - low, high, low)) / 2
        trusted = (low <= secant) & (secant <= high) & ((old.steps + 1) % HALVING_PERIOD > 0)
        trial = xp.where(trusted, secant, halfway)
        return _Bracket(low, high, point, value, slope, trial, old.steps + 1)

    def is_open(state: _Bracket) -> Any:
        return (state.steps == 0) | (abs(state.trial - state.point) > precision)

    def unfinished(state: _Bracket) -> Any:
        return is_open(state) & (state.steps < MOST_REFINEMENTS)

    zero = xp.zeros_like(centre)
    start = _Bracket(
        centre - spacing, centre + spacing, centre, zero + INF, zero, centre, zero.astype(int)
    )
    end = while_loop(unfinished, step, start)
    return xp.where(is_open(end), end.point, end.trial), end.value, ~is_open(end)
