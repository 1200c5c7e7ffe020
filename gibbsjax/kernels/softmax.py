"""Softmax and the Gibbs formula, for NumPy and JAX arrays. Candidates lie along `axis`.

Scores of -inf are ordinary input, even if every score is. The softmax handles them by arithmetic
and not by `where`, because on a CPU XLA runs a chain of arithmetic and reductions as one pass
over the data, and each `where` ends the chain.
"""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.support.arrays import namespace

INF = math.inf


def finite_or_zero(x: Any) -> Any:
    """`x`, with 0 in place of either infinity."""
    return namespace(x).where(abs(x) == INF, 0, x)


def log_of_mass(x: Any) -> Any:
    """log x, with slope 0 where x is 0."""
    xp = namespace(x)
    return xp.where(x == 0, -INF, xp.log(xp.where(x == 0, 1, x)))


def largest(scores: Any, axis: int = -1) -> Any:
    """The maximum, as a constant that is safe to subtract: the least float in place of -inf."""
    least = namespace(scores).finfo(scores.dtype).min
    if namespace(scores) is not jnp:
        return scores.max(axis, keepdims=True, initial=least)
    # Unlike `jnp.max`, this makes the floor part of the reduction, and not a step after it.
    top = lax.reduce(lax.stop_gradient(scores), least, lax.max, (axis % scores.ndim,))
    return jnp.expand_dims(top, axis)


def less_mean(values: Array, weights: Array, axis: int = -1) -> Array:
    """`values` less their mean under `weights`, accurate even where one weight is nearly 1.

    That candidate's difference from the mean is lost to rounding at first. The second
    subtraction recovers it from the others.
    """
    for _ in range(2):
        values = values - (weights * values).sum(axis, keepdims=True)
    return values


def _with_tangent(rule: Callable) -> Callable:
    """Give a function of scores the derivative `rule(result, scores, tangent, axis)` in JAX."""

    def decorate(formula: Callable) -> Callable:
        differentiable = jax.custom_jvp(formula, nondiff_argnums=(1,))

        @differentiable.defjvp
        def _(axis: int, primals: Sequence, tangents: Sequence) -> tuple[Array, Array]:
            result = differentiable(*primals, axis)
            return result, rule(result, *primals, *tangents, axis)

        @wraps(formula)
        def function(scores: Any, axis: int = -1) -> Any:
            return (differentiable if namespace(scores) is jnp else formula)(scores, axis)

        return function

    return decorate


def _masses(scores: Any, axis: int) -> tuple[Any, Any, Any]:
    """The largest score, exp(scores) in units of it, and their sum."""
    xp, top = namespace(scores), largest(scores, axis)
    masses = xp.exp(scores - top)
    return top, masses, masses.sum(axis, keepdims=True)


def _above_zero(total: Any) -> Any:
    """A sum of masses is 0 or at least 1, so this changes only a sum of 0."""
    return total + namespace(total).finfo(total.dtype).tiny


# The rules below select with a comparison that is false for NaN. So a problem whose result is
# NaN has derivative 0, and a score of -inf may come with any tangent, as log(0) does.


def _softmax_tangent(weights: Array, _: Array, tangent: Array, axis: int) -> Array:
    read = weights > 0
    return jnp.where(read, weights * less_mean(jnp.where(read, tangent, 0), weights, axis), 0)


def _log_softmax_tangent(log_weights: Array, scores: Array, tangent: Array, axis: int) -> Array:
    read = log_weights > -INF
    return jnp.where(read, less_mean(jnp.where(read, tangent, 0), softmax(scores, axis), axis), 0)


def _log_sum_exp_tangent(result: Array, scores: Array, tangent: Array, axis: int) -> Array:
    weights = softmax(scores, axis)
    mean = (weights * jnp.where(weights > 0, tangent, 0)).sum(axis, keepdims=True)
    return jnp.where(result > -INF, mean, 0)


@_with_tangent(_softmax_tangent)
def softmax(scores: Any, axis: int = -1) -> Any:
    """Weights that sum to 1, or zeros if every score is -inf."""
    _, masses, total = _masses(scores, axis)
    return masses * (1 / _above_zero(total))


@_with_tangent(_log_softmax_tangent)
def log_softmax(scores: Any, axis: int = -1) -> Any:
    """Normalised log weights. Scores that are all -inf stay so."""
    top, _, total = _masses(scores, axis)
    return (scores - top) - namespace(scores).log(_above_zero(total))


@_with_tangent(_log_sum_exp_tangent)
def log_sum_exp(scores: Any, axis: int = -1) -> Any:
    """log sum exp(scores), with the axis kept. It is -inf if every score is."""
    top, _, total = _masses(scores, axis)
    return top + (jnp.log if namespace(scores) is jnp else log_of_mass)(total)


def gibbs_scores(gaps: Any, eta: Any, logits: Any) -> Any:
    """logits - eta * gaps, with its limits where eta or a gap is infinite.

    `gaps` are summed losses less the least of them.
    """
    xp = namespace(gaps, eta, logits)
    ruled_out = (gaps == INF) | ((eta == INF) & (gaps > 0))
    scores = logits - finite_or_zero(eta) * xp.where(ruled_out, 0, gaps)
    return xp.where(ruled_out & ~xp.isnan(eta), -INF, scores)
