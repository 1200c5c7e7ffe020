"""The inverse temperature whose Gibbs weights do best on held-out rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from gibbsjax.kernels.risk import checked_mean, mixture_risk
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.blocks import is_large
from gibbsjax.kernels.support.shapes import BatchOfCandidates, PerCandidate, PerProblem
from gibbsjax.kernels.support.sharding import replicated_results
from gibbsjax.learning.eta_search import Minimum, search
from gibbsjax.learning.held_out import (
    Objective,
    Problem,
    checked_fit,
    measure_through,
    with_derivatives,
)
from gibbsjax.learning.implicit import differentiable_eta
from gibbsjax.learning.invalid import gated, nan_unless
from gibbsjax.learning.mixture_table import centred_rows, row_shares


class EtaFit(NamedTuple):
    """The best eta, and the curve on which it was found.

    Examples:
        >>> held_out = jnp.log(jnp.array([[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]]))
        >>> print(fit_eta(held_out, [1.0, 0.0], n=1).boundary)  # The risks point the wrong way.
        -1
    """

    eta: Float[Array, ""]
    log_weights: Float[Array, "*batch M"]
    """The Gibbs log weights at that eta."""
    loss: Float[Array, ""]
    """The objective there."""
    boundary: Int[Array, ""]
    """-1 if eta = 0 is as good as any, +1 if infinity is, and otherwise 0."""
    grid: Float[Array, " points"]
    """The etas tried first. They start at 0, and end where the weights have stopped changing."""
    curve: Float[Array, " points"]
    """The objective at each."""
    converged: Bool[Array, ""]
    """Whether the search closed in on a minimum at which the objective is finite."""


def fit_eta(
    data: Any,
    risks: BatchOfCandidates,
    *,
    n: PerProblem,
    objective: Objective = mixture_risk,
    prior_logits: PerCandidate | None = None,
    row_weights: PerProblem | None = None,
) -> EtaFit:
    """The eta that minimises `objective(data, log_weights=gibbs(risks, eta, ...).log_weights)`.

    The curve often has several minima, so a grid is searched first and its best minima are then
    refined by gradient. The grid follows the spread of n * risks, so units do not matter. On a
    boundary, `eta` is that end of the grid and has derivative 0. Elsewhere its derivatives come
    from the optimality condition. A NaN in the data makes the result NaN.

    Risks with leading axes give each row its own weights, and then no rows need to be held out.
    With n=1, pass the summed losses less the row's own, or the running sum before each row.

    Args:
        data: Held-out rows, as any pytree. By default, log densities of shape (rows, M).
        risks: Mean losses, of shape (..., M).
        n: How many rows the risks are a mean of, of shape (...).
        objective: Any differentiable mean loss. It may close over what is being
            differentiated. Each new function object compiles again.
        prior_logits: The log prior, of shape (M,). Uniform by default.
        row_weights: Passed on to the objective, if given.

    Examples:
        >>> held_out = jnp.log(jnp.array([[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]]))
        >>> fit = fit_eta(held_out, [0.0, 1.0], n=1)
        >>> print(f"{fit.eta:.3f}", jnp.exp(fit.log_weights), fit.boundary)
        1.253 [0.7778 0.2222] 0
    """
    problem = checked_fit(data, risks, n, objective, prior_logits)
    if row_weights is not None:
        row_weights = inputs.as_floats("row_weights", row_weights, problem.risks.dtype)
        checks.check_row_weights(row_weights)
    return _fit_eta(problem._replace(row_weights=row_weights), objective=objective)


@partial(jax.jit, static_argnames="objective")
def _fit_eta(problem: Problem, *, objective: Objective) -> EtaFit:
    # The blocks of a shared table need their shardings inferred. Weights by row keep their own.
    shared = objective is mixture_risk and problem.risks.ndim == 1
    return (replicated_results(_fit) if shared else _fit)(problem, objective=objective)


def _fit(problem: Problem, *, objective: Objective) -> EtaFit:
    fixed = lax.stop_gradient(problem)
    family = fixed.family()
    grid = family.log_eta_grid()
    curve, value_and_gradient, constant = _prepared(objective, fixed, grid)
    measure = partial(measure_through, value_and_gradient, family.at_log_eta)
    # A mixture's loss has an absolute rounding error too.
    found = search(measure, grid, curve, offset=float(objective is mixture_risk))
    valid = fixed.is_valid() & ~jnp.isnan(curve).all()

    def differentiable(problem: Problem, found: Minimum) -> tuple[Array, Array]:
        family = problem.family()
        eta = differentiable_eta(lambda x: problem.loss(objective, family.at_log_eta(x)), found)
        return eta, problem.loss(objective, family.log_weights(eta))

    problem, known = gated(valid, problem), (jnp.exp(found.log_eta), found.loss + constant)
    eta, loss = with_derivatives(objective, differentiable, known, problem, found)
    log_weights = problem.family().log_weights(eta)
    eta, log_weights, loss, curve = nan_unless(valid, (eta, log_weights, loss, curve + constant))
    converged = found.converged & valid
    return EtaFit(eta, log_weights, loss, found.boundary, jnp.exp(grid), curve, converged)


def _prepared(objective: Objective, problem: Problem, grid: Array) -> tuple[Array, Callable, Any]:
    """The curve, the value and gradient in the log weights, and a constant that both omit."""
    family, constant = problem.family(), 0.0
    if objective is mixture_risk and family.gaps.ndim == 1:
        shared = problem.as_mixture_table()
        # A few passes over a large table cost less than storing a second one.
        shared = shared if is_large(shared.table.size) else shared.exponentiated()
        curve = shared.curve(jax.vmap(family.at_log_eta)(grid))
        return curve, shared.value_and_gradient, shared.constant()
    if objective is mixture_risk:
        table, gaps, row_weights = checked_mean(problem.data, family.gaps, problem.row_weights)
        rows = jnp.broadcast_shapes(table.shape[:-1], gaps.shape[:-1])
        table, shares = inputs.same_rank(
            table, row_shares(row_weights, rows, table.dtype)[..., None]
        )
        roundoff = jax.tree.map(lambda x: x.reshape(table.shape), problem.data_roundoff)
        table, constant = centred_rows(table, roundoff, problem.possible(), shares)
        problem = problem._replace(data=table)
    loss = partial(problem.loss, objective)
    # One point at a time, so that memory does not grow with their number.
    curve = lax.map(lambda x: lax.stop_gradient(loss(family.at_log_eta(x))), grid)
    return curve, jax.value_and_grad(loss), constant
