"""From weights to predictions: their mean, a random one, or a number of draws from each."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int, Shaped

from gibbsjax.kernels.formulas import INF, finite_or_zero, largest, softmax_parts
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.arrays import namespace
from gibbsjax.kernels.support.rows import Job, map_rows
from gibbsjax.kernels.support.shapes import PerCandidate, Predictions, Scalar, Table
from gibbsjax.kernels.support.transforms import differentiated_as, unless_spoilt
from gibbsjax.kernels.support.tuning import SMALL_TABLE_CELLS, product

_DRAWS = checks.Rule(f"be from 0 to {2**31 - 1}", lambda x: (x >= 0) & (x <= 2**31 - 1))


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
    flags = inputs.as_array("available", available)
    inputs.check_shape("available", flags, (rows, count), meaning="one for each prediction")
    if flags.dtype != bool:
        raise TypeError(f"available must hold booleans, but has type {flags.dtype}")
    return _predict(predictions, logits, flags)


def sample_predictions(
    key: Array, predictions: Predictions, *, log_weights: PerCandidate
) -> Shaped[Array, "n *outcome"]:
    """The randomised predictor: on each row, the prediction of one candidate drawn by weight.

    Rows draw independently. Integer predictions, such as class labels, stay integers.

    Args:
        key: A JAX random key.
        predictions: Of shape (n, M, ...).
        log_weights: Of shape (M,), not necessarily normalised.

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
    _, count = inputs.prediction_shape(table)
    return _sample(key, table, _checked_distribution(log_weights, count))


def allocate_draws(total: Scalar, *, log_weights: PerCandidate) -> Int[Array, " M"]:
    """Whole numbers of draws in proportion to the weights, which sum to `total`.

    Each candidate gets the whole part of its share, and what is left goes to the largest
    remainders, the earlier candidate first in a tie. Traced arguments that are not valid give
    -1 throughout, as integers have no NaN.

    Args:
        total: An integer from 0 to 2**31 - 1.
        log_weights: Of shape (M,), not necessarily normalised.

    Examples:
        >>> print(allocate_draws(10, log_weights=jnp.log(jnp.array([0.56, 0.37, 0.07]))))
        [5 4 1]
    """
    draws = inputs.as_array("total", total)
    inputs.check_shape("total", draws, (), meaning="a scalar")
    if draws.dtype.kind not in "iu":
        raise TypeError(f"total must be an integer, but has type {draws.dtype}")
    _DRAWS.check("total", draws)
    return _allocate(inputs.as_integers("total", draws), _checked_distribution(log_weights, None))


def _checked_distribution(log_weights: Any, count: int | None) -> Array | np.ndarray:
    logits = inputs.as_floats("log_weights", log_weights, inputs.float_type(log_weights))
    count = count or inputs.candidates("log_weights", logits)
    inputs.check_shape("log_weights", logits, (count,), meaning="one for each candidate")
    checks.check_logits("log_weights", logits)
    return logits


def _weighted_mean(
    predictions: Array, logits: Array, available: Array | None = None, *, axis: int
) -> Array:
    """`predictions` has one axis more than the others: its outcomes, after the candidates."""
    if available is not None:
        logits = jnp.where(available, logits, -INF)
    absent = logits == -INF
    masses = jnp.exp(logits - lax.stop_gradient(finite_or_zero(largest(logits, axis))))
    mass = masses.sum(axis, keepdims=True)
    read = jnp.where(jnp.expand_dims(absent, axis + 1), 0, predictions)
    sums = (jnp.expand_dims(masses, axis + 1) * read).sum(axis)
    return jnp.where(mass == 0, jnp.nan, sums / jnp.where(mass == 0, 1, mass))


def _plain_predict(predictions: Array, logits: Array, available: Array | None) -> Array:
    outcomes = predictions.reshape(*predictions.shape[:2], math.prod(predictions.shape[2:]))
    mean = _weighted_mean(outcomes, jnp.atleast_2d(logits), available, axis=1)
    return mean.reshape(len(predictions), *predictions.shape[2:])


@jax.jit
@differentiated_as(_plain_predict)
def _predict(predictions: Array, logits: Array, available: Array | None) -> Array:
    rows, count, *outcome = predictions.shape

    def block(flat: Array, *others: Array, axis: int) -> Array:
        shape = (len(flat), count, -1) if axis else (count, -1, flat.shape[1])
        return _weighted_mean(flat.reshape(shape), *others, axis=axis)

    def by_blocks() -> Array:
        if predictions.size < SMALL_TABLE_CELLS:
            return _plain_predict(predictions, logits, available)
        masks = () if available is None else (available,)
        # The compiler of JAX 0.10 can sum a transposed block with three axes wrongly.
        job = Job(block, transpose=False if outcome else None)
        mean = map_rows(job, predictions.reshape(rows, -1), jnp.atleast_2d(logits), *masks)
        return mean.reshape(rows, *outcome)

    if available is not None or logits.ndim > 1 or predictions.size < SMALL_TABLE_CELLS:
        return by_blocks()
    return unless_spoilt(product("nm...,m->n...", predictions, jax.nn.softmax(logits)), by_blocks)


@jax.jit
def _sample(key: Array, predictions: Array, logits: Array) -> Array:
    rows, count = predictions.shape[:2]
    weights = softmax_parts(lax.stop_gradient(logits), 0)[0]
    # Rounding in a parallel sum could otherwise leave a sliver to a candidate without weight.
    cumulative = lax.cummax(jnp.where(weights > 0, weights.cumsum(), 0))
    levels = cumulative[-1] * (1 - jax.random.uniform(key, (rows,), weights.dtype))
    # An index out of range is filled with NaN, or with an extreme value for integers.
    chosen = jnp.where(checks.valid_logits(logits), jnp.searchsorted(cumulative, levels), count)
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
    counts = draw_counts(total, softmax_parts(lax.stop_gradient(logits), 0)[0])
    return jnp.where(_DRAWS.holds(total) & checks.valid_logits(logits), counts, -1)
