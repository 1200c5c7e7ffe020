"""A rule, run over a whole stream of losses or of predictions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer

from gibbsjax.kernels.softmax import INF, finite_or_zero, log_softmax
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.shapes import PerCandidate, PerRow, Table
from gibbsjax.kernels.support.sharding import varying_like
from gibbsjax.learning.invalid import gated
from gibbsjax.learning.linear_algebra import either
from gibbsjax.online.results import Forecast, Run
from gibbsjax.online.rule import (
    History,
    Rule,
    State,
    above_least,
    advanced,
    check_losses,
    checked_awake,
    guarded,
    least,
    moved_if,
    readable,
)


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
    return _run(rule, state, table, inputs.rounding_error(losses, table), flags)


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
        predictions: Of shape (T, M). NaN means that the expert is asleep.
        targets: Of shape (T,).
        loss: Any JAX function `loss(prediction, target)` of two scalars.
        linearize: Charge each expert the tangent of the loss at the mean, so as to compete with
            the best fixed mixture rather than the best expert.
        prior_logits: The log prior, of shape (M,). Uniform by default.
        awake: Booleans of shape (T, M). By default everyone is. A sleeping expert's prediction
            is never read.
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
    complete = None  # Whether nothing is missing. If that is known now, less has to be compiled.
    if flags is not None:
        complete = False
    elif not isinstance(table, Tracer) and not isinstance(truth, Tracer):
        complete = not (np.isnan(table).any() or np.isnan(truth).any())
    return _forecast(loss, bool(linearize), complete, rule, state, table, truth, flags)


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
    rule: Rule, state: State, losses: Array, roundoff: Array | None, awake: Array | None
) -> Run:
    valid, rule, state = guarded(rule, state)
    logits = state.prior_logits
    losses = gated(valid, losses)
    memory = varying_like(state.memory, (rule, state, awake, losses))

    def centred() -> Array:
        """Called inside each branch, so that XLA can fuse it with what follows."""
        return above_least(rule, losses, readable(logits[None], awake), roundoff)[0]

    memory, history = _quick_if(
        awake is None and rule._has_shortcut(memory, logits),
        lambda: rule._shortcut(memory, logits, centred()),
        lambda: _loop(rule, partial(advanced, rule), State(logits, memory), awake, centred()),
    )
    weights, log_weights = gated(valid, (history.weights, log_softmax(history.scores)))
    return Run(weights, State(logits, memory), log_weights)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _forecast(
    loss: Callable,
    linearize: bool,
    complete: bool | None,
    rule: Rule,
    state: State,
    predictions: Array,
    targets: Array,
    awake: Array | None,
) -> Forecast:
    valid, rule, state = guarded(rule, state)
    predictions, targets = gated(valid, (predictions, targets))
    logits = state.prior_logits
    memory = varying_like(state.memory, (rule, state, awake, predictions, targets))

    def in_one_go() -> tuple[Any, History, Array]:
        losses = _losses(loss, predictions, targets)
        last, history = rule._shortcut(memory, logits, losses - least(losses))
        return last, history, (history.weights * predictions).sum(1)

    def by_round() -> tuple[Any, History, Array]:
        present = ~jnp.isnan(predictions) if awake is None else awake & ~jnp.isnan(predictions)
        problem = rule, State(logits, memory), predictions, targets
        return _forecast_by_round(loss, linearize, *problem, None if complete else present)

    shortcut = not linearize and complete is not False and rule._has_shortcut(memory, logits)
    if shortcut is not False:  # It reads every cell, so all must be finite and have prior mass.
        shortcut &= jnp.isfinite(predictions.sum() + targets.sum() + logits.sum())
    memory, history, means = _quick_if(shortcut, in_one_go, by_round)
    means = jnp.where(history.weights.sum(1) == 0, jnp.nan, means)
    results = gated(valid, (means, history.weights, log_softmax(history.scores)))
    return Forecast(*results[:2], State(logits, memory), results[2])


def _forecast_by_round(
    loss: Callable,
    linearize: bool,
    rule: Rule,
    state: State,
    predictions: Array,
    targets: Array,
    awake: Array | None,
) -> tuple[Any, History, Array]:
    # Whatever does not depend on the weights is done here, for all the rounds at once.
    read = jnp.broadcast_to(readable(state.prior_logits[None], awake), predictions.shape)
    low = jnp.where(read, lax.stop_gradient(predictions), INF).min(1)
    high = jnp.where(read, lax.stop_gradient(predictions), -INF).max(1)
    low, high = (jnp.where(read.any(1), x, 0) for x in (low, high))
    predictions = jnp.where(read, predictions, low[:, None])  # A value that the loss accepts.
    known = ~jnp.isnan(targets) & read.any(1)
    # A round that teaches nothing must not send back a derivative, which could be NaN.
    taught = jnp.where(known[:, None], predictions, low[:, None])
    targets = jnp.where(known, targets, low)

    def play(state: State, weights: Array, round_: tuple, awake: Array | None) -> State:
        known, row, low, high, target, charges = round_
        mean = _mean(weights, row)
        # Kept in range, so that experts who agree have no regret at all, rather than rounding.
        fixed = lax.stop_gradient(mean)
        mean += jnp.where(abs(fixed) == INF, 0, fixed.clip(low, high) - fixed)
        mean = jnp.where(known, mean, low)
        if linearize:
            slope = jnp.where(known, jax.grad(loss)(mean, target), 0)
            read = readable(state.prior_logits, awake)
            losses, shared = above_least(rule, slope * (row - mean), read)
            aggregate = -shared
        else:
            losses, shared = charges
            aggregate = jnp.where(known, loss(mean, target), 0).astype(row.dtype) - shared
        return moved_if(known, advanced(rule, state, weights, losses, awake, aggregate), state)

    charges = None
    if not linearize:
        losses = jnp.where(known[:, None], _losses(loss, taught, targets), 0)
        charges = above_least(rule, losses, read)
    memory, history = _loop(rule, play, state, awake, (known, taught, low, high, targets, charges))
    return memory, history, _mean(history.weights, predictions)


def _losses(loss: Callable, predictions: Array, targets: Array) -> Array:
    return jax.vmap(jax.vmap(loss, (0, None)))(predictions, targets).astype(predictions.dtype)


def _mean(weights: Array, predictions: Array) -> Array:
    return (weights * jnp.where(weights == 0, finite_or_zero(predictions), predictions)).sum(-1)


def _quick_if(flag: Array | bool, quick: Callable, general: Callable) -> Any:
    """If the flag is traced, the general way keeps nothing for its gradient until it is taken."""
    if isinstance(flag, bool):
        return quick() if flag else general()
    return either(~flag, jax.checkpoint(general), quick)


def _loop(
    rule: Rule, play: Callable, state: State, awake: Array | None, rounds: Any
) -> tuple[Any, History]:
    """The last memory and all the rounds. `play(state, weights, round, awake)` plays one."""
    logits = state.prior_logits

    def step(memory: Any, rows: tuple) -> tuple[Any, History]:
        round_, awake = rows
        scores, weights = rule._scores(memory, logits, awake), rule._weights(memory, logits, awake)
        return play(State(logits, memory), weights, round_, awake).memory, History(scores, weights)

    # For a gradient, playing a round again is quicker than storing all that it works out.
    return lax.scan(jax.checkpoint(step, prevent_cse=False), state.memory, (rounds, awake))
