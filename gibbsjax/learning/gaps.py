"""Gibbs log weights alone, for solvers that try many etas. They compile far faster than `gibbs`."""

import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.formulas import INF, finite_or_zero, largest
from gibbsjax.kernels.support import inputs
from gibbsjax.kernels.tilt import normalise
from gibbsjax.kernels.weights import inverse_temperature


def summed_gaps(risks: Array, residue: Array | None, n: Array, logits: Array) -> Array:
    """n times each risk's excess over the least: all that the weights depend on. NaN if invalid."""
    risks = jnp.where(logits == -INF, INF, risks)
    gaps = _above_least(risks, residue)
    if residue is not None:
        gaps = _above_least(gaps, None)
    scale = inverse_temperature(jnp.ones_like(n), n, logits)
    return jnp.where(gaps == INF, INF, jnp.where(gaps == INF, 0, gaps) * scale) + 0 * scale


def _above_least(risks: Array, residue: Array | None) -> Array:
    least = lax.stop_gradient(finite_or_zero(risks.min(-1, keepdims=True)))
    return inputs.centred(risks, least, residue)


def gibbs_scores(gaps: Array, eta: Array, logits: Array) -> Array:
    """logits - eta * gaps, with its limits where eta or a gap is infinite."""
    ruled_out = (gaps == INF) | ((eta == INF) & (gaps > 0))
    scores = logits - finite_or_zero(eta) * jnp.where(ruled_out, 0, gaps)
    return jnp.where(ruled_out & ~jnp.isnan(eta), -INF, scores)


def gibbs_log_weights(gaps: Array, eta: Array, logits: Array) -> Array:
    """The log weights for `summed_gaps`."""
    return normalise(gibbs_scores(gaps, eta, logits - lax.stop_gradient(largest(logits, -1))))
