"""A rule, run over a whole stream of losses or of predictions."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from gibbsjax.kernels.formulas import INF, finite_or_zero, softmax_parts
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.shapes import PerCandidate, PerRow, Table
from gibbsjax.kernels.support.sharding import varying_like
from gibbsjax.kernels.support.tuning import UNROLLED_ROUNDS
from gibbsjax.online.rule import (
    Rule,
    State,
    above_least,
    advanced,
    check_losses,
    checked_awake,
    chosen,
    readable,
    scores_of,
    weights_of,
)


class Run(NamedTuple):
    """The weights of each round, and the state from which to go on.

    Examples:
        >>> from gibbsjax.online import hedge
        >>> weights, state = run(hedge(1.0), [[0.0, 1.0]])
        >>> print(weights[-1], hedge(1.0).weights(state))
        [0.5 0.5] [0.7311 0.2689]
    """

    weights: Float[Array, "n M"]
    state: State


class Forecast(NamedTuple):
    """The combined forecast and the weights of each round, and the state from which to go on.

    Examples:
        >>> from gibbsjax.online import hedge
        >>> predictions, weights, state = forecast(hedge(1.0), [[0.0, 1.0]], [1.0])
        >>> print(predictions, weights)
        [0.5] [[0.5 0.5]]
    """

    predictions: Float[Array, " n"]
    weights: Float[Array, "n M"]
    state: State


def squared_error(prediction: Array, target: Array) -> Array:
    """(prediction - target)^2."""
    return (prediction - target) ** 2


def run(
    rule: Rule,
    losses: Table,
    *,
    prior_logits: PerCandidate | None = None,
    awake: Table | None = None,
    state: State | None = None,
) -> Run:
    """The weights in every round, each from the losses of earlier rounds only.

    A sleeping expert gets weight 0 and is charged the weighted mean loss. If nobody is awake,
    the weights are 0 and the state does not change. A NaN that is read makes later weights NaN.

    Args:
        rule: Such as `hedge(eta)`.
        losses: Of shape (T, M).
        prior_logits: The log prior, of shape (M,). Uniform by default.
        awake: Booleans of shape (T, M). By default everyone is.
        state: That of an earlier run, to go on from. It holds the prior.

    Examples:
        >>> from gibbsjax.online import hedge
        >>> first = run(hedge(1.0), [[0.0, 1.0]])
        >>> print(run(hedge(1.0), [[5.0, 0.0]], state=first.state).weights)
        [[0.7311 0.2689]]
    """
    table, flags, state = _checked(rule, "losses", losses, prior_logits, awake, state)
    check_losses(rule, table, flags, state.prior_logits)
    return _run(rule, state, table, inputs.rounding_residue(losses, table), flags)


def forecast(
    rule: Rule,
    predictions: Table,
    targets: PerRow,
    *,
    loss: Callable[[Array, Array], Array] = squared_error,
    linearize: bool = False,
    prior_logits: PerCandidate | None = None,
    awake: Table | None = None,
    state: State | None = None,
) -> Forecast:
    """In every round, the weighted mean of the experts' predictions, before its target is known.

    A sleeping expert is charged the loss of that mean. A round with a NaN target is forecast but
    teaches nothing. A round in which nobody can have weight is forecast as NaN, with gradient 0.

    Args:
        rule: Such as `ml_poly()`.
        predictions: Of shape (T, M). A sleeping expert's is never read.
        targets: Of shape (T,).
        loss: Any JAX function `loss(prediction, target)` of two scalars.
        linearize: Charge each expert the tangent of the loss at the mean, so as to compete with
            the best fixed mixture rather than the best expert.
        prior_logits: The log prior, of shape (M,). Uniform by default.
        awake: Booleans of shape (T, M). By default everyone is.
        state: That of an earlier forecast, to go on from. It holds the prior.

    Examples:
        >>> from gibbsjax.online import hedge
        >>> print(forecast(hedge(1.0), [[0.0, 1.0], [0.0, 1.0]], [1.0, jnp.nan]).predictions)
        [0.5    0.7311]
    """
    if not callable(loss):
        raise TypeError(f"loss must be a function of (prediction, target), got {loss!r}")
    table, flags, state = _checked(rule, "predictions", predictions, prior_logits, awake, state)
    truth = inputs.as_floats("targets", targets, table.dtype)
    inputs.check_shape("targets", truth, table.shape[:1], meaning="one for each round")
    return _forecast(loss, bool(linearize), rule, state, table, truth, flags)


def _checked(
    rule: Any, name: str, table: Any, prior_logits: Any, awake: Any, state: Any
) -> tuple[Any, Any, State]:
    if not isinstance(rule, Rule):
        raise TypeError(f"rule must be a rule, such as online.hedge(1.0), got {rule!r}")
    if state is not None and prior_logits is not None:
        raise ValueError("give prior_logits or state, not both: a state holds its prior")
    dtype = inputs.float_type(table, prior_logits) if state is None else state.prior_logits.dtype
    table = inputs.as_floats(name, table, dtype)
    if table.ndim != 2 or not table.shape[1]:
        raise ValueError(f"{name} must have shape (T, M) with M >= 1, got {table.shape}")
    if state is None:
        state = rule.init(checks.checked_single_prior(prior_logits, table.shape[1], dtype))
    elif jax.tree.structure(state) != jax.tree.structure(jax.eval_shape(rule.init, state[0])):
        raise ValueError("state must come from the same kind of rule")
    inputs.check_candidates(name, table, state.prior_logits.shape[-1])
    return table, checked_awake(awake, table.shape), state


@jax.jit
def _run(
    rule: Rule, state: State, losses: Array, residue: Array | None, awake: Array | None
) -> Run:
    def play(state: State, awake: Array | None, losses: Array) -> State:
        return advanced(rule, state, losses, awake, None)

    read = jnp.broadcast_to(readable(state.prior_logits, awake), losses.shape)
    losses, _ = jax.vmap(above_least)(losses, read, residue)
    return _loop(rule, play, state, awake, losses)


@partial(jax.jit, static_argnums=(0, 1))
def _forecast(
    loss: Callable,
    linearize: bool,
    rule: Rule,
    state: State,
    predictions: Array,
    targets: Array,
    awake: Array | None,
) -> Forecast:
    # Whatever does not depend on the weights is done here, for all the rounds at once.
    read = jnp.broadcast_to(readable(state.prior_logits, awake), predictions.shape)
    low = jnp.where(read, lax.stop_gradient(predictions), INF).min(1)
    high = jnp.where(read, lax.stop_gradient(predictions), -INF).max(1)
    low, high = (jnp.where(read.any(1), x, 0) for x in (low, high))
    predictions = jnp.where(read, predictions, low[:, None])  # A value that the loss accepts.
    known = ~jnp.isnan(targets) & read.any(1)
    # A round that teaches nothing must not send back a derivative, which could be NaN.
    taught = jnp.where(known[:, None], predictions, low[:, None])
    targets = jnp.where(known, targets, low)

    def charged(losses: Array, read: Array, known: Array) -> tuple[Array, Array]:
        return above_least(jnp.where(known, losses, 0).astype(predictions.dtype), read)

    def play(state: State, awake: Array | None, read: Array, known: Array, *round_: Any) -> State:
        row, low, high, target, charges = round_
        mean = _mean(weights_of(rule, state, awake), row, low, high)
        mean = jnp.where(known, mean, low)
        if linearize:
            losses, shared = charged(jax.grad(loss)(mean, target) * (row - mean), read, known)
            aggregate = -shared
        else:
            losses, shared = charges
            aggregate = jnp.where(known, loss(mean, target), 0).astype(row.dtype) - shared
        return chosen(known, advanced(rule, state, losses, awake, aggregate), state)

    charges = None
    if not linearize:
        charges = jax.vmap(charged)(
            jax.vmap(jax.vmap(loss, (0, None)))(taught, targets), read, known
        )
    weights, state = _loop(
        rule, play, state, awake, read, known, taught, low, high, targets, charges
    )
    means = jax.vmap(_mean)(weights, predictions, low, high)
    return Forecast(jnp.where(weights.sum(1) == 0, jnp.nan, means), weights, state)


def _mean(weights: Array, predictions: Array, low: Array, high: Array) -> Array:
    """Kept in range, so that experts who agree have no regret at all, rather than rounding."""
    mean = (weights * jnp.where(weights == 0, finite_or_zero(predictions), predictions)).sum()
    fixed = lax.stop_gradient(mean)
    return mean + jnp.where(abs(fixed) == INF, 0, fixed.clip(low, high) - fixed)


def _loop(rule: Rule, play: Callable, state: State, awake: Array | None, *rows: Any) -> Run:
    """`play(state, awake, *row)` gives the next state.

    Memories become weights after the loop, all at once. That is faster, and a round that does not
    need its weights is left small enough for XLA to compile the loop as one kernel.
    """
    logits, memory = state.prior_logits, varying_like(state.memory, (rule, state, awake, rows))

    def step(memory: Any, round_: tuple) -> tuple[Any, Any]:
        return play(State(logits, memory), *round_).memory, memory

    def scores(memory: Any, awake: Array | None) -> Array:
        return scores_of(rule, State(logits, memory), awake)

    memory, history = lax.scan(step, memory, (awake, *rows), unroll=UNROLLED_ROUNDS)
    return Run(softmax_parts(jax.vmap(scores)(history, awake), 1)[0], State(logits, memory))
