"""Gibbs weights, from risks or from a table of losses."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.posterior import leading_risk, posterior
from gibbsjax.kernels.softmax import INF
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.blocks import by_rows, sum_blocks, tiled
from gibbsjax.kernels.support.shapes import (
    BatchOfCandidates,
    CandidateResult,
    PerCandidate,
    PerProblem,
    PerRow,
    ProblemResult,
    Scalar,
    Table,
)
from gibbsjax.kernels.support.transforms import differentiated_as, in_any_member


class Gibbs(NamedTuple):
    """Gibbs weights w, for which `kl = -eta * n * expected_risk - log_partition`.

    Examples:
        >>> fit = gibbs([0.2, 0.5], 0.5, n=4)
        >>> print(f"{fit.kl:.4f} {-2 * fit.expected_risk - fit.log_partition:.4f}")
        0.0431 0.0431
    """

    weights: CandidateResult
    """w_j = prior_j exp(-eta n R_j) / Z."""
    log_weights: CandidateResult
    """log w_j, which stays finite where w_j underflows."""
    log_partition: ProblemResult
    """log Z."""
    expected_risk: ProblemResult
    """The sum of w_j R_j."""
    kl: ProblemResult
    """KL(w || prior)."""


def gibbs(
    risks: BatchOfCandidates,
    eta: PerProblem,
    *,
    n: PerProblem,
    prior_logits: BatchOfCandidates | None = None,
) -> Gibbs:
    """Gibbs weights: w_j = prior_j exp(-eta n R_j) / Z.

    A candidate with infinite risk gets weight 0, though its prior mass still counts in log Z
    and the KL. One with a logit of -inf gets weight 0 and its risk is never read. If every risk
    is infinite, the weights are all 0.

    Args:
        risks: Mean losses R, of shape (..., M).
        eta: Inverse temperature, of shape (...). 0 gives the prior, and `inf` the prior
            restricted to the lowest risk.
        n: How many rows the risks are a mean of.
        prior_logits: The log prior, of shape (..., M), not necessarily normalised. Uniform
            by default.

    Examples:
        >>> print(gibbs([0.2, 0.5], 0.5, n=4).weights)
        [0.6457 0.3543]
    """
    rounded, eta, n, logits = checked_problem(risks, eta, n, prior_logits)
    return _gibbs(rounded, inputs.rounding_error(risks, rounded), eta, n, logits)


def gibbs_from_losses(
    losses: Table,
    eta: Scalar,
    *,
    prior_logits: PerCandidate | None = None,
    row_weights: PerRow | None = None,
) -> Gibbs:
    """Gibbs weights from a loss for each row: w_j = prior_j exp(-eta sum_i loss_ij) / Z.

    This is `gibbs` on the column means, but stays accurate in float32 at ten million rows,
    where a rounded mean has lost the differences that decide the weights. A NaN or -inf loss
    that is read makes the result NaN.

    Args:
        losses: Of shape (n, M).
        eta: Inverse temperature, which multiplies the summed loss.
        prior_logits: The log prior, of shape (M,). Uniform by default.
        row_weights: How many times each row counts, of shape (n,). A row of weight 0 is never
            read.

    Examples:
        >>> print(gibbs_from_losses([[0.1, 0.6], [0.3, 0.4]], 1.0).weights)
        [0.6457 0.3543]
    """
    return _from_losses(*checked_losses(losses, eta, prior_logits, row_weights))


def checked_losses(losses: Any, eta: Any, prior_logits: Any, row_weights: Any) -> tuple:
    """The arguments of `gibbs_from_losses`, with what rounding took from the losses second."""
    dtype = inputs.float_type(losses, eta, prior_logits)
    rounded = inputs.as_floats("losses", losses, dtype)
    rows, count = inputs.table_shape("losses", rounded)
    return (
        rounded,
        inputs.rounding_error(losses, rounded),
        checks.checked_scalar("eta", eta, checks.TEMPERATURE, dtype),
        checks.checked_single_prior(prior_logits, count, dtype),
        checks.checked_row_weights(row_weights, rows, dtype),
    )


def checked_problem(risks: Any, eta: Any, n: Any, prior_logits: Any) -> tuple[Any, Any, Any, Any]:
    """The arguments of `gibbs`, converted and validated."""
    dtype = inputs.float_type(risks, eta, prior_logits)
    risks = inputs.as_floats("risks", risks, dtype)
    eta = inputs.as_floats("eta", eta, dtype)
    n = inputs.as_floats("n", n, dtype)
    logits = checks.checked_prior(prior_logits, inputs.candidates("risks", risks), dtype)
    inputs.check_batches(
        risks=risks.shape[:-1], eta=eta.shape, n=n.shape, prior_logits=logits.shape[:-1]
    )
    checks.TEMPERATURE.check("eta", eta)
    checks.POSITIVE.check("n", n)
    checks.RISK.check("risks", risks, logits)
    return risks, eta, n, logits


def inverse_temperature(eta: Array, n: Array, logits: Array) -> Array:
    """eta * n, or NaN if these or the prior are not valid."""
    eta, n, valid_prior = inputs.same_rank(eta, n, checks.valid_logits(logits))
    valid = checks.TEMPERATURE.holds(eta) & checks.POSITIVE.holds(n) & valid_prior
    product = jnp.where(valid & (eta < INF), eta, 0) * jnp.where(valid, n, 0)
    return checks.nan_unless(jnp.where(eta == INF, INF, product), valid)


@jax.jit
def _gibbs(risks: Array, roundoff: Array | None, eta: Array, n: Array, logits: Array) -> Gibbs:
    beta = inverse_temperature(eta, n, logits)
    if roundoff is None:
        return _weigh(risks, beta, logits)
    risks, roundoff, column, logits = inputs.same_rank(risks, roundoff, beta[..., None], logits)
    offset = leading_risk(risks, column, logits)
    gaps = inputs.centred(risks, offset, roundoff)
    return _about_offset(gaps, offset[..., 0], column[..., 0], logits)


def _weigh(risks: Array, beta: Array, logits: Array) -> Gibbs:
    def formula(risks: Array, beta: Array, logits: Array, axis: int) -> tuple:
        return posterior(risks, beta, logits, axis)[: len(Gibbs._fields)]

    weights, log_weights, *per_problem = by_rows(formula, risks, beta[..., None], logits)
    return Gibbs(weights, log_weights, *(x[..., 0] for x in per_problem))


def _about_offset(gaps: Array, offset: Array, beta: Array, logits: Array) -> Gibbs:
    """Gibbs weights for risks of `offset + gaps`, a sum that would round the gaps away."""
    result = _weigh(gaps, beta, logits)
    solved = result.expected_risk < INF
    offset = jnp.where(solved, offset, 0)
    log_partition = result.log_partition - jnp.where(solved & (beta < INF), beta, 0) * offset
    limit = jnp.where(offset > 0, -INF, jnp.full_like(offset, INF))
    return result._replace(
        log_partition=jnp.where((beta == INF) & (offset != 0), limit, log_partition),
        expected_risk=result.expected_risk + offset,
    )


@jax.jit
def _from_losses(
    losses: Array, roundoff: Array | None, eta: Array, logits: Array, row_weights: Array | None
) -> Gibbs:
    counts, valid = (None, True) if row_weights is None else checks.as_counts(row_weights)
    # Shared by a whole batch of priors, so that the table is still summed only once.
    present = in_any_member(logits != -INF)
    baseline = leading_losses(*lax.stop_gradient((losses, present, counts)))
    gaps = _column_sums(losses, baseline, counts)
    if roundoff is not None:
        gaps += _column_sums(roundoff, jnp.zeros((1, 1), losses.dtype), counts)
    offset = (baseline[:, 0] * (1 if counts is None else counts)).sum()

    beta = inverse_temperature(eta, jnp.asarray(valid, eta.dtype), logits)
    result = _about_offset(gaps, offset, beta, logits)
    n = jnp.asarray(losses.shape[0], eta.dtype) if counts is None else counts.sum()
    summed, finite = result.expected_risk, jnp.isfinite(result.expected_risk)
    return result._replace(
        expected_risk=jnp.where(finite, jnp.where(finite, summed, 0) / n, summed)
    )


def leading_losses(losses: Array, present: Array, row_weights: Array | None) -> Array:
    """The column with the least sum. Against it, every serious rival's sum is small."""
    rough = _column_sums(losses, jnp.zeros((1, 1), losses.dtype), row_weights)
    leader = jnp.where(present & jnp.isfinite(rough), rough, INF).argmin()
    column = lax.dynamic_slice_in_dim(losses, leader, 1, axis=1)
    return jnp.where(jnp.isfinite(column), column, 0)


def _plain_column_sums(losses: Array, baseline: Array, counts: Array | None) -> Array:
    """For derivatives, to which losses that are not finite contribute nothing."""
    if counts is None:
        return (losses - baseline).sum(0)
    read = (counts[:, None] != 0) & jnp.isfinite(losses)
    return (counts[:, None] * jnp.where(read, losses - baseline, 0)).sum(0)


@differentiated_as(_plain_column_sums)
def _column_sums(losses: Array, baseline: Array, counts: Array | None) -> Array:
    if counts is None:  # With no rows to mask, this is one reduction and needs no blocks.
        return (losses - baseline).sum(0)

    def block(losses: Array, baseline: Array, counts: Array) -> Array:
        (losses, baseline, counts), axis = tiled(losses, baseline, counts)
        return (counts * jnp.where(counts == 0, 0, losses - baseline)).sum(3 - axis).sum(0)

    return sum_blocks(block, losses, baseline, row_weights=counts)
