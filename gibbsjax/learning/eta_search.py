"""The global minimum of a curve in eta: a grid, then refinement of its best local minima."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.formulas import INF, finite_or_zero
from gibbsjax.kernels.support import checks
from gibbsjax.kernels.support.sharding import varying_like

GRID_POINTS = 64
# How many of the grid's local minima are refined. The lowest on the grid need not be the lowest.
REFINED_MINIMA = 3
MOST_REFINEMENTS = 50


def log_eta_grid(gaps: Array, logits: Array) -> Array:
    """eta = 0, then from where the weights stir to where the least gap overcomes the prior."""
    gaps = finite_or_zero(gaps - gaps.min(-1, keepdims=True, where=gaps < INF, initial=INF))
    widest = jnp.where(gaps.max() > 0, gaps.max(), 1)
    narrowest = gaps.min(where=gaps > 0, initial=widest)
    prior_spread = logits.max() - logits.min(where=logits > -INF, initial=INF)
    limit = jnp.log(jnp.finfo(gaps.dtype).max) - 2
    ends = jnp.log(jnp.stack([1e-3, 60 + prior_spread])) - jnp.log(jnp.stack([widest, narrowest]))
    first, last = ends.clip(-limit, limit)
    fractions = (jnp.arange(GRID_POINTS, dtype=first.dtype) - 1) / (GRID_POINTS - 2)
    return jnp.where(fractions < 0, -INF, first + fractions * (last - first))


def best_eta(
    loss: Callable[[Any, Array], Array], problem: Any, grid: Array, offset: float
) -> tuple[Array, Array, Array]:
    """The eta with the least `loss(problem, eta)`, its boundary, and the curve over `grid`.

    Its derivatives in `problem` come from the optimality condition, and are 0 on a boundary.
    """

    def in_logs(problem: Any, log_eta: Array) -> Array:
        return loss(problem, jnp.exp(log_eta))

    fixed = partial(in_logs, lax.stop_gradient(problem))
    curve = jax.vmap(fixed)(grid)
    log_eta, boundary = best_log_eta(fixed, grid, curve, offset)

    def condition(point: Array) -> Array:
        return jnp.where(boundary == 0, jax.grad(partial(in_logs, problem))(point), point)

    log_eta = jnp.where(boundary < 0, grid[1], log_eta)
    log_eta = lax.custom_root(
        condition, log_eta, lambda _, x: x, lambda linear, y: y / linear(jnp.ones_like(y))
    )
    eta = checks.spoil(jnp.where(boundary < 0, 0, jnp.exp(log_eta)), ~jnp.isnan(curve).all())
    return eta, boundary, curve


def best_log_eta(
    loss: Callable[[Array], Array], grid: Array, curve: Array, offset: Array | float = 0.0
) -> tuple[Array, Array]:
    """The log eta with the least `loss`, given its `curve` over `log_eta_grid`, and its boundary.

    The loss is taken to be rounded as if `offset` had been added to it. Not differentiable.
    """
    noise = 4 * jnp.finfo(curve.dtype).eps * (abs(finite_or_zero(jnp.nanmin(curve))) + offset)
    grid = varying_like(grid, curve)
    log_eta, least = _search(loss, grid, curve, noise)
    boundary = jnp.where(curve[0] <= least + noise, -1, (curve[-1] <= least + noise).astype(int))
    return jnp.where(boundary == 0, log_eta, grid[jnp.where(boundary < 0, 0, -1)]), boundary


def _search(loss: Callable, grid: Array, curve: Array, noise: Array) -> tuple[Array, Array]:
    """The lowest point near the best local minima inside the grid, and the loss there."""
    curve = jnp.where(jnp.isnan(curve), INF, curve)
    left, middle, right = curve[:-2], curve[1:-1], curve[2:]
    dips = (middle <= jnp.minimum(left, right)) & (jnp.maximum(left, right) > middle + noise)
    ranked = jnp.where(dips, middle, INF).argsort()[:REFINED_MINIMA]
    chosen = jnp.where(dips[ranked], ranked, middle.argmin())
    refine = partial(_refine, loss, grid[2] - grid[1], noise)
    points, losses = jax.vmap(refine)(grid[1:-1][chosen], dips[chosen])
    best = losses.argmin()
    return points[best], losses[best]


def _refine(
    loss: Callable, spacing: Array, noise: Array, centre: Array, wanted: Array
) -> tuple[Array, Array]:
    """Secant steps on the slope, inside a bracket that always holds a minimum."""
    measure = jax.value_and_grad(loss)
    precision = jnp.finfo(centre.dtype).eps ** 0.6

    def step(state: tuple) -> tuple:
        point, value, slope, far, trial, number = state
        new_value, new_slope = measure(trial)
        secant = trial - new_slope * (trial - point) / (new_slope - slope)
        better = new_value <= value + noise
        overshot = new_slope * (trial - point) > 0
        far = jnp.where(better, jnp.where(overshot, point, far), trial)
        point, value, slope = (
            jnp.where(better, new, old)
            for new, old in ((trial, point), (new_value, value), (new_slope, slope))
        )
        # The first pass only measures the centre, and so learns on which side the minimum is.
        far = jnp.where(number == 0, point - jnp.sign(slope) * spacing, far)
        inside = (secant - point) * (far - secant) >= 0
        trial = jnp.where(inside & (number % 8 > 0), secant, (point + far) / 2)
        return point, value, slope, far, trial, number + 1

    def unfinished(state: tuple) -> Array:
        point, *_, trial, number = state
        return (number == 0) | (
            wanted & (abs(trial - point) > precision) & (number < MOST_REFINEMENTS)
        )

    unknown = jnp.full_like(noise, INF)
    state = centre, unknown, jnp.zeros_like(centre), centre, centre, jnp.zeros_like(centre, int)
    point, value, _, _, trial, _ = lax.while_loop(unfinished, step, state)
    close = wanted & (abs(trial - point) <= precision)
    return jnp.where(close, trial, point), value
