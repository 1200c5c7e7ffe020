"""A prior updated by exp(-beta * risk), with its KL and its derivatives accurate near 0.

For Gibbs weights, beta is eta * n. For a mixture, beta is 1, the risks are the components' losses
on one row, the prior is the mixture's weights, and the updated weights are the responsibilities.
Candidates lie along `axis`, and reductions keep it.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.softmax import (
    INF,
    centred,
    finite_or_zero,
    gibbs_scores,
    largest,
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
    logits = logits - largest(logits, axis)
    risks = jnp.where(logits == -INF, INF, risks)
    exponents = _exponents(risks, beta, logits, axis)
    scores = logits + exponents
    weights, prior = softmax(scores, axis), softmax(logits, axis)

    # The log of the prior mean of exp(exponents). Near 0, a difference of logs is too coarse.
    log_total = log_sum_exp(scores, axis)
    nobody = log_total == -INF
    log_prior_total = log_sum_exp(logits, axis)
    log_mean = jnp.where(nobody, 0, log_total - log_prior_total)
    gain = total(_less_prior(jnp.exp(scores - log_prior_total), prior, exponents))
    log_ratio = exponents - jnp.where((abs(log_mean) < 0.5) & ~nobody, jnp.log1p(gain), log_mean)

    kl = jnp.where(nobody, 0, total(_kl_terms(weights, prior, log_ratio)))
    mean = total(weights * jnp.where(risks == INF, 0, risks))
    # From the identity, whose two terms are accurate and, for risks above 0, of one sign.
    log_partition = jnp.where(nobody, -INF, -jnp.where(mean == 0, 0, beta * mean) - kl)
    expected_risk = jnp.where(nobody, INF, mean)
    return Posterior(
        weights, log_softmax(scores, axis), log_partition, expected_risk, kl, log_ratio
    )


def leading_risk(risks: Array, beta: Array, logits: Array) -> Array:
    """The risk of the candidate that will have most weight, as a constant. 0 if none has any."""
    risks, beta, logits = lax.stop_gradient((risks, beta, logits))
    logits = logits - largest(logits)
    risks = jnp.where(logits == -INF, INF, risks)
    return _at_largest(risks, logits + _exponents(risks, beta, logits, -1), -1)


def _exponents(risks: Array, beta: Array, logits: Array, axis: int) -> Array:
    """-beta * risks, less a constant. The largest logit is 0.

    The constant is subtracted from the risks before anything is rounded. It is the least risk
    once each is charged for its logit, so it is near the risks of those who end up with weight.
    """
    limits = jnp.finfo(risks.dtype)
    charged = risks - logits / jnp.clip(beta, limits.tiny, 1 / limits.tiny)
    return gibbs_scores(risks - finite_or_zero(charged.min(axis, keepdims=True)), beta, 0.0)


def _at_largest(risks: Array, scores: Array, axis: int) -> Array:
    leaders = jnp.where(scores == largest(scores, axis), risks, INF)
    return finite_or_zero(leaders.min(axis, keepdims=True))


@posterior.defjvp
def _posterior_jvp(axis: int, primals: Sequence, tangents: Sequence) -> tuple[Posterior, Posterior]:
    """Closed forms, since autodiff of the formula would subtract nearly equal numbers.

    They are written in the posterior's own fields, so higher derivatives are accurate too.
    """
    total = partial(jnp.sum, axis=axis, keepdims=True)
    (risks, beta, logits), (d_risks, d_beta, d_logits) = primals, tangents
    at = posterior(risks, beta, logits, axis)

    # Nothing depends on a candidate without weight, or on a problem that is NaN or has no weights.
    solved, read = at.expected_risk < INF, at.log_weights > -INF
    d_risks = jnp.where(read, d_risks, 0)
    d_logits = jnp.where(solved & (logits > -INF), d_logits, 0)
    d_beta = jnp.where(solved & (beta < INF), d_beta, 0)
    beta, weights, prior = finite_or_zero(beta), at.weights, softmax(logits, axis)

    # Gaps from the leader's own risk are exactly 0 for the leader and for those tied with it.
    gaps = jnp.where(read, risks - lax.stop_gradient(_at_largest(risks, at.log_weights, axis)), 0)
    deviations = gaps - total(weights * gaps)
    weighted_deviations = weights * deviations
    excess = _less_prior(weights, prior, at.log_ratio)

    by_data = centred(-beta * d_risks - d_beta * deviations, weights, axis)
    by_prior = centred(d_logits, weights, axis)
    d_log_weights, d_log_mean = by_data + by_prior, total(excess * d_logits)
    d_mean = total(weights * d_risks)
    # Two forms of one slope. The first cancels when the KL is large, the second when it is small.
    kl_slope = jnp.where(
        at.kl < 1,
        _kl_terms(weights, prior, at.log_ratio) - weights * at.kl,
        -beta * weighted_deviations - excess,
    )
    tangent = Posterior(
        weights=weights * d_log_weights,
        log_weights=jnp.where(read, d_log_weights, 0),
        log_partition=d_log_mean - beta * d_mean - d_beta * finite_or_zero(at.expected_risk),
        expected_risk=d_mean + total(weighted_deviations * d_log_weights),
        kl=total(kl_slope * by_prior - beta * weighted_deviations * by_data),
        log_ratio=by_data - d_log_mean,
    )
    return at, Posterior(*(jnp.where(solved, x, 0) for x in tangent))


def _less_prior(weights: Array, prior: Array, log_ratio: Array) -> Array:
    """weights - prior, which is prior * (e^t - 1) for t = `log_ratio`."""
    near = abs(log_ratio) < 1
    t = jnp.where(near, log_ratio, 0)
    return jnp.where(near, prior * (t + _series(t, lambda power: 1)), weights - prior)


def _kl_terms(weights: Array, prior: Array, log_ratio: Array) -> Array:
    """prior * (t e^t - e^t + 1) for t = `log_ratio`. None is negative, and their sum is the KL."""
    near = abs(log_ratio) < 1
    series = _series(jnp.where(near, log_ratio, 0), lambda power: power - 1)
    direct = weights * (jnp.where(weights == 0, 0, log_ratio) - 1) + prior
    return jnp.where(near, prior * series, direct)


def _series(t: Array, coefficient: Callable[[int], int]) -> Array:
    """The sum of coefficient(k) t^k / k! from k = 2, to the precision of t if |t| < 1."""
    series = 0.0
    for power in range(19 if t.dtype == jnp.float64 else 11, 1, -1):
        series = series * t + coefficient(power) / math.factorial(power)
    return t * t * series
