"""Several models' class probabilities, pooled into one distribution."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.softmax import INF, log_softmax, log_sum_exp, softmax
from gibbsjax.kernels.support import inputs
from gibbsjax.kernels.support.blocks import in_blocks
from gibbsjax.kernels.support.shapes import BatchOfCandidates, ClassResult, ClassTable


def linear_pool(log_probs: ClassTable, *, log_weights: BatchOfCandidates) -> ClassResult:
    """The log of the weighted mean of the members' probabilities: log sum_j w_j p_j.

    A class is possible if any member with weight allows it. If no member has weight, every class
    gets -inf.

    Args:
        log_probs: Each member's log probability of each class, of shape (..., M, C).
        log_weights: Of shape (..., M), not necessarily normalised. Where one is -inf, that member
            is never read.

    Examples:
        >>> log_probs = jnp.log(jnp.array([[0.5, 0.5, 0.0], [0.1, 0.4, 0.5]]))
        >>> print(jnp.exp(linear_pool(log_probs, log_weights=[0, 0])))
        [0.3  0.45 0.25]
    """
    return _pool(_linear, *_checked(log_probs, log_weights))


def log_pool(log_probs: ClassTable, *, log_weights: BatchOfCandidates) -> ClassResult:
    """The log of the weighted geometric mean of the members' probabilities, normalised.

    It is proportional to the product of p_j ** w_j, for weights that sum to 1. So a class that
    any member with weight rules out gets -inf, however small that weight is. If no class is left,
    or no member has weight, all get -inf. The arguments are those of `linear_pool`, but
    `log_probs` may be logits.

    Examples:
        >>> log_probs = jnp.log(jnp.array([[0.5, 0.5, 0.0], [0.1, 0.4, 0.5]]))
        >>> print(jnp.exp(log_pool(log_probs, log_weights=[0, 0])))
        [0.3333 0.6667 0.    ]
    """
    return _pool(_geometric, *_checked(log_probs, log_weights))


def _checked(log_probs: Any, log_weights: Any) -> tuple[Any, Any]:
    dtype = inputs.float_type(log_probs, log_weights)
    log_probs = inputs.as_floats("log_probs", log_probs, dtype)
    log_weights = inputs.as_floats("log_weights", log_weights, dtype)
    if log_probs.ndim < 2 or 0 in log_probs.shape[-2:]:
        raise ValueError(
            f"log_probs must have shape (..., M, C) with M, C >= 1, got {log_probs.shape}"
        )
    inputs.check_candidates("log_weights", log_weights, log_probs.shape[-2])
    inputs.check_batches(log_probs=log_probs.shape[:-2], log_weights=log_weights.shape[:-1])
    return log_probs, log_weights


def _linear(log_probs: Array, log_weights: Array) -> Array:
    log_weights = log_softmax(log_weights, -2)
    return log_sum_exp(jnp.where(log_weights == -INF, -INF, log_probs) + log_weights, -2)


def _geometric(log_probs: Array, log_weights: Array) -> Array:
    # Asked of the log weights, because a weight that underflows still rules a class out.
    present = log_weights != -INF
    ordinary = present & jnp.isfinite(log_probs)
    powers = softmax(log_weights, -2) * jnp.where(ordinary, log_probs, 0)
    terms = jnp.where(ordinary | ~present, powers, lax.stop_gradient(log_probs))
    nobody = log_weights.max(-2, keepdims=True) == -INF
    scores = terms.sum(-2, keepdims=True) + jnp.where(nobody, -INF, 0)
    return log_softmax(scores)


@partial(jax.jit, static_argnums=0)
def _pool(formula: Callable, log_probs: Array, log_weights: Array) -> Array:
    def on_rows(flat: Array, log_weights: Array) -> Array:
        members = flat.reshape(*flat.shape[:-1], *log_probs.shape[-2:])
        return formula(members, log_weights[..., None])[..., 0, :]

    rows = log_probs.reshape(*log_probs.shape[:-2], math.prod(log_probs.shape[-2:]))
    return in_blocks(on_rows, rows, log_weights)
