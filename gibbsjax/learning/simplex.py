"""One solver for convex problems on the simplex, with a certificate. It runs on NumPy or JAX.

It minimises f(w) - sum_j pull_j log w_j. With pull = lambda * prior, the second term is
lambda * KL(prior || w) up to a constant. It has the form of a barrier, so a primal-dual interior
point method needs only to aim the products w_j * slack_j at pull_j instead of at 0.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from gibbsjax.kernels.softmax import INF
from gibbsjax.kernels.support.arrays import namespace, while_loop
from gibbsjax.learning.linear_algebra import Solve
from gibbsjax.learning.objectives import Objective, Pairs, Pinball

MOST_ITERATIONS = 100
# Until then, steps are bold and the Hessian may be rough. Most problems are solved sooner.
EARLY_ITERATIONS = 15


class Solution(NamedTuple):
    """A point of the search, and an upper bound on how far its objective is above the least."""

    weights: Any
    slack: Any
    """The multipliers that keep the weights positive."""
    kinks: Pairs | None
    gradient: Any
    gap: Any


def optimum(
    objective: Objective, start: Any, pull: Any, tolerance: float | None = None
) -> tuple[Any, Any]:
    """The best weights among those that are positive in `start`, and whether they converged.

    `start` sums to 1. With a `tolerance`, the search stops as soon as the objective is within that
    of its minimum. Not differentiable.
    """
    solution = minimise(objective.condensed(), start, pull, tolerance)
    return solution.weights, solution.gap <= (tolerance or default_tolerance(objective, start))


def default_tolerance(objective: Objective, weights: Any) -> float:
    """The largest gap that counts as converged."""
    if weights.dtype != np.float64:
        return 1e-4
    return 1e-6 if isinstance(objective, Pinball) else 1e-8


def minimise(
    objective: Objective, start: Any, pull: Any, tolerance: float | None = None
) -> Solution:
    """`optimum`, with all that the search knows of it."""
    xp = namespace(start, pull, *jax.tree.leaves(objective))
    start, pull = xp.asarray(start), xp.asarray(pull)
    allowed = start > 0
    kinks = objective.first_kinks(start) if isinstance(objective, Pinball) else None

    goal = tolerance
    if tolerance is None or goal is None:
        # Aim well below the tolerance, as far as the precision allows.
        tolerance = default_tolerance(objective, start)
        goal = tolerance * (1e-3 if start.dtype == np.float64 else 1e-2)
        if kinks is None:  # With a pull, the gap shrinks as the square of the weights' error.
            goal = xp.where(pull.any(), xp.asarray(goal**2, start.dtype), goal)

    def evaluate(weights: Any, slack: Any, kinks: Any) -> Solution:
        return Solution(weights, slack, kinks, *certify(objective, weights, kinks, pull, allowed))

    def iterate(carry: tuple) -> tuple:
        point, best, damping, number, _ = carry
        early = number < EARLY_ITERATIONS
        stepped = evaluate(*_newton_step(objective, point, pull, allowed, goal, damping, early))
        # A factorisation that rounding has broken is tried again with more damping.
        failed = ~(stepped.gap < INF)
        stalled = (best.gap <= tolerance) & ~(stepped.gap < best.gap / 2)
        point = _choose(failed, point, stepped)
        best = _choose(stepped.gap < best.gap, stepped, best)
        return point, best, xp.where(failed, 16 * damping, damping), number + 1, stalled

    def unfinished(carry: tuple) -> Any:
        _, best, _, number, stalled = carry
        return (best.gap > goal) & (number < MOST_ITERATIONS) & ~stalled

    first = evaluate(start, start, kinks)
    first = first._replace(slack=_first_slack(first, pull, allowed, goal))
    zero = xp.zeros_like(first.gap)
    carry = first, first, zero + 1, zero.astype(int), zero.astype(bool)
    best = while_loop(unfinished, iterate, carry)[1]

    # The iterates never touch the boundary. Put there what is headed for it, if that does no harm.
    kept = xp.where((pull == 0) & (best.weights < best.slack), 0, best.weights)
    rounded = evaluate(kept / kept.sum(), best.slack, best.kinks)
    return _choose(rounded.gap <= xp.maximum(best.gap, tolerance / 10), rounded, best)


def certify(
    objective: Objective, weights: Any, kinks: Any, pull: Any, allowed: Any
) -> tuple[Any, Any]:
    """The gradient in the allowed weights, and the gap."""
    if isinstance(objective, Pinball):
        gradient, below = objective.lower_plane(weights, kinks)
    else:
        gradient, below = objective.gradient(weights), 0
    gradient = namespace(gradient).where(allowed, gradient, 0)
    return gradient, below + duality_gap(weights, gradient, pull, allowed)


def duality_gap(weights: Any, gradient: Any, pull: Any, allowed: Any) -> Any:
    """An upper bound on how far the objective is above its minimum over the allowed weights.

    f lies above its tangent plane, and for any level below the least slope, the penalised
    minimum of that plane has a bound in closed form. Two levels are tried. Without a pull, the
    first is the best, and the gap is Frank and Wolfe's.
    """
    xp = namespace(weights, gradient, pull)
    pulled = (pull > 0) & allowed
    slopes = xp.where(allowed, gradient - xp.where(pulled, pull / weights, 0), 0)
    least = xp.where(allowed, xp.stack([slopes, gradient]), INF).min(1)
    levels = xp.stack([least[0], xp.minimum((weights * slopes).sum(), least[1])])
    surplus = weights[None] * (slopes[None] - levels[:, None])
    # The cap keeps the ratio finite in float32, and can only raise the bound.
    ratios = xp.minimum(surplus / pull[None], 1e30)
    gaps = (surplus - xp.where(pulled[None], pull[None] * xp.log1p(ratios), 0)).sum(1)
    return xp.maximum(xp.fmin(gaps[0], gaps[1]), 0)


def _first_slack(point: Solution, pull: Any, allowed: Any, goal: Any) -> Any:
    """Multipliers that fit the gradient, raised so that no product is far below the mean."""
    xp = namespace(point.gradient)
    excess = point.gradient - xp.where(allowed, point.gradient, INF).min()
    mean_product = ((point.weights * excess).sum() + goal) / allowed.sum(dtype=excess.dtype)
    return xp.where(allowed, excess + (pull + mean_product) / point.weights, 1)


def _newton_step(
    objective: Any, point: Solution, pull: Any, allowed: Any, goal: Any, damping: Any, early: Any
) -> tuple[Any, Any, Pairs | None]:
    """The next weights, slack and kinks, by Mehrotra's predictor and corrector."""
    weights, slack, kinks, gradient, _ = point
    xp, products = namespace(weights), weights * slack
    diagonal = xp.where(allowed, products, 1)
    rough = early if kinks is None else None
    smooth = objective if kinks is None else objective.rounded_off(kinks)
    solve = on_the_simplex(smooth.factorise(weights, diagonal, damping, rough), weights)
    # A constant in the gradient changes no step. Taking it out keeps more of the other digits.
    gradient = gradient - (weights * (gradient - slack)).sum()

    def towards(aim: Any, row_aim: Any) -> list[Pairs]:
        """The relative changes that take the products to these aims, to first order."""
        bend, row_growths = 0, None
        if kinks is not None:
            bend, row_growths = objective.newton(kinks, smooth.curvatures, row_aim)
        growth = solve(xp.where(allowed, aim - weights * (gradient + bend), 0))[0]
        growths = Pairs(growth, xp.where(allowed, aim / diagonal - 1 - growth, 0))
        return [growths] if row_growths is None else [growths, row_growths(weights * growth)]

    def moved(growths: list[Pairs]) -> tuple[list[Pairs], Any]:
        """The pairs after as much of the step as keeps them positive, and that share."""
        primal, dual = (_safe_length(side) for side in zip(*growths, strict=True))
        pairs = [
            Pairs(old.primal * (1 + primal * growth.primal), old.dual * (1 + dual * growth.dual))
            for old, growth in zip((Pairs(weights, slack), kinks), growths, strict=False)
        ]
        return pairs, xp.minimum(primal, dual)

    # The better a step straight to the optimum fares, the less the real step needs to centre.
    growths = towards(pull, 0)
    reached, length = moved(growths)
    distance, left = abs(products - pull).sum(), abs(reached[0].primal * reached[0].dual - pull)
    row_distance = 0 if kinks is None else objective.mean_product(kinks)
    row_left = 0 if kinks is None else objective.mean_product(reached[1])
    centring = xp.minimum((left.sum() + row_left) / (distance + row_distance), 1) ** 3

    # A second-order correction saves a few steps, but can cycle with a pull on a smooth objective.
    length = xp.where((early & ~pull.any()) | (kinks is not None), length, 0)
    barrier = xp.fmax(centring * distance, goal / 10) / allowed.sum(dtype=weights.dtype)
    aim = pull + barrier - length * products * growths[0].primal * growths[0].dual
    row_aim = None
    if kinks is not None:
        second_order = kinks.primal * kinks.dual * growths[1].primal * growths[1].dual
        row_aim = xp.fmax(centring * row_distance, goal / 10) - length * second_order
    (weights, slack), *rows = moved(towards(aim, row_aim))[0]
    return weights / weights.sum(), slack, rows[0] if rows else None


def on_the_simplex(solve: Solve, weights: Any) -> Callable[..., tuple[Any, Any]]:
    """Solve K x + level * weights = forces, with weights @ x = total, given a solver for K."""
    response = solve(weights)

    def constrained(forces: Any, total: Any = 0.0) -> tuple[Any, Any]:
        free = solve(forces)
        level = ((weights * free).sum() - total) / (weights * response).sum()
        return free - level * response, level

    return constrained


def _safe_length(growths: tuple) -> Any:
    """How much of a step leaves everything a hundredth of its size, at least."""
    xp, fall = namespace(*growths), 0.99
    for growth in growths:
        fall = xp.maximum(fall, -growth.min())
    return 0.99 / fall


def _choose(first: Any, a: Solution, b: Solution) -> Solution:
    xp = namespace(first)
    if xp is np:
        return a if first else b
    return jax.tree.map(lambda x, y: xp.where(first, x, y), a, b)
