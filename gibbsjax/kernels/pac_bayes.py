"""A bound on the risk of randomised prediction on new data."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from gibbsjax.kernels.softmax import INF, log_softmax
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.shapes import PerCandidate, Scalar

# Newton's method starts within a factor of 2 of the root, and then doubles its digits each step.
NEWTON_STEPS = {"float32": 4, "float64": 6}

_CONFIDENCE = checks.Requirement("be above 0 and at most 1", lambda x: (x > 0) & (x <= 1))
_BOUNDED_RISK = checks.Requirement(
    "be from 0 to 1", lambda risks, logits: ((risks >= 0) & (risks <= 1)) | (logits == -INF)
)


def pac_bayes_bound(
    risks: PerCandidate,
    *,
    log_weights: PerCandidate,
    n: Scalar,
    delta: Scalar = 0.05,
    prior_logits: PerCandidate | None = None,
) -> Float[Array, ""]:
    """The largest p with kl(sum w R || p) <= (KL(w || prior) + log(2 sqrt(n) / delta)) / n.

    With probability 1 - delta, this bounds the true risk of drawing a candidate by its weight,
    for all weights at once, so they may be fitted to these rows. It assumes losses in [0, 1],
    independent rows from one distribution, and candidates and a prior that were chosen without
    those rows. Under a convex loss it also bounds the risk of the weighted mean.

    Weight on a candidate that the prior rules out gives the bound 1. For a bound that duplicates
    cannot change, pass each group's risk, log mass and log prior mass.

    Args:
        risks: Mean losses from 0 to 1, of shape (M,).
        log_weights: Of shape (M,), not necessarily normalised.
        n: How many rows the risks are a mean of.
        delta: The probability that the bound fails.
        prior_logits: The log prior, of shape (M,). Uniform by default.

    Examples:
        >>> print(f"{pac_bayes_bound([0.1, 0.3], log_weights=[0, -2], n=1000):.4f}")
        0.1678
    """
    dtype = inputs.float_type(risks, log_weights, prior_logits)
    weights = inputs.as_floats("log_weights", log_weights, dtype)
    losses, count, failure, logits = checked_bound(risks, n, delta, prior_logits, dtype, weights)
    return bound(losses, count, failure, logits, weights)


def checked_bound(
    risks: Any, n: Any, delta: Any, prior_logits: Any, dtype: Any, log_weights: Any = None
) -> tuple[Any, Any, Any, Any]:
    """The risks, n, delta and prior. Risks are read where the weights, or else the prior, are."""
    risks = inputs.as_floats("risks", risks, dtype)
    count = inputs.candidates("risks", risks)
    inputs.check_shape("risks", risks, (count,), meaning="one problem's")
    logits = checks.checked_single_prior(prior_logits, count, dtype)
    if log_weights is not None:
        inputs.check_shape("log_weights", log_weights, (count,), meaning="one for each candidate")
        checks.check_logits("log_weights", log_weights)
    _BOUNDED_RISK.check("risks", risks, logits if log_weights is None else log_weights)
    n = checks.checked_scalar(
        "n", n, checks.Requirement("be finite and 1 or more", _enough_rows), dtype
    )
    return risks, n, checks.checked_scalar("delta", delta, _CONFIDENCE, dtype), logits


def _enough_rows(n: Any) -> Any:
    return (n >= 1) & (n < INF)


def valid_bound(risks: Array, n: Array, delta: Array, log_weights: Array) -> Array:
    """The traced form of `checked_bound`, but for the prior."""
    bounded = _BOUNDED_RISK.holds(risks, log_weights).all() & checks.valid_logits(log_weights)
    return bounded & _CONFIDENCE.holds(delta) & _enough_rows(n)


@jax.jit
def bound(risks: Array, n: Array, delta: Array, logits: Array, log_weights: Array) -> Array:
    """`pac_bayes_bound`, on arguments that have been checked."""
    valid = valid_bound(risks, n, delta, log_weights) & checks.valid_logits(logits)
    # Ordinary numbers stand in for those of an invalid problem, so that its derivatives are 0.
    risks, n, delta, logits, log_weights = (
        jnp.where(valid, x, 1) for x in (risks, n, delta, logits, log_weights)
    )
    absent, unexpected = log_weights == -INF, logits == -INF
    log_weights, logits = log_softmax(log_weights), log_softmax(logits)
    weights = jnp.exp(log_weights)
    risk = (weights * jnp.where(absent, 0, risks)).sum()
    kl = (weights * jnp.where(absent | unexpected, 0, log_weights - logits)).sum()
    upper = jnp.where((unexpected & ~absent).any(), 1, inverted_kl(risk, kl, n, delta))
    return checks.nan_unless(upper, valid)


def inverted_kl(risk: Array, kl: Array, n: Array, delta: Array) -> Array:
    """The bound, from the weighted risk and KL(w || prior)."""
    budget = (kl + jnp.log(2 / delta) + jnp.log(n) / 2) / n
    vacuous = risk >= 1
    risk = jnp.where(vacuous, 0.5, risk)
    upper = risk + _margin(risk, _log_shrinkage(risk, budget))
    return jnp.where(vacuous, 1, jnp.minimum(upper, 1))


def _margin(q: Array, t: Array) -> Array:
    """p - q, for t = log((1 - q) / (1 - p))."""
    return -(1 - q) * jnp.expm1(-t)


@jax.custom_jvp
def _log_shrinkage(q: Array, budget: Array) -> Array:
    """The t > 0 at which kl(q || p) = budget, for q < 1.

    The kl is convex in t, so Newton's steps come down from above. And t keeps 1 - p accurate.
    """
    q = jnp.maximum(q, jnp.finfo(q.dtype).tiny)

    # Upper bounds on t, which are close for a small q, a large q and a large budget in turn.
    margin = jnp.sqrt(2 * q * budget) + 2 * budget
    scaled = budget / (1 - q)
    t = jnp.minimum(
        -jnp.log1p(-jnp.minimum(margin / (1 - q), 1)),
        jnp.minimum(scaled + jnp.sqrt(2 * scaled), scaled - q * jnp.log(q) / (1 - q)),
    )
    for _ in range(NEWTON_STEPS[q.dtype.name]):
        d = _margin(q, t)
        excess = (1 - q) * t - q * jnp.log1p(d / q) - budget
        t -= jnp.maximum(excess, 0) * (q + d) / d
    return t


@_log_shrinkage.defjvp
def _log_shrinkage_jvp(primals: Sequence, tangents: Sequence) -> tuple[Array, Array]:
    """From the condition. At q = 0 the slope is infinite, and that at the least float serves."""
    (q, budget), (d_q, d_budget) = primals, tangents
    t = _log_shrinkage(q, budget)
    d = _margin(q, t)
    by_q = t + jnp.log1p(d / jnp.maximum(q, jnp.finfo(q.dtype).tiny))
    return t, (q + d) / d * (d_budget + by_q * d_q) - d_q / (1 - q)
