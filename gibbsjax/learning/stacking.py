"""Stacking: the weights whose combination has the least loss, with a certificate."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jax.typing import ArrayLike
from jaxtyping import Shaped
from threadpoolctl import ThreadpoolController

from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.shapes import PerCandidate, PerRow, Scalar, Table
from gibbsjax.kernels.support.sharding import replicated_results
from gibbsjax.learning import stacking_problems as problems
from gibbsjax.learning.stacking_problems import Options, Stack

# Up to this many cells, and this many multiplications in a Hessian, NumPy on one thread is as
# quick as the compiled solver, and its copies of the table are affordable.
HOST_CELLS, HOST_PRODUCTS = 2**24, 2**30


def stack(
    log_densities: Table,
    *,
    row_weights: PerRow | None = None,
    prior_logits: PerCandidate | None = None,
    strength: Scalar = 0.0,
) -> Stack:
    """The weights that minimise the mixture's mean log loss, plus strength / n * KL(prior || w).

    At strength 0 the gap is max_j mean_i(f_ij / f_w,i) - 1. Exact copies share their weight in
    proportion to the prior. A row that no candidate can produce makes the loss and the gap
    infinite, and the weights are then fitted to the other rows. A NaN makes them all NaN.

    Derivatives come from the optimality condition. Those of the weights exist only if
    `strength` is positive or the optimum is unique.

    Called directly on a CPU, on a table of up to about 100,000 by 100, it compiles nothing.

    Args:
        log_densities: Out-of-sample log densities, of shape (n, M).
        row_weights: How many times each row counts, of shape (n,).
        prior_logits: The log prior, of shape (M,). Uniform by default. A candidate with a logit
            of -inf is left out, and never read.
        strength: How many rows' worth of pull the prior has.

    Examples:
        >>> fit = stack(jnp.log(jnp.array([[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]])))
        >>> print(fit.weights, fit.converged)
        [0.7778 0.2222] True
    """
    dtype = inputs.float_type(log_densities, prior_logits)
    table = inputs.as_floats("log_densities", log_densities, dtype)
    shape = inputs.table_shape("log_densities", table)
    roundoff = inputs.rounding_error(log_densities, table)
    return _solved(
        problems.of_log_densities,
        table,
        roundoff,
        _checked(shape, dtype, row_weights, prior_logits, strength),
    )


def stack_squared(
    predictions: Table,
    targets: PerRow,
    *,
    row_weights: PerRow | None = None,
    prior_logits: PerCandidate | None = None,
    strength: Scalar = 0.0,
) -> Stack:
    """The weights that minimise the mean squared error of the weighted mean of the predictions.

    It is otherwise `stack`. The gap and the penalty are in units of twice the best candidate's
    error, so the units of the targets do not matter. If that error is 0, a millionth of the
    largest takes its place. A candidate with an infinite prediction gets no weight.

    Args:
        predictions: Out-of-sample predictions, of shape (n, M).
        targets: Of shape (n,).

    Examples:
        >>> print(stack_squared([[0.0, 4.0], [1.0, 5.0]], [1.0, 2.0]).weights)
        [0.75 0.25]
    """
    dtype = inputs.float_type(predictions, targets, prior_logits)
    table = inputs.as_array("predictions", predictions)
    shape = inputs.table_shape("predictions", table)
    errors = _errors(table, targets, dtype)
    return _solved(
        problems.of_errors, errors, _checked(shape, dtype, row_weights, prior_logits, strength)
    )


def stack_quantiles(
    quantiles: Shaped[ArrayLike, "n M K"] | Sequence[Any],
    targets: PerRow,
    levels: Shaped[ArrayLike, " K"] | Sequence[Any],
    *,
    row_weights: PerRow | None = None,
    prior_logits: PerCandidate | None = None,
    strength: Scalar = 0.0,
) -> Stack:
    """The weights that minimise the mean pinball loss of the weighted mean of the quantiles.

    The mean is over rows and levels, and twice it is the weighted interval score. Level 0.5 alone
    is stacking under absolute loss. It is otherwise `stack`. The gap and the penalty are in units
    of the best candidate's loss. If that is 0, a thousandth of the largest takes its place. A
    candidate with an infinite quantile gets no weight.

    Args:
        quantiles: Out-of-sample quantiles, of shape (n, M, K).
        targets: Of shape (n,).
        levels: The quantiles' levels, from 0 to 1, of shape (K,).

    Examples:
        >>> too_low, too_high = [-2.0, -1.0, 0.0], [2.0, 3.0, 4.0]
        >>> fit = stack_quantiles([[too_low, too_high]] * 3, [-1.0, 0.0, 1.0], [0.1, 0.5, 0.9])
        >>> print(fit.weights.round(3), f"{fit.loss:.3f}")
        [0.75 0.25] 0.178
    """
    dtype = inputs.float_type(quantiles, targets, prior_logits)
    table = inputs.as_array("quantiles", quantiles)
    if table.ndim != 3 or not table.size:
        raise ValueError(f"quantiles must have shape (n, M, K), each 1 or more, got {table.shape}")
    fractions = inputs.as_floats("levels", levels, dtype)
    inputs.check_shape("levels", fractions, table.shape[2:], meaning="one for each quantile")
    problems.LEVEL.check("levels", fractions)
    options = _checked(table.shape, dtype, row_weights, prior_logits, strength)
    return _solved(problems.of_quantile_errors, _errors(table, targets, dtype), fractions, options)


def _errors(predictions: Any, targets: Any, dtype: np.dtype) -> Any:
    """predictions[n, ...] less targets[n]. Host arrays are subtracted before they are rounded."""
    targets = inputs.as_array("targets", targets)
    inputs.check_shape("targets", targets, predictions.shape[:1], meaning="one for each row")
    if _suits_numpy(predictions, targets):
        predictions, targets = np.asarray(predictions), np.asarray(targets)
    targets = targets.reshape(-1, *[1] * (predictions.ndim - 1))
    if isinstance(predictions, np.ndarray) and isinstance(targets, np.ndarray):
        with np.errstate(invalid="ignore"):
            return inputs.as_floats("predictions", predictions - targets.astype(float), dtype)
    return jnp.subtract(predictions.astype(dtype), targets.astype(dtype))


def _checked(
    shape: tuple[int, ...], dtype: np.dtype, row_weights: Any, prior_logits: Any, strength: Any
) -> Options:
    return Options(
        checks.checked_row_weights(row_weights, shape[0], dtype),
        checks.checked_single_prior(prior_logits, shape[1], dtype),
        checks.checked_scalar("strength", strength, checks.NON_NEGATIVE, dtype),
    )


def _suits_numpy(*arrays: Any) -> bool:
    """Whether these are not too large, not traced, and already in the host's memory."""
    cells, columns = arrays[0].size, arrays[0].shape[1]
    small = cells <= HOST_CELLS and cells * min(columns, cells // columns) <= HOST_PRODUCTS
    return small and all(
        isinstance(x, np.ndarray)
        or (not isinstance(x, Tracer) and [device.platform for device in x.devices()] == ["cpu"])
        for x in arrays
    )


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _solved(solve: Callable, table: Any, *arguments: Any) -> Stack:
    """NumPy, where it suits, is done before the same code could be compiled."""
    if not _suits_numpy(table, *jax.tree.leaves(arguments)):
        return _compiled(table, *arguments, solve=solve)
    # On a busy machine, BLAS's threads spend far longer waiting for each other than they save.
    with np.errstate(all="ignore"), _thread_pools().limit(limits=1, user_api="blas"):
        fit = solve(*jax.tree.map(lambda x: np.asarray(x, float), (table, *arguments)))
        rounded = (
            np.asarray(x, table.dtype if np.asarray(x).dtype == float else None) for x in fit
        )
        return jax.device_put(Stack._make(rounded))


@partial(jax.jit, static_argnames="solve")
@replicated_results
def _compiled(*arguments: Any, solve: Callable) -> Stack:
    return solve(*arguments)
