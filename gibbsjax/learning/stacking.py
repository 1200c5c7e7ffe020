"""Stacking: the weights whose combination has the least loss, with a certificate."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from gibbsjax.kernels.formulas import INF, finite_or_zero, log_of_mass
from gibbsjax.kernels.groups import log_sums
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.shapes import PerCandidate, PerRow, Scalar, Table
from gibbsjax.kernels.support.sharding import replicated_results
from gibbsjax.kernels.support.transforms import any_in_batch
from gibbsjax.kernels.tilt import normalise
from gibbsjax.learning import simplex
from gibbsjax.learning.duplicates import first_copies
from gibbsjax.learning.implicit import differentiable, loss_at_optimum
from gibbsjax.learning.objectives import LogLoss, RowMean, SquaredError


class Stack(NamedTuple):
    """Stacking weights, and the evidence that they are the best.

    Examples:
        >>> fit = stack(jnp.log(jnp.array([[0.8, 0.2], [0.0, 0.0], [0.2, 0.8]])))
        >>> print(fit.loss, fit.converged, fit.bad_row)
        inf False 1
    """

    weights: Float[Array, " M"]
    log_weights: Float[Array, " M"]
    loss: Float[Array, ""]
    """The combination's mean loss, without the penalty."""
    gap: Float[Array, ""]
    """An upper bound on how far the objective is above its minimum."""
    converged: Bool[Array, ""]
    """Whether the gap is at most 1e-8 in float64, or 1e-4 in float32."""
    bad_row: Int[Array, ""]
    """The first row that holds a NaN or that no candidate can produce, or -1."""


def stack(
    log_densities: Table,
    *,
    row_weights: PerRow | None = None,
    prior_logits: PerCandidate | None = None,
    strength: Scalar = 0.0,
) -> Stack:
    """The weights that minimise the mixture's mean log loss, plus strength / n * KL(prior || w).

    At strength 0 the gap is max_j mean_i(f_ij / f_w,i) - 1. Exact copies share their weight in
    proportion to the prior. A row that no candidate can produce makes the loss and the gap
    infinite, and the weights are then fitted to the other rows. A NaN makes them all NaN.

    Derivatives come from the optimality condition. Those of the weights exist only if
    `strength` is positive or the optimum is unique.

    Args:
        log_densities: Out-of-sample log densities, of shape (n, M).
        row_weights: How many times each row counts, of shape (n,).
        prior_logits: The log prior, of shape (M,). Uniform by default. A candidate with a logit
            of -inf is left out, and never read.
        strength: How many rows' worth of pull the prior has.

    Examples:
        >>> fit = stack(jnp.log(jnp.array([[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]])))
        >>> print(fit.weights, fit.converged)
        [0.7778 0.2222] True
    """
    dtype = inputs.float_type(log_densities, prior_logits)
    table = inputs.as_floats("log_densities", log_densities, dtype)
    shape = inputs.table_shape("log_densities", table)
    residue = inputs.rounding_residue(log_densities, table)
    return _stack(table, residue, *_checked(shape, dtype, row_weights, prior_logits, strength))


def stack_squared(
    predictions: Table,
    targets: PerRow,
    *,
    row_weights: PerRow | None = None,
    prior_logits: PerCandidate | None = None,
    strength: Scalar = 0.0,
) -> Stack:
    """The weights that minimise the mean squared error of the weighted mean of the predictions.

    It is otherwise `stack`. The gap and the penalty are in units of twice the best candidate's
    error, so the units of the targets do not matter. If that error is 0, a millionth of the
    largest takes its place. A candidate with an infinite prediction gets no weight.

    Args:
        predictions: Out-of-sample predictions, of shape (n, M).
        targets: Of shape (n,).

    Examples:
        >>> print(stack_squared([[0.0, 4.0], [1.0, 5.0]], [1.0, 2.0]).weights)
        [0.75 0.25]
    """
    dtype = inputs.float_type(predictions, targets, prior_logits)
    table, truth = inputs.as_array("predictions", predictions), inputs.as_array("targets", targets)
    shape = inputs.table_shape("predictions", table)
    inputs.check_shape("targets", truth, shape[:1], meaning="one for each row")
    if isinstance(table, np.ndarray) and isinstance(truth, np.ndarray):
        with np.errstate(invalid="ignore"):  # Before rounding, which would lose small errors.
            errors = inputs.as_floats("predictions", table - truth.astype(float)[:, None], dtype)
    else:
        errors = jnp.subtract(
            *(inputs.as_floats("predictions", x, dtype) for x in (table, truth[:, None]))
        )
    return _stack_squared(errors, *_checked(shape, dtype, row_weights, prior_logits, strength))


def _checked(
    shape: tuple[int, ...], dtype: np.dtype, row_weights: Any, prior_logits: Any, strength: Any
) -> tuple[Any, Any, Any]:
    return (
        checks.checked_row_weights(row_weights, shape[0], dtype),
        checks.checked_single_prior(prior_logits, shape[1], dtype),
        checks.checked_scalar("strength", strength, checks.NON_NEGATIVE, dtype),
    )


def _first(flags: Array) -> Array:
    return jnp.where(flags.any(), flags.argmax(), -1)


@jax.jit
@replicated_results
def _stack(
    table: Array, residue: Array | None, row_weights: Array | None, logits: Array, strength: Array
) -> Stack:
    shares, n = checks.row_shares(table, row_weights)
    table = jnp.where(logits == -INF, -INF, jnp.where(shares[:, None] == 0, 0, table))
    shift = lax.stop_gradient(table.max(1))
    impossible = shift == -INF
    shift = jnp.where(impossible, 0, shift)
    residue = None if residue is None else jnp.where(shares[:, None] == 0, 0, residue)
    densities = jnp.exp(inputs.centred(table, shift[:, None], residue))
    # A row of ones has the same loss whatever the weights.
    densities = jnp.where(impossible[:, None] & (densities == 0), 1, densities)

    objective = LogLoss(densities, shares)
    fit = _solve(objective, (logits != -INF).astype(table.dtype), logits, strength / n)
    infinite = jnp.where(impossible.any(), INF, 0)
    return fit._replace(
        loss=fit.loss - (shares * shift).sum() + infinite,
        gap=fit.gap + infinite,
        converged=fit.converged & ~impossible.any(),
        bad_row=_first(impossible | jnp.isnan(densities.sum(1))),
    )


@jax.jit
@replicated_results
def _stack_squared(
    errors: Array, row_weights: Array | None, logits: Array, strength: Array
) -> Stack:
    shares, n = checks.row_shares(errors, row_weights)
    errors = jnp.where((logits == -INF) | (shares[:, None] == 0), 0, errors)
    fixed = lax.stop_gradient(errors)
    sizes = abs(fixed).max(0)
    # On JAX 0.10 a long maximum passes over NaN, so `sizes` cannot tell of one.
    bad_row, has_nan = lax.cond(
        any_in_batch(~jnp.isfinite(fixed.sum())),
        lambda: _faults(fixed, logits),
        lambda: (jnp.full_like(sizes, -1, int, ()), jnp.zeros_like(sizes, bool)),
    )
    logits = jnp.where((sizes == INF) & ~has_nan, -INF, logits)
    errors, sizes = (jnp.where(logits == -INF, 0, x) for x in (errors, sizes))

    # Scaled before squaring, so that no choice of units overflows.
    size = jnp.where(logits == -INF, INF, sizes).min()
    size = jnp.where(size > 0, size, jnp.where(sizes.max() > 0, sizes.max(), 1))
    risks = (shares[:, None] * (errors / size) ** 2).sum(0)
    best = jnp.where(logits == -INF, INF, risks).min()
    best = jnp.where(best > 0, best, jnp.where(risks.max() > 0, 1e-6 * risks.max(), 1))
    unit = size * jnp.sqrt(2 * best)

    start = jnp.where(logits == -INF, 0, lax.rsqrt(jnp.maximum(risks / best, 1)))
    fit = _solve(SquaredError(errors / unit, shares), start, logits, strength / n)
    return fit._replace(loss=fit.loss * unit**2, bad_row=bad_row)


def _faults(errors: Array, logits: Array) -> tuple[Array, Array]:
    """The first bad row, and which columns hold a NaN."""
    hopeless = (jnp.isinf(errors) | (logits == -INF)).all(1)
    return _first(jnp.isnan(errors).any(1) | hopeless), jnp.isnan(errors).any(0)


def _solve(objective: RowMean, start: Array, logits: Array, penalty: Array) -> Stack:
    valid = checks.valid_logits(logits) & checks.NON_NEGATIVE.holds(penalty)
    pull = penalty * jnp.exp(normalise(logits))
    fixed, start, fixed_logits, fixed_pull = lax.stop_gradient((objective, start, logits, pull))

    # The first of each set of copies stands for them all, and then shares out what it gets.
    columns = len(logits)
    first = first_copies(fixed.table)
    relative = fixed_logits - fixed_logits.max()
    log_totals = log_sums(relative, first, columns)
    portions = jnp.exp(relative - finite_or_zero(log_totals)[first])
    start = jax.ops.segment_sum(start * portions, first, columns)
    merged = simplex.minimise(
        fixed.condensed(), start / start.sum(), jax.ops.segment_sum(fixed_pull, first, columns)
    ).weights
    solution = merged[first] * portions

    gap = simplex.duality_gap(solution, fixed.gradient(solution), fixed_pull, logits != -INF)
    gap = checks.spoil(gap, valid)
    weights = differentiable(solution, objective, pull)
    weights = checks.spoil(weights, ~jnp.isnan(gap))
    return Stack(
        weights=weights,
        log_weights=log_of_mass(weights),
        loss=loss_at_optimum(objective, weights, pull),
        gap=gap,
        converged=gap <= simplex.default_tolerance(objective, weights),
        bad_row=jnp.array(-1),
    )
