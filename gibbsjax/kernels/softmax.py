"""Softmax and the Gibbs formula, for NumPy and JAX arrays. Candidates lie on the last axis."""

import math
from typing import Any

from gibbsjax.kernels.support.arrays import namespace, stop_gradient

INF = math.inf


def finite_or_zero(x: Any) -> Any:
    """`x`, with 0 in place of either infinity."""
    return namespace(x).where(abs(x) == INF, 0, x)


def log_of_mass(x: Any) -> Any:
    """log x, with slope 0 where x is 0."""
    xp = namespace(x)
    return xp.where(x == 0, -INF, xp.log(xp.where(x == 0, 1, x)))


def log_sum_exp(scores: Any) -> Any:
    """log sum exp(scores), with the last axis kept. It is -inf if every score is."""
    top = finite_or_zero(stop_gradient(scores).max(-1, keepdims=True))
    return top + log_of_mass(namespace(scores).exp(scores - top).sum(-1, keepdims=True))


def log_softmax(scores: Any) -> Any:
    """Normalised log weights. Scores that are all -inf stay so."""
    scores = scores - finite_or_zero(stop_gradient(scores).max(-1, keepdims=True))
    return scores - finite_or_zero(log_sum_exp(scores))


def softmax(scores: Any) -> Any:
    """Weights that sum to 1, or zeros if every score is -inf."""
    xp = namespace(scores)
    masses = xp.exp(scores - finite_or_zero(stop_gradient(scores).max(-1, keepdims=True)))
    total = masses.sum(-1, keepdims=True)
    return masses / xp.where(total == 0, 1, total)


def gibbs_scores(gaps: Any, eta: Any, logits: Any) -> Any:
    """logits - eta * gaps, with its limits where eta or a gap is infinite.

    `gaps` are summed losses less the least of them.
    """
    xp = namespace(gaps, eta, logits)
    ruled_out = (gaps == INF) | ((eta == INF) & (gaps > 0))
    scores = logits - finite_or_zero(eta) * xp.where(ruled_out, 0, gaps)
    return xp.where(ruled_out & ~xp.isnan(eta), -INF, scores)
