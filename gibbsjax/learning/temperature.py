"""The inverse temperature whose Gibbs weights do best on held-out rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from gibbsjax.kernels.risk import mixture_risk
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.shapes import PerCandidate, PerRow, Scalar
from gibbsjax.learning.eta_search import log_eta_grid, search
from gibbsjax.learning.gaps import gibbs_log_weights, summed_gaps

Objective = Callable[..., Array]


class EtaFit(NamedTuple):
    """The best eta, and the curve on which it was found.

    Examples:
        >>> held_out = jnp.log(jnp.array([[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]]))
        >>> print(fit_eta(held_out, [1.0, 0.0], n=1).boundary)  # The risks point the wrong way.
        -1
    """

    eta: Float[Array, ""]
    log_weights: Float[Array, " M"]
    """The Gibbs log weights at that eta."""
    loss: Float[Array, ""]
    """The objective there."""
    boundary: Int[Array, ""]
    """-1 if eta = 0 is as good as any, +1 if infinity is, and otherwise 0."""
    grid: Float[Array, " points"]
    """The etas tried first. They start at 0, and end where the weights have stopped changing."""
    curve: Float[Array, " points"]
    """The objective at each."""


def fit_eta(
    data: Any,
    risks: PerCandidate,
    *,
    n: Scalar,
    objective: Objective = mixture_risk,
    prior_logits: PerCandidate | None = None,
    row_weights: PerRow | None = None,
) -> EtaFit:
    """The eta that minimises `objective(data, log_weights=gibbs(risks, eta, ...).log_weights)`.

    The curve often has several minima, so a grid is searched first and its best minima are then
    refined by gradient. The grid follows the spread of n * risks, so units do not matter. On a
    boundary, `eta` is that end of the grid and has derivative 0. Elsewhere its derivatives come
    from the optimality condition. A NaN in the data makes the result NaN.

    Args:
        data: Held-out rows, as any pytree. By default, log densities of shape (rows, M).
        risks: Mean losses, of shape (M,).
        n: How many rows the risks are a mean of.
        objective: Any differentiable mean loss. Each new function object compiles again.
        prior_logits: The log prior, of shape (M,). Uniform by default.
        row_weights: Passed on to the objective, if given.

    Examples:
        >>> held_out = jnp.log(jnp.array([[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]]))
        >>> fit = fit_eta(held_out, [0.0, 1.0], n=1)
        >>> print(f"{fit.eta:.3f}", jnp.exp(fit.log_weights), fit.boundary)
        1.253 [0.7778 0.2222] 0
    """
    data, rounded, residue, count, logits = checked_fit(data, risks, n, objective, prior_logits)
    inputs.check_shape("risks", rounded, rounded.shape[-1:], meaning="one problem's")
    if row_weights is not None:
        rows = len(inputs.as_array("row_weights", row_weights).ravel())
        row_weights = checks.checked_row_weights(row_weights, rows, rounded.dtype)
    return _fit_eta(objective, data, rounded, residue, count, logits, row_weights)


def checked_fit(data: Any, risks: Any, n: Any, objective: Any, prior_logits: Any) -> tuple:
    """The data, the risks with what rounding took from them, n and the prior's logits."""
    if not callable(objective):
        raise TypeError(
            f"objective must be a function of (data, log_weights=...), got {objective!r}"
        )
    if objective is mixture_risk:
        data = inputs.as_array("data", data)
    dtype = inputs.float_type(risks, prior_logits, *jax.tree.leaves(data))
    rounded = inputs.as_floats("risks", risks, dtype)
    logits = checks.checked_single_prior(prior_logits, inputs.candidates("risks", rounded), dtype)
    checks.RISK.check("risks", rounded, logits)
    count = checks.checked_scalar("n", n, checks.POSITIVE, dtype)
    return data, rounded, inputs.rounding_residue(risks, rounded), count, logits


@partial(jax.jit, static_argnums=0)
def _fit_eta(
    objective: Objective,
    data: Any,
    risks: Array,
    residue: Array | None,
    n: Array,
    logits: Array,
    row_weights: Array | None,
) -> EtaFit:
    def loss(problem: tuple, eta: Array) -> Array:
        data, options, gaps, logits = problem
        value = objective(data, log_weights=gibbs_log_weights(gaps, eta, logits), **options)
        inputs.check_shape("the objective's result", jnp.asarray(value), (), meaning="a mean loss")
        return value

    gaps = summed_gaps(risks, residue, n, logits)
    problem = data, {} if row_weights is None else {"row_weights": row_weights}, gaps, logits
    log_grid = log_eta_grid(*lax.stop_gradient((gaps, logits)))
    offset = float(objective is mixture_risk)  # It has an absolute rounding error too.
    eta, boundary, curve = best_eta(loss, problem, log_grid, offset)
    log_weights = gibbs_log_weights(gaps, eta, logits)
    return EtaFit(eta, log_weights, loss(problem, eta), boundary, jnp.exp(log_grid), curve)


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
    log_eta, boundary, _ = search(jax.value_and_grad(fixed), grid, curve, offset)

    def condition(point: Array) -> Array:
        return jnp.where(boundary == 0, jax.grad(partial(in_logs, problem))(point), point)

    log_eta = jnp.where(boundary < 0, grid[1], log_eta)
    log_eta = lax.custom_root(
        condition, log_eta, lambda _, x: x, lambda linear, y: y / linear(jnp.ones_like(y))
    )
    eta = checks.spoil(jnp.where(boundary < 0, 0, jnp.exp(log_eta)), ~jnp.isnan(curve).all())
    return eta, boundary, curve
