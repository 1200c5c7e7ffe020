"""The log loss of a mixture: on each row, and its mean, which is the objective of optimisers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from gibbsjax.kernels.softmax import INF, largest, log_softmax, log_sum_exp, softmax
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.blocks import by_rows, flattens_freely, tiled
from gibbsjax.kernels.support.shapes import BatchOfCandidates, PerProblem, ProblemResult
from gibbsjax.kernels.support.transforms import differentiated_as, is_perturbed, jvp_of
from gibbsjax.kernels.sweep import sum_table

# On a CPU, XLA joins all the work on a block into one pass only if it has this many rows.
LEAST_FUSED_ROWS = 4096


def mixture_log_loss(
    log_densities: BatchOfCandidates, *, log_weights: BatchOfCandidates
) -> ProblemResult:
    """The loss of the mixture on each row: -log sum_j w_j f_j.

    A row that no component with weight can produce has loss +inf and gradient 0. The loss may
    carry an absolute error of a few rounding units. `decompose` resolves one that is nearer 0.

    Args:
        log_densities: log f, of shape (..., M).
        log_weights: log w, of shape (..., M), not necessarily normalised. They may differ by
            row. Where one is -inf, the density is never read.

    Examples:
        >>> print(f"{mixture_log_loss(jnp.log(jnp.array([0.2, 0.6])), log_weights=[0, 0]):.4f}")
        0.9163
    """
    return _log_loss(*checked_mixture(log_densities, log_weights))


def mixture_risk(
    log_densities: BatchOfCandidates,
    *,
    log_weights: BatchOfCandidates,
    row_weights: PerProblem | None = None,
) -> Float[Array, ""]:
    """The mean of `mixture_log_loss` over all leading axes.

    If the rows share their log weights, the value and its gradient in them come from one pass
    over the table, and under `jax.vmap` over the log weights that pass is a matrix product. A row
    that no component with weight can produce makes the risk +inf, and adds nothing to the gradient.

    Args:
        log_densities: Of shape (..., M), such as (n, M) or (batch, time, M).
        log_weights: Of shape (..., M), not necessarily normalised.
        row_weights: How many times each row counts, of shape (...). Booleans serve as a mask. A
            row of weight 0 is never read.

    Examples:
        >>> table = jnp.log(jnp.array([[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]]))
        >>> print(f"{mixture_risk(table, log_weights=jnp.log(jnp.array([7, 2]))):.4f}")
        0.6365
    """
    return _mixture_risk(*checked_mean(log_densities, log_weights, row_weights))


def checked_mixture(log_densities: Any, log_weights: Any) -> tuple[Any, Any]:
    """The arguments of `mixture_log_loss`, converted and validated."""
    dtype = inputs.float_type(log_densities, log_weights)
    log_densities = inputs.as_floats("log_densities", log_densities, dtype)
    log_weights = inputs.as_floats("log_weights", log_weights, dtype)
    count = inputs.candidates("log_densities", log_densities)
    inputs.check_candidates("log_weights", log_weights, count)
    inputs.check_batches(log_densities=log_densities.shape[:-1], log_weights=log_weights.shape[:-1])
    return log_densities, log_weights


def checked_mean(log_densities: Any, log_weights: Any, row_weights: Any) -> tuple[Any, Any, Any]:
    """The arguments of `mixture_risk`, converted and validated."""
    log_densities, log_weights = checked_mixture(log_densities, log_weights)
    rows: Any = jnp.broadcast_shapes(log_densities.shape[:-1], log_weights.shape[:-1])
    if 0 in rows:
        raise ValueError(f"log_densities must have a row to average, got {log_densities.shape}")
    if row_weights is not None:
        row_weights = inputs.as_floats("row_weights", row_weights, log_densities.dtype)
        inputs.check_broadcasts("row_weights", row_weights, rows, meaning="one for each row")
        checks.check_row_weights(row_weights)
    return log_densities, log_weights, row_weights


# The formula, on each row.


def joint_scores(log_densities: Array, log_weights: Array, axis: int) -> tuple[Array, Array]:
    """log(w f) less a level for each row, and that level. No log weight may be above 0.

    A log weight would lose its digits if it were added to a log density of -1,000, so the level
    comes off the densities first.
    """
    level = largest(log_densities + log_weights, axis)
    return (log_densities - level) + log_weights, level


def _mix(log_densities: Array, log_weights: Array, axis: int) -> tuple[Array, Array]:
    """log sum_j w_j f_j with the axis kept, and the responsibilities r."""
    scores, level = joint_scores(log_densities, log_weights, axis)
    return level + log_sum_exp(scores, axis), softmax(scores, axis)


def _losses_and_shares(log_densities: Array, log_weights: Array, axis: int) -> tuple[Array, Array]:
    log_weights = log_weights - largest(log_weights, axis)
    read = jnp.where(log_weights == -INF, -INF, log_densities)
    log_mixture, shares = _mix(read, log_weights, axis)
    # The floor matters only if no component has weight, and then makes the loss +inf.
    total = jnp.exp(log_weights).sum(axis, keepdims=True) + jnp.finfo(read.dtype).tiny
    return jnp.log(total) - log_mixture, shares


@jax.custom_jvp
def _row_losses(log_densities: Array, log_weights: Array) -> Array:
    def losses(*operands: Array, axis: int) -> Array:
        return _losses_and_shares(*operands, axis=axis)[0]

    return by_rows(losses, log_densities, log_weights)[..., 0]


@_row_losses.defjvp
def _row_losses_jvp(primals: Sequence, tangents: Sequence) -> tuple[Array, Array]:
    """The slopes are -r in the log densities, and w - r in the log weights."""
    losses, shares = by_rows(_losses_and_shares, *primals)
    weights, d_densities, d_weights, shares = inputs.same_rank(
        by_rows(softmax, primals[1]), *tangents, shares
    )
    by_weights = (weights * jnp.where(weights > 0, d_weights, 0)).sum(-1)
    by_shares = (shares * jnp.where(shares > 0, d_densities + d_weights, 0)).sum(-1)
    # A row that is impossible or NaN has no slope.
    return losses[..., 0], jnp.where(losses[..., 0] < INF, by_weights - by_shares, 0)


_log_loss = jax.jit(_row_losses)


# Its mean.


def mean_over_rows(values: Array, row_weights: Array | None) -> Array:
    """The weighted mean. An infinite value adds nothing to its gradient, and a NaN zeroes it."""
    counts = jnp.ones((), values.dtype) if row_weights is None else row_weights
    shares, valid = checks.as_shares(jnp.broadcast_to(counts, values.shape))
    values = jnp.where(shares > 0, values, 0)
    finite = jnp.isfinite(values)
    rest = lax.stop_gradient(jnp.where(finite, 0, values)).sum()
    mean = (shares * jnp.where(finite, values, 0)).sum() + rest
    return checks.nan_unless(mean, valid & ~jnp.isnan(rest))


def _mean_loss(log_densities: Array, log_weights: Array, row_weights: Array | None) -> Array:
    return mean_over_rows(_log_loss(log_densities, log_weights), row_weights)


@jax.jit
def _mixture_risk(log_densities: Array, log_weights: Array, row_weights: Array | None) -> Array:
    log_densities, log_weights = inputs.same_rank(log_densities, log_weights)
    count = log_weights.shape[-1]
    if log_weights.size != count or not flattens_freely(log_densities):
        return _mean_loss(log_densities, log_weights, row_weights)
    if row_weights is not None:
        row_weights = jnp.broadcast_to(row_weights, log_densities.shape[:-1]).ravel()
    return _shared_risk(log_densities.reshape(-1, count), log_weights.ravel(), row_weights)


# The same mean in one pass, for a table whose rows share their weights.


@jax.custom_jvp
def _shared_risk(table: Array, log_weights: Array, row_weights: Array | None) -> Array:
    return _one_pass(table, log_weights, row_weights, with_gradient=False)[0]


@partial(_shared_risk.defjvp, symbolic_zeros=True)
def _shared_risk_jvp(primals: Sequence, tangents: Sequence) -> tuple[Array, Any]:
    d_table, d_log_weights, d_row_weights = tangents
    if is_perturbed(d_table) or is_perturbed(d_row_weights):
        return jvp_of(_mean_loss, primals, tangents)
    risk, gradient = _risk_and_gradient(*primals)
    return risk, (gradient * jnp.where(primals[1] > -INF, d_log_weights, 0)).sum()


@differentiated_as(jax.value_and_grad(_mean_loss, argnums=1))
def _risk_and_gradient(table: Array, log_weights: Array, row_weights: Array | None) -> tuple:
    return _one_pass(table, log_weights, row_weights, with_gradient=True)


def _one_pass(
    table: Array, log_weights: Array, row_weights: Array | None, *, with_gradient: bool
) -> tuple[Array, Array | None]:
    shares, valid = (None, None) if row_weights is None else checks.as_shares(row_weights)
    sums = sum_table(_block_sums, with_gradient, table, log_softmax(log_weights), shares)
    rows = jnp.asarray(table.shape[0] if shares is None else 1, table.dtype)
    risk, gradient = jax.tree.map(lambda x: x / rows, sums)
    nobody = log_weights.max() == -INF
    risk = jnp.where(nobody, INF, risk)
    risk = risk if valid is None else checks.nan_unless(risk, valid)
    return risk, jax.tree.map(lambda x: jnp.where(nobody | jnp.isnan(risk), 0, x), gradient)


def _block_sums(
    with_gradient: bool, table: Array, log_weights: Array, counts: Array
) -> tuple[Array, Array | None]:
    """Weighted sums of the losses and of their gradients w - r, for normalised log w[1, M]."""
    limits, weights, n = jnp.finfo(table.dtype), jnp.exp(log_weights[0]), counts.sum()
    is_leader = jnp.arange(len(weights)) == weights.argmax()
    # With the least float for -inf, a row that nobody can produce has r = w, and so no gradient.
    table = jnp.where((counts == 0) | (log_weights == -INF) | (table == -INF), limits.min, table)
    tiles, axis = tiled(table, log_weights, counts, is_leader[None].astype(table.dtype))
    table, log_weights, counts, leader = tiles
    log_mixture, shares = _mix(table, log_weights, axis)
    # If such a row counts, its loss is the largest float. A `where` here would split the pass.
    possible = jnp.sign(log_mixture - limits.min)
    losses = (1 - possible) * jnp.sign(counts) * limits.max - possible * counts * log_mixture

    # The barriers keep XLA from merging a sum's two stages, which would leave it to one thread.
    def over_rows(terms: Array) -> Array:
        return lax.optimization_barrier(terms.sum(3 - axis)).sum(0)

    if not with_gradient:
        loss, gradient = lax.optimization_barrier(losses).sum(), None
    elif len(table) > 1 and counts.size >= LEAST_FUSED_ROWS:
        # A pass has only one result. The gradient sums to 0, so the leader's entry follows from
        # the others, and its place in the result can carry the loss.
        sums = over_rows(counts * shares + leader * losses)
        loss, others = sums.sum() - n, jnp.where(is_leader, 0, n * weights - sums)
        gradient = jnp.where(is_leader, -others.sum(), others)
    else:
        loss, gradient = losses.sum(), n * weights - over_rows(counts * shares)
    return jnp.where(loss >= limits.max, INF, loss), gradient
