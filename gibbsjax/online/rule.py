"""What all sequential rules share: their interface, and the treatment of sleeping experts."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.softmax import INF, finite_or_zero, log_softmax, softmax
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.shapes import PerCandidate, Scalar
from gibbsjax.learning.invalid import gated, nan_unless

_FINITE = checks.Requirement(
    "be finite for this rule, except where the expert is asleep",
    lambda losses, awake: (abs(losses) != INF) | ~awake,
)


class State(NamedTuple):
    """All that a rule remembers. Its size does not grow with time.

    It is a pytree of arrays, to be saved and passed back to the same kind of rule.

    Examples:
        >>> from gibbsjax import online
        >>> state = online.run(online.hedge(1.0), [[0.0, 1.0]]).state
        >>> print(isinstance(state, online.State), jnp.exp(state.prior_logits))
        True [0.5 0.5]
    """

    prior_logits: Array
    """Normalised."""
    memory: Any
    """What the rule has learned, in a form of its own."""


class History(NamedTuple):
    """The rounds of a run, with a row for each."""

    scores: Array
    """Log weights, not normalised."""
    weights: Array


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
        return _weights(self, state, checked_awake(awake, state.prior_logits.shape))

    def log_weights(self, state: State, awake: PerCandidate | None = None) -> Array:
        """Their logarithms, which stay exact where the weights underflow. Use them for log loss."""
        return _log_weights(self, state, checked_awake(awake, state.prior_logits.shape))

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
                self, state, rounded, flags, None, inputs.rounding_error(losses, rounded)
            )
        aggregate = inputs.as_floats("aggregate_loss", aggregate_loss, logits.dtype)
        inputs.check_shape("aggregate_loss", aggregate, (), meaning="a scalar")
        return _update(self, state, rounded, flags, aggregate)

    def _is_valid(self) -> Array | bool:
        """Whether the rule's parameters are, which cannot be checked earlier if they are traced."""
        return True

    @abstractmethod
    def _blank(self, logits: Array) -> Any:
        """The memory before any round."""

    @abstractmethod
    def _scores(self, memory: Any, logits: Array, awake: Array | None) -> Array:
        """Log weights, not normalised. They are -inf for experts that are asleep or ruled out."""

    def _weights(self, memory: Any, logits: Array, awake: Array | None) -> Array:
        """The weights for those scores."""
        return softmax(self._scores(memory, logits, awake))

    @abstractmethod
    def _learn(self, memory: Any, logits: Array, losses: Array, aggregate: Array) -> Any:
        """The memory after a round, in which the least of the losses that were read is 0."""

    def _has_shortcut(self, memory: Any, logits: Array) -> Array | bool:
        """Whether `_shortcut` applies."""
        return False

    def _shortcut(self, memory: Any, logits: Array, losses: Array) -> tuple[Any, History]:
        """The last memory and all the rounds, by a quicker way that needs everyone awake.

        The losses, of shape (T, M), are `above_least`.
        """
        raise NotImplementedError


def checked_awake(awake: Any, shape: tuple[int, ...]) -> Any:
    """Booleans of this shape, or None if none were given."""
    if awake is None:
        return None
    flags = inputs.as_mask("awake", awake)
    inputs.check_shape("awake", flags, shape, meaning="one for each loss")
    return flags


def check_losses(rule: Rule, losses: Any, awake: Any, logits: Any) -> None:
    """Refuse infinite losses, if the rule cannot take them and they are not traced."""
    if rule.needs_finite_losses:
        _FINITE.check(
            "losses", losses, readable(logits.reshape(*[1] * (losses.ndim - 1), -1), awake)
        )


def guarded(rule: Rule, state: State) -> tuple[Array, Rule, State]:
    """Whether the rule and the prior are valid. If not, the state is NaN and has no derivative."""
    valid = rule._is_valid() & ~jnp.isnan(state.prior_logits).any()
    # Without the barrier, XLA works out the prior's logits again for every cell of a table.
    return valid, gated(valid, rule), lax.optimization_barrier(nan_unless(valid, state))


def readable(logits: Array, awake: Any) -> Array:
    """Which experts are awake and have prior mass."""
    return logits != -INF if awake is None else awake & (logits != -INF)


def unless_asleep(scores: Array, awake: Array | None) -> Array:
    """The scores, with -inf for the experts that sleep."""
    return scores if awake is None else jnp.where(awake, scores, -INF)


def least(x: Array) -> Array:
    """The minimum over the last axis, kept, as a constant. It is 0 in place of an infinity."""
    return finite_or_zero(lax.stop_gradient(x).min(-1, keepdims=True))


def above_least(
    rule: Rule, losses: Array, read: Array, roundoff: Array | None = None
) -> tuple[Array, Array]:
    """Each round's losses less their least, with 0 for those that are not read, and that least.

    No rule depends on a loss that all share, and a large one would round the rest away.
    """
    read = jnp.broadcast_to(read, losses.shape)
    shared = least(jnp.where(read, losses, INF))
    losses = inputs.centred(losses, shared, roundoff)
    if rule.needs_finite_losses:
        losses = jnp.where(losses == INF, jnp.nan, losses)
    return jnp.where(read, losses, 0), shared[..., 0]


def advanced(
    rule: Rule,
    state: State,
    weights: Array,
    losses: Array,
    awake: Array | None,
    aggregate: Array | None = None,
) -> State:
    """The state after a round that was played with `weights`, whose losses are `above_least`."""
    logits, read = state.prior_logits, readable(state.prior_logits, awake)
    if rule.needs_finite_losses:
        mean = (weights * losses).sum()
    else:
        finite = rule._weights(state.memory, logits, read & (losses != INF))
        mean = (finite * finite_or_zero(losses)).sum()
    charge: Any = mean if aggregate is None else jnp.where(aggregate == INF, mean, aggregate)
    if awake is None:
        return State(logits, rule._learn(state.memory, logits, losses, charge))
    memory = rule._learn(state.memory, logits, jnp.where(read, losses, charge), charge)
    return moved_if(read.any(), State(logits, memory), state)


def moved_if(flag: Array, new: State, old: State) -> State:
    """The new state if `flag` is true, and otherwise the old."""
    return new._replace(memory=jax.tree.map(partial(jnp.where, flag), new.memory, old.memory))


@jax.jit
def _initial(rule: Rule, logits: Array) -> State:
    valid = checks.valid_logits(logits)
    logits = nan_unless(valid, log_softmax(gated(valid, logits)))
    return State(logits, rule._blank(logits))


@jax.jit
def _weights(rule: Rule, state: State, awake: Array | None) -> Array:
    valid, rule, state = guarded(rule, state)
    return gated(valid, rule._weights(state.memory, state.prior_logits, awake))


@jax.jit
def _log_weights(rule: Rule, state: State, awake: Array | None) -> Array:
    valid, rule, state = guarded(rule, state)
    return gated(valid, log_softmax(rule._scores(state.memory, state.prior_logits, awake)))


@jax.jit
def _update(
    rule: Rule,
    state: State,
    losses: Array,
    awake: Array | None,
    aggregate: Array | None,
    roundoff: Array | None = None,
) -> State:
    valid, rule, state = guarded(rule, state)
    losses, aggregate = gated(valid, (losses, aggregate))
    losses, shared = above_least(rule, losses, readable(state.prior_logits, awake), roundoff)
    weights = rule._weights(state.memory, state.prior_logits, awake)
    aggregate = None if aggregate is None else aggregate - shared
    return advanced(rule, state, weights, losses, awake, aggregate)
