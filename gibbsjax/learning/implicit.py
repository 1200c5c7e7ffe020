"""Derivatives of the solvers' answers, from their optimality conditions."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.learning.eta_search import Minimum
from gibbsjax.learning.linear_algebra import dot
from gibbsjax.learning.objectives import RowMean, Smooth
from gibbsjax.learning.simplex import on_the_simplex


@jax.custom_jvp
def differentiable(solution: Array, objective: Smooth, pull: Array) -> Array:
    """`solution`, with the derivatives in `objective` and `pull` that their optimum has."""
    return solution


@differentiable.defjvp
def _implicit_rule(primals: Sequence, tangents: Sequence) -> tuple[Array, Array]:
    """Behind a rule, the root finding is traced only if a derivative is asked for."""
    return jax.jvp(_as_root, tuple(primals), tuple(tangents))


def _as_root(solution: Array, objective: Smooth, pull: Array) -> Array:
    solution, fixed, fixed_pull = lax.stop_gradient((solution, objective, pull))
    active = solution > 0

    def condition(point: Array) -> Array:
        """In each weight's growth, then the level, so that `factorise` fits the Jacobian."""
        growth, level = point[:-1], point[-1]
        weights = solution * (1 + growth)
        forces = solution * (objective.gradient(weights) + level) - pull / (1 + growth)
        return jnp.append(jnp.where(active, forces, growth), weights.sum() - 1)

    def solve_linearised(jacobian: Callable, right: Array) -> Array:
        factorised = fixed.factorise(solution, jnp.where(active, fixed_pull, 1), 1.0)
        constrained = on_the_simplex(factorised, solution)

        def solve(right: Array) -> Array:
            return jnp.append(*constrained(right[:-1], right[-1]))

        def refined(jacobian: Callable, right: Array) -> Array:
            first = solve(right)
            return first + solve(right - jacobian(first))

        return lax.custom_linear_solve(jacobian, right, refined, symmetric=True)

    level = fixed_pull.sum() - (solution * fixed.gradient(solution)).sum()
    point = jnp.append(jnp.zeros_like(solution), level)
    point = lax.custom_root(condition, point, lambda _, point: point, solve_linearised)
    return solution * (1 + point[:-1])


@jax.custom_jvp
def loss_at_optimum(objective: RowMean, weights: Array, pull: Array) -> Array:
    """The objective's value at its `differentiable` optimum, without the penalty."""
    return objective.value(weights)


@loss_at_optimum.defjvp
def _envelope_rule(primals: Sequence, tangents: Sequence) -> tuple[Array, Array]:
    """At the optimum the loss's slope in the weights is the penalty's, reversed.

    Without a penalty that is exactly 0, so the loss has a derivative even where they have none.
    """
    (objective, weights, pull), (d_objective, d_weights, _) = primals, tangents
    loss, d_loss = jax.jvp(lambda objective: objective.value(weights), (objective,), (d_objective,))
    return loss, d_loss + (pull / jnp.where(weights == 0, 1, weights) * d_weights).sum()


def differentiable_eta(loss: Callable[[Array], Array], found: Minimum) -> Array:
    """The eta that was found, with its derivatives in all that `loss(log_eta)` closes over.

    They are 0 on a boundary.
    """

    def condition(log_eta: Array) -> Array:
        return jnp.where(found.boundary == 0, jax.grad(loss)(log_eta), log_eta)

    # At eta = 0 any finite point will do, since it is not used.
    point = jnp.where(found.boundary < 0, 0, found.log_eta)
    point = lax.custom_root(
        condition, point, lambda _, x: x, lambda linear, y: y / linear(jnp.ones_like(y))
    )
    return jnp.where(found.boundary < 0, 0, jnp.exp(point))


def differentiable_minimum(loss: Callable[[Array], Array], point: Array) -> Array:
    """The same for a vector at which the gradient of `loss` is 0. Its Hessian may be singular."""

    def solve(linear: Callable, right: Array) -> Array:
        return dot(
            jnp.linalg.pinv(jax.jacfwd(linear)(jnp.zeros_like(right)), hermitian=True), right
        )

    return lax.custom_root(jax.grad(loss), point, lambda _, x: x, solve)
