"""A prior updated by exp(-beta * risk), with its KL and its derivatives accurate near 0.

For Gibbs weights, beta is eta * n. For a mixture, beta is 1, the risks are the components' losses
on one row, the prior is the mixture's weights, and the updated weights are the responsibilities.
Candidates lie along `axis`, and reductions keep it.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.softmax import (
    INF,
    finite_or_zero,
    gibbs_scores,
    largest,
    less_mean,
    log_softmax,
    log_sum_exp,
    softmax,
)


class Posterior(NamedTuple):
    """Weights w = prior * exp(-beta * risk) / Z, and what follows from them."""

    weights: Array
    log_weights: Array
    log_partition: Array
    expected_risk: Array
    kl: Array
    log_ratio: Array
    """log(w / prior), which would cancel if it were taken from the log weights."""


@partial(jax.custom_jvp, nondiff_argnums=(3,))
def posterior(risks: Array, beta: Array, logits: Array, axis: int) -> Posterior:
    """The update, for operands of equal rank. A NaN beta makes its problem NaN."""
    total = partial(jnp.sum, axis=axis, keepdims=True)
    largest_float = jnp.finfo(risks.dtype).max
    logits = logits - largest(logits, axis)
    risks = jnp.where(logits == -INF, INF, risks)
    exponents = _exponents(risks, beta, logits, axis)
    weights = softmax(logits + exponents, axis)
    # On a CPU it is faster to work these out again than to store what they share with the weights.
    scores = lax.optimization_barrier(logits) + exponents
    log_total = log_sum_exp(scores, axis)
    nobody = log_total == -INF

    # An infinite risk has weight 0, and the limits keep that product 0.
    mean_risk = total(weights * jnp.minimum(risks, largest_float))
    mean_exponent = total(weights * jnp.maximum(exponents, -largest_float))
    rough_kl = mean_exponent - (log_total - log_sum_exp(logits, axis))
    # That difference cancels when the KL is small. But with t = log(w / prior) - KL, which is
    # known accurately, e^KL - 1 is the sum of w (e^-t - 1 + t), in which nothing cancels.
    t = exponents - mean_exponent
    terms = _kl_terms(weights, softmax(logits, axis) * jnp.exp(jnp.minimum(rough_kl, 1)), t)
    kl = jnp.where(nobody, 0, jnp.where(rough_kl < 1, jnp.log1p(total(terms)), rough_kl))

    # From the identity, whose two terms are accurate and, for risks above 0, of one sign.
    log_partition = -jnp.where(mean_risk == 0, 0, beta * mean_risk) - kl
    return Posterior(
        weights=weights,
        log_weights=log_softmax(scores, axis),
        log_partition=jnp.where(nobody, -INF, log_partition),
        expected_risk=jnp.where(nobody, INF, mean_risk),
        kl=kl,
        # The mean of t is 0 but for rounding, which the slope of the KL would magnify.
        log_ratio=t + (kl - total(weights * jnp.maximum(t, -largest_float))),
    )


def leading_risk(risks: Array, beta: Array, logits: Array) -> Array:
    """The risk of a candidate that will have much weight, as a constant. 0 if none has any."""
    risks, beta, logits = lax.stop_gradient((risks, beta, logits))
    logits = logits - largest(logits)
    risks = jnp.where(logits == -INF, INF, risks)
    return _leading(risks, softmax(logits + _exponents(risks, beta, logits, -1)), -1)


def _exponents(risks: Array, beta: Array, logits: Array, axis: int) -> Array:
    """-beta * risks, less a constant. The largest logit is 0.

    The constant is subtracted from the risks before anything is rounded. It is the least risk
    once each is charged for its logit, so it is near the risks of those who end up with weight.
    """
    limits = jnp.finfo(risks.dtype)
    charged = risks - logits / jnp.clip(beta, limits.tiny, 1 / limits.tiny)
    return gibbs_scores(risks - finite_or_zero(charged.min(axis, keepdims=True)), beta, 0.0)


def _leading(risks: Array, weights: Array, axis: int) -> Array:
    """The least risk of those with half an equal share or more, of whom there is always one."""
    leaders = jnp.where(weights > 0.5 / weights.shape[axis], risks, INF)
    return lax.stop_gradient(finite_or_zero(leaders.min(axis, keepdims=True)))


@posterior.defjvp
def _posterior_jvp(axis: int, primals: Sequence, tangents: Sequence) -> tuple[Posterior, Posterior]:
    """Closed forms, since autodiff of the formula would subtract nearly equal numbers.

    They are written in the posterior's own fields, so higher derivatives are accurate too.
    """
    total = partial(jnp.sum, axis=axis, keepdims=True)
    (risks, beta, logits), (d_risks, d_beta, d_logits) = primals, tangents
    at = posterior(risks, beta, logits, axis)

    # Nothing depends on a candidate without weight, or on a problem that is NaN or has no weights.
    solved = total(at.weights) > 0
    read = solved & (logits > -INF) & (risks < INF)
    d_risks = jnp.where(read, d_risks, 0)
    d_logits = jnp.where(solved & (logits > -INF), d_logits, 0)
    d_beta = jnp.where(solved & (beta < INF), d_beta, 0)
    beta, weights, prior = finite_or_zero(beta), at.weights, softmax(logits, axis)

    # Gaps from a leader's own risk are exactly 0 for it and for those tied with it.
    gaps = jnp.where(read, risks - _leading(risks, weights, axis), 0)
    weighted_deviations = weights * (gaps - total(weights * gaps))
    terms, near = _kl_terms(weights, prior, at.log_ratio), abs(at.log_ratio) < 1
    excess = jnp.where(near, weights * jnp.where(near, at.log_ratio, 0) - terms, weights - prior)

    by_data = less_mean(-beta * d_risks - d_beta * gaps, weights, axis)
    by_prior = less_mean(d_logits, weights, axis)
    d_log_weights, d_log_mean = by_data + by_prior, total(excess * d_logits)
    d_mean = total(weights * d_risks)
    # Two forms of one slope. The first cancels when the KL is large, the second when it is small.
    kl_slope = jnp.where(
        at.kl < 1,
        terms - weights * at.kl,
        -beta * weighted_deviations - excess,
    )
    tangent = Posterior(
        weights=weights * d_log_weights,
        log_weights=jnp.where(at.log_weights > -INF, d_log_weights, 0),
        log_partition=d_log_mean - beta * d_mean - d_beta * finite_or_zero(at.expected_risk),
        expected_risk=d_mean + total(weighted_deviations * d_log_weights),
        kl=total(kl_slope * by_prior - beta * weighted_deviations * by_data),
        log_ratio=by_data - d_log_mean,
    )
    return at, Posterior(*(jnp.where(solved, x, 0) for x in tangent))


def _kl_terms(weights: Array, prior: Array, t: Array) -> Array:
    """w (e^-t - 1 + t), where w e^-t is `prior`. For t = log(w / prior), their sum is the KL."""
    near = abs(t) < 1
    # There the three terms would cancel. Their series is cut where it falls below a rounding unit.
    u, series = jnp.where(near, -t, 0), 0.0
    for power in range(18 if t.dtype == jnp.float64 else 10, 1, -1):
        series = series * u + 1 / math.factorial(power)
    direct = prior + weights * (jnp.where(weights == 0, 0, t) - 1)
    return jnp.where(near, weights * u * u * series, direct)
