"""Derivatives of the simplex solver's answer, from its optimality condition."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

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
