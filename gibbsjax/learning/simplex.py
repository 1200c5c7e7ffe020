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
from gibbsjax.learning.linear_algebra import Solve, sum_of_rows
from gibbsjax.learning.objectives import Kinks, Objective, Pinball, Smooth, SquaredError

# Several times what a hard problem takes.
MOST_ITERATIONS = 100
# Until then, steps are bold and the Hessian may be rough. Most problems are solved sooner.
EARLY_ITERATIONS = 15
# A factorisation that rounding has broken is tried again with this many times the damping.
MORE_DAMPING = 16
# Under the pinball loss, the barrier and the rounded kinks each aim at this share of the last gap.
PINBALL_AIM = 0.05
# With more rows than this, the last few steps are dear and move the weights very little.
# Only their derivatives need those steps, so NumPy leaves them out.
MANY_KINKS = 10_000


class Solution(NamedTuple):
    """A point of the search, and an upper bound on how far its objective is above the least."""

    weights: Any
    slack: Any
    """The multipliers that keep the weights positive."""
    kinks: Any
    """The `Kinks` of the pinball loss, or None."""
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


def _default_goal(objective: Objective, weights: Any, pull: Any) -> Any:
    """The gap to aim for: well below the tolerance, as far as the precision allows."""
    tolerance, xp = default_tolerance(objective, weights), namespace(weights, pull)
    goal = tolerance * (1e-3 if weights.dtype == np.float64 else 1e-2)
    if isinstance(objective, Pinball):
        return tolerance / 10 if xp is np and len(objective.table) > MANY_KINKS else goal
    # With a pull, the gap shrinks as the square of the weights' error.
    return xp.where(pull.any(), xp.asarray(goal**2, weights.dtype), goal)


def minimise(
    objective: Objective, start: Any, pull: Any, tolerance: float | None = None
) -> Solution:
    """`optimum`, with all that the search knows of it."""
    xp = namespace(start, pull, *jax.tree.leaves(objective))
    start, pull = xp.asarray(start), xp.asarray(pull)
    allowed = start > 0
    kinks = objective.first_kinks(start) if isinstance(objective, Pinball) else None

    goal = tolerance or _default_goal(objective, start, pull)
    tolerance = tolerance or default_tolerance(objective, start)
    # Once within the tolerance, stop after so many steps that fail to halve the gap. Under the
    # pinball loss it often rises for a step when the kinks narrow.
    patience = 1 if kinks is None else 3

    def evaluate(weights: Any, slack: Any, kinks: Any) -> Solution:
        return Solution(weights, slack, kinks, *certify(objective, weights, kinks, pull, allowed))

    def step(point: Solution, damping: Any, early: Any) -> tuple[Any, Any, Kinks | None]:
        if isinstance(objective, Pinball):
            return _pinball_step(objective, point, pull, allowed, damping)
        weights, slack, _ = _Newton(objective, pull, allowed, damping, early).step(point, goal / 10)
        return weights, slack, None

    def iterate(carry: tuple) -> tuple:
        point, best, damping, number, stale = carry
        early = number < EARLY_ITERATIONS
        stepped = evaluate(*step(point, damping, early))
        failed = ~(stepped.gap < INF)
        stale = xp.where((best.gap <= tolerance) & ~(stepped.gap < best.gap / 2), stale + 1, 0)
        point = _choose(failed, point, stepped)
        best = _choose(stepped.gap < best.gap, stepped, best)
        return point, best, xp.where(failed, MORE_DAMPING * damping, damping), number + 1, stale

    def unfinished(carry: tuple) -> Any:
        _, best, _, number, stale = carry
        return (best.gap > goal) & (number < MOST_ITERATIONS) & (stale < patience)

    first = evaluate(start, start, kinks)
    first = first._replace(slack=_first_slack(first, pull, allowed, goal))
    zero = xp.zeros_like(first.gap)
    carry = first, first, zero + 1, zero.astype(int), zero.astype(int)
    best = while_loop(unfinished, iterate, carry)[1]

    # The iterates never touch the boundary. Put there what is headed for it, if that does no harm.
    kept = xp.where((pull == 0) & (best.weights < best.slack), 0, best.weights)
    rounded = evaluate(kept / kept.sum(), best.slack, best.kinks)
    return _choose(rounded.gap <= xp.maximum(best.gap, tolerance / 10), rounded, best)


def polished(objective: SquaredError, solution: Solution, pull: Any, allowed: Any) -> Solution:
    """The condensed form's solution, corrected by one step on the table itself.

    If forecasters share a large bias, the condensed form loses digits, and even rounding the
    weights tilts the gradient by more than float32's tolerance. So the new gradient is found from
    the step, before the weights are rounded.
    """
    xp, weights = namespace(solution.weights), solution.weights
    gradient, gap = certify(objective, weights, None, pull, allowed)
    before = solution._replace(gradient=gradient, gap=gap)
    newton = _Newton(objective.condensed(), pull, weights > 0, 1.0, None)
    weights, slack, change = newton.step(before, 0)
    gradient = xp.where(allowed, gradient + objective.gradient(change), 0)
    after = Solution(weights, slack, None, gradient, duality_gap(weights, gradient, pull, allowed))
    return _choose(after.gap < before.gap, after, before)


def certify(
    objective: Objective, weights: Any, kinks: Any, pull: Any, allowed: Any
) -> tuple[Any, Any]:
    """The gradient in the allowed weights, and the gap."""
    xp = namespace(weights)
    if not isinstance(objective, Pinball):
        gradient = xp.where(allowed, objective.gradient(weights), 0)
        return gradient, duality_gap(weights, gradient, pull, allowed)
    gradient, height, loss = objective.lower_plane(weights, kinks)
    gradient = xp.where(allowed, gradient, 0)
    gap = height + duality_gap(weights, gradient, pull, allowed)
    # The loss is never negative, which certifies a perfect fit whatever the slopes are.
    return gradient, xp.where(pull.any(), gap, xp.minimum(gap, loss))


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


def _pinball_step(
    objective: Pinball, point: Solution, pull: Any, allowed: Any, damping: Any
) -> tuple[Any, Any, Kinks]:
    """A Newton step on the loss with its kinks rounded off, more narrowly as the gap closes."""
    xp, aim = namespace(point.weights), PINBALL_AIM * point.gap
    kinks = objective.narrowed(point.kinks, aim)
    model = objective.rounded_off(kinks)
    gradient = sum_of_rows(model.shares * model.slopes, model.table)
    point = point._replace(gradient=xp.where(allowed, gradient, 0))
    barrier = xp.minimum(aim, abs(point.weights * point.slack - pull).sum())
    weights, slack, change = _Newton(model, pull, allowed, damping, None).step(point, barrier)
    return weights, slack, objective.after_step(kinks, model, change, weights)


class _Newton(NamedTuple):
    """What a Newton step needs, apart from the point that it starts from."""

    objective: Smooth
    pull: Any
    allowed: Any
    damping: Any
    early: Any
    """Whether the step may be bold and its Hessian rough. None means never."""

    def step(self, point: Solution, least_barrier: Any) -> tuple[Any, Any, Any]:
        """The next weights and slack, and the change in the weights, by Mehrotra's method."""
        objective, pull, allowed, damping, early = self
        weights, slack, _, gradient, _ = point
        xp, products = namespace(weights), weights * slack
        diagonal = xp.where(allowed, products, 1)
        solve = on_the_simplex(objective.factorise(weights, diagonal, damping, early), weights)
        # A constant in the gradient changes no step. Taking it out keeps more of the other digits.
        forces = weights * (gradient - (weights * (gradient - slack)).sum())

        def towards(aim: Any) -> tuple[Any, Any]:
            """Relative changes of the weights and the slack that take their products to `aim`."""
            growth = solve(xp.where(allowed, aim - forces, 0))[0]
            growths = xp.stack([growth, xp.where(allowed, aim / diagonal - 1 - growth, 0)])
            # Each goes as far as leaves everything a hundredth of its size.
            return growths, 0.99 / xp.maximum(-growths.min(1, keepdims=True), 0.99)

        # The better a step straight to the optimum fares, the less the real one needs to centre.
        growths, lengths = towards(pull)
        factors = 1 + lengths * growths
        distance = abs(products - pull).sum()
        remaining = abs(products * factors[0] * factors[1] - pull).sum()
        barrier = xp.fmax(xp.minimum(remaining / distance, 1) ** 3 * distance, least_barrier)
        aim = pull + barrier / allowed.sum(dtype=weights.dtype)
        if early is not None:  # This correction saves a step or two, but can cycle with a pull.
            bold = xp.where(early & ~pull.any(), lengths.min(), 0)
            aim -= bold * products * growths[0] * growths[1]

        growths, lengths = towards(aim)
        growths *= lengths
        change = weights * growths[0]
        return (weights + change) / (weights + change).sum(), slack * (1 + growths[1]), change


def on_the_simplex(solve: Solve, weights: Any) -> Callable[..., tuple[Any, Any]]:
    """Solve K x + level * weights = forces, with weights @ x = total, given a solver for K."""
    response = solve(weights)

    def constrained(forces: Any, total: Any = 0.0) -> tuple[Any, Any]:
        free = solve(forces)
        level = ((weights * free).sum() - total) / (weights * response).sum()
        return free - level * response, level

    return constrained


def _choose(first: Any, a: Solution, b: Solution) -> Solution:
    xp = namespace(first)
    if xp is np:
        return a if first else b
    return jax.tree.map(lambda x, y: xp.where(first, x, y), a, b)
