"""What all sequential rules share: their interface, and the treatment of sleeping experts."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.formulas import INF, finite_or_zero
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.shapes import PerCandidate, Scalar
from gibbsjax.kernels.tilt import normalise

_FINITE = checks.Rule(
    "be finite for this rule, except where the expert is asleep",
    lambda losses, awake: (abs(losses) != INF) | ~awake,
)


class State(NamedTuple):
    """All that a rule remembers. Its size does not grow with time."""

    prior_logits: Array
    """Normalised."""
    memory: Any


class Rule(ABC):
    """A way to weigh experts from their losses so far.

    Examples:
        >>> from gibbsjax import online
        >>> rule = online.hedge(1.0)
        >>> state = rule.update(rule.init([0.0, 0.0, 0.0]), [0.0, 1.0, 0.0])
        >>> print(rule.weights(state, awake=[True, True, False]))
        [0.7311 0.2689 0.    ]
    """

    needs_finite_losses: ClassVar[bool] = True

    def init(self, prior_logits: PerCandidate) -> State:
        """The state before any round, from a log prior of shape (M,) that sets its precision."""
        logits = inputs.as_floats("prior_logits", prior_logits, inputs.float_type(prior_logits))
        count = inputs.candidates("prior_logits", logits)
        return _initial(self, checks.checked_single_prior(logits, count, logits.dtype))

    def weights(self, state: State, awake: PerCandidate | None = None) -> Array:
        """Weights that sum to 1 over the experts that are awake, or 0 if none can have any."""
        return weights_of(self, state, checked_awake(awake, state.prior_logits.shape))

    def update(
        self,
        state: State,
        losses: PerCandidate,
        awake: PerCandidate | None = None,
        aggregate_loss: Scalar | None = None,
    ) -> State:
        """The state after a round.

        Args:
            state: The state before it.
            losses: Each expert's loss, of shape (M,). A sleeping expert's is never read.
            awake: Booleans of shape (M,). If nobody is awake, the state does not change.
            aggregate_loss: What the combination lost, which sleeping experts are charged. By
                default it is the weighted mean loss. If it is infinite, the weighted mean of the
                finite losses takes its place.
        """
        logits = state.prior_logits
        rounded = inputs.as_floats("losses", losses, logits.dtype)
        inputs.check_shape("losses", rounded, logits.shape, meaning="one for each expert")
        flags = checked_awake(awake, logits.shape)
        check_losses(self, rounded, flags, logits)
        if aggregate_loss is None:
            return _update(
                self, state, rounded, flags, None, inputs.rounding_residue(losses, rounded)
            )
        aggregate = inputs.as_floats("aggregate_loss", aggregate_loss, logits.dtype)
        inputs.check_shape("aggregate_loss", aggregate, (), meaning="a scalar")
        return _update(self, state, rounded, flags, aggregate)

    @abstractmethod
    def _blank(self, logits: Array) -> Any:
        """The memory before any round."""

    @abstractmethod
    def _scores(self, memory: Any, logits: Array) -> Array:
        """Log weights, not normalised, and -inf where the logit is, as a sleeping expert's is."""

    def _weights(self, memory: Any, logits: Array) -> Array:
        """The weights for those scores."""
        return softmax(self._scores(memory, logits))

    @abstractmethod
    def _learn(self, memory: Any, logits: Array, losses: Array, aggregate: Array) -> Any:
        """The memory after a round, in which the least of the losses that were read is 0."""


def checked_awake(awake: Any, shape: tuple[int, ...]) -> Any:
    """Booleans of this shape, or None if none were given."""
    if awake is None:
        return None
    flags = inputs.as_array("awake", awake)
    inputs.check_shape("awake", flags, shape, meaning="one for each loss")
    if flags.dtype != bool:
        raise TypeError(f"awake must hold booleans, but has type {flags.dtype}")
    return flags


def check_losses(rule: Rule, losses: Any, awake: Any, logits: Any) -> None:
    """Refuse infinite losses, if the rule cannot take them and they are not traced."""
    if rule.needs_finite_losses:
        _FINITE.check("losses", losses, readable(logits, awake))


@jax.jit
def _initial(rule: Rule, logits: Array) -> State:
    logits = checks.spoil(normalise(logits), checks.valid_logits(logits))
    return State(logits, rule._blank(logits))


def least(x: Array) -> Array:
    """The minimum as a constant, or 0 if it is infinite. It may pass over a NaN.

    Inside a loop, XLA vectorises the minimum of integers but not that of floats.
    """
    kind = jnp.dtype(f"int{8 * x.dtype.itemsize}")

    def ordered(bits: Array) -> Array:
        return jnp.where(bits < 0, bits ^ jnp.iinfo(kind).max, bits)

    bits = ordered(lax.bitcast_convert_type(lax.stop_gradient(x), kind)).min()
    return finite_or_zero(lax.bitcast_convert_type(ordered(bits), x.dtype))


def softmax(scores: Array) -> Array:
    """With weights of 0 if every score is -inf."""
    masses = jnp.exp(scores + least(-scores))
    total = masses.sum()
    return masses / jnp.where(total == 0, 1, total)


def readable(logits: Array, awake: Array | None) -> Array:
    """Which experts are awake and have prior mass."""
    return logits != -INF if awake is None else awake & (logits != -INF)


def _awake_logits(state: State, awake: Array | None) -> Array:
    return state.prior_logits if awake is None else jnp.where(awake, state.prior_logits, -INF)


@jax.jit
def weights_of(rule: Rule, state: State, awake: Array | None) -> Array:
    """`Rule.weights`, on arguments that have been checked."""
    return rule._weights(state.memory, _awake_logits(state, awake))


def scores_of(rule: Rule, state: State, awake: Array | None) -> Array:
    """Log weights, not normalised."""
    return rule._scores(state.memory, _awake_logits(state, awake))


@jax.jit
def _update(
    rule: Rule,
    state: State,
    losses: Array,
    awake: Array | None,
    aggregate: Array | None,
    residue: Array | None = None,
) -> State:
    losses, shared = above_least(losses, readable(state.prior_logits, awake), residue)
    return advanced(rule, state, losses, awake, None if aggregate is None else aggregate - shared)


def above_least(losses: Array, read: Array, residue: Array | None = None) -> tuple[Array, Array]:
    """A round's losses less the least, with 0 for those that are not read, and that least.

    No rule depends on a loss that all share, and a large one would round the rest away.
    """
    shared = least(jnp.where(read, losses, INF))
    return jnp.where(read, inputs.centred(losses, shared, residue), 0), shared


def advanced(
    rule: Rule, state: State, losses: Array, awake: Array | None, aggregate: Array | None
) -> State:
    """The state after a round whose losses are `above_least`."""
    logits, read = state.prior_logits, readable(state.prior_logits, awake)
    if rule.needs_finite_losses:
        losses = jnp.where(losses == INF, jnp.nan, losses)

    counted = awake if rule.needs_finite_losses else read & (losses != INF)
    mean = (weights_of(rule, state, counted) * finite_or_zero(losses)).sum()
    aggregate = mean if aggregate is None else jnp.where(aggregate == INF, mean, aggregate)
    if awake is None:
        return State(logits, rule._learn(state.memory, logits, losses, aggregate))
    memory = rule._learn(state.memory, logits, jnp.where(read, losses, aggregate), aggregate)
    return chosen(read.any(), State(logits, memory), state)


def chosen(moved: Array, new: State, old: State) -> State:
    """The new state if `moved`, and otherwise the old."""
    return new._replace(memory=jax.tree.map(partial(jnp.where, moved), new.memory, old.memory))
