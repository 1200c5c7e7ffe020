"""From weights to predictions: their mean, a random one, or a number of draws from each."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from jaxtyping import Float, Int, Shaped

from gibbsjax.kernels.softmax import INF, softmax
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.arrays import namespace
from gibbsjax.kernels.support.blocks import by_rows, map_blocks
from gibbsjax.kernels.support.products import product_or
from gibbsjax.kernels.support.shapes import PerCandidate, Predictions, Scalar, Table
from gibbsjax.kernels.support.transforms import differentiated_as

_DRAWS = checks.Requirement(f"be from 0 to {2**31 - 1}", lambda x: (x >= 0) & (x <= 2**31 - 1))


def predict(
    predictions: Predictions, *, log_weights: PerCandidate | Table, available: Table | None = None
) -> Float[Array, "n *outcome"]:
    """The weighted mean of the candidates' predictions on each row.

    The weights are renormalised over what is available, in log space, so the result is right
    even if the leader is missing and all other weights have underflowed. A row on which nobody
    with weight is available gives NaN, with gradient 0.

    Args:
        predictions: Of shape (n, M, ...), such as (n, M, C) for class probabilities.
        log_weights: Of shape (M,) or (n, M), not necessarily normalised.
        available: Booleans of shape (n, M). A prediction is never read where this is false or
            its log weight is -inf.

    Examples:
        >>> table = jnp.array([[10.0, jnp.nan, 20.0]])
        >>> log_weights = jnp.log(jnp.array([0.5, 0.3, 0.2]))
        >>> mean = predict(table, log_weights=log_weights, available=~jnp.isnan(table))
        >>> print(f"{mean[0]:.3f}")
        12.857
    """
    dtype = inputs.float_type(predictions, log_weights)
    predictions = inputs.as_floats("predictions", predictions, dtype)
    rows, count = inputs.prediction_shape(predictions)
    logits = inputs.as_floats("log_weights", log_weights, dtype)
    meaning = "one for each candidate"
    inputs.check_shape("log_weights", logits, (count,), (rows, count), meaning=meaning)
    if available is None:
        return _predict(predictions, logits, None)
    flags = inputs.as_mask("available", available)
    inputs.check_shape("available", flags, (rows, count), meaning="one for each prediction")
    return _predict(predictions, logits, flags)


def sample_predictions(
    key: Array, predictions: Predictions, *, log_weights: PerCandidate | Table
) -> Shaped[Array, "n *outcome"]:
    """The randomised predictor: on each row, the prediction of one candidate drawn by weight.

    Rows draw independently. Integer predictions, such as class labels, stay integers.

    Args:
        key: A JAX random key.
        predictions: Of shape (n, M, ...).
        log_weights: Of shape (M,) or (n, M), not necessarily normalised.

    Examples:
        >>> labels = [[3, 7], [4, 8]]
        >>> print(sample_predictions(jax.random.key(0), labels, log_weights=[-jnp.inf, 0]))
        [7 8]
    """
    table = inputs.as_array("predictions", predictions)
    if jnp.issubdtype(table.dtype, jnp.floating):
        table = inputs.as_floats("predictions", table, inputs.float_type(predictions))
    else:
        table = inputs.as_integers("predictions", table)
    rows, count = inputs.prediction_shape(table)
    return _sample(key, table, _checked_distribution(log_weights, (count,), (rows, count)))


def allocate_draws(
    total: Scalar, *, log_weights: PerCandidate | Mapping[Any, Any]
) -> Int[Array, " M"] | dict[Any, Any]:
    """Whole numbers of draws in proportion to the weights, which sum to `total`.

    Each candidate gets the whole part of its share, and what is left goes to the largest
    remainders, the earlier candidate first in a tie. Traced arguments that are not valid give
    -1 throughout, as integers have no NaN.

    Args:
        total: An integer from 0 to 2**31 - 1.
        log_weights: Of shape (M,), not necessarily normalised. A dict of them, such as a report's
            `log_weights`, gives a dict of counts.

    Examples:
        >>> print(allocate_draws(10, log_weights=jnp.log(jnp.array([0.56, 0.37, 0.07]))))
        [5 4 1]
        >>> allocate_draws(4, log_weights={"forest": -0.3, "boost": -1.4})
        {'forest': 3, 'boost': 1}
    """
    if isinstance(log_weights, Mapping):
        counts: Any = allocate_draws(total, log_weights=list(log_weights.values()))
        return dict(
            zip(log_weights, counts if isinstance(counts, Tracer) else counts.tolist(), strict=True)
        )
    draws = inputs.as_array("total", total)
    inputs.check_shape("total", draws, (), meaning="a scalar")
    if draws.dtype.kind not in "iu":
        raise TypeError(f"total must be an integer, but has type {draws.dtype}")
    _DRAWS.check("total", draws)
    return _allocate(inputs.as_integers("total", draws), _checked_distribution(log_weights))


def _checked_distribution(log_weights: Any, *shapes: tuple) -> Array | np.ndarray:
    logits = inputs.as_floats("log_weights", log_weights, inputs.float_type(log_weights))
    shapes = shapes or ((inputs.candidates("log_weights", logits),),)
    inputs.check_shape("log_weights", logits, *shapes, meaning="one for each candidate")
    checks.check_logits("log_weights", logits)
    return logits


def _weighted_mean(
    predictions: Array, logits: Array, available: Array | None = None, axis: int = 1
) -> Array:
    if available is not None:
        logits = jnp.where(available, logits, -INF)
    terms = softmax(logits, axis) * jnp.where(logits == -INF, 0, predictions)
    return checks.nan_unless(terms.sum(axis, keepdims=True), logits.max(axis, keepdims=True) > -INF)


@jax.jit
def _predict(predictions: Array, logits: Array, available: Array | None) -> Array:
    def masked(predictions: Array, logits: Array) -> Array:
        tables = [jnp.atleast_2d(logits), *([] if available is None else [available])]
        if predictions.ndim == 2:
            return by_rows(_weighted_mean, predictions, *tables)[:, 0]
        tables = [lax.expand_dims(x, range(2, predictions.ndim)) for x in tables]
        blocked = differentiated_as(_weighted_mean)(partial(map_blocks, _weighted_mean))
        return blocked(predictions, *tables)[:, 0]

    def by_product(predictions: Array, logits: Array) -> Array:
        weights = checks.nan_unless(softmax(logits), logits.max() > -INF)
        return jnp.einsum("nm...,m->n...", predictions, weights)

    if available is not None or logits.ndim > 1:
        return masked(predictions, logits)
    return product_or(masked, by_product, predictions, logits)


@jax.jit
def _sample(key: Array, predictions: Array, logits: Array) -> Array:
    rows, count = predictions.shape[:2]
    weights = softmax(lax.stop_gradient(logits))
    # Rounding in a parallel sum could otherwise leave a sliver to a candidate without weight.
    cumulative = lax.cummax(jnp.where(weights > 0, weights.cumsum(-1), 0), weights.ndim - 1)
    levels = cumulative[..., -1] * (1 - jax.random.uniform(key, (rows,), weights.dtype))
    if logits.ndim == 1:
        chosen = jnp.searchsorted(cumulative, levels, method="scan_unrolled")
    else:
        chosen = (cumulative < levels[:, None]).sum(1)
    # An index out of range is filled with NaN, or with an extreme value for integers.
    chosen = jnp.where(checks.valid_logits(logits), chosen, count)
    chosen = jnp.expand_dims(chosen, range(1, predictions.ndim))
    return jnp.take_along_axis(predictions, chosen, axis=1, mode="fill")[:, 0]


def draw_counts(total: Any, weights: Any) -> Any:
    """`allocate_draws` for NumPy or JAX weights of shape (..., M) that sum to 1."""
    xp = namespace(total, weights)
    quotas = xp.asarray(total, weights.dtype) * weights
    counts = xp.floor(quotas).astype(int)
    remainders = xp.where(weights > 0, quotas - xp.floor(quotas), -1)
    rank = xp.argsort(xp.argsort(-remainders, axis=-1, stable=True), axis=-1)
    counts += ((rank < total - counts.sum(-1, keepdims=True)) & (weights > 0)).astype(int)
    # A total beyond the float type's whole numbers leaves a rounding error, for the largest.
    places = xp.broadcast_to(xp.arange(weights.shape[-1]), weights.shape)
    largest = places == weights.argmax(-1, keepdims=True)
    return counts + xp.where(largest, total - counts.sum(-1, keepdims=True), 0)


@jax.jit
def _allocate(total: Array, logits: Array) -> Array:
    total = total.astype(int)
    counts = draw_counts(total, softmax(lax.stop_gradient(logits)))
    return jnp.where(_DRAWS.holds(total) & checks.valid_logits(logits), counts, -1)
