"""Rules that give each expert a rate of its own, from the size of its regrets."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.softmax import (
    INF,
    finite_or_zero,
    log_of_mass,
    log_softmax,
    log_sum_exp,
    softmax,
)
from gibbsjax.kernels.support.arrays import namespace
from gibbsjax.kernels.support.pytrees import pytree
from gibbsjax.online.rule import Rule, unless_asleep

# BOA's rate is 1 over the root of this many times the summed squared regrets.
BOA_VARIANCE_FACTOR = 2.2


def boa() -> Rule:
    """Bernstein online aggregation: w_j is proportional to prior_j eta_j exp(eta_j R_j).

    With r the aggregate's loss less the expert's, R_j sums r - eta_j r^2, and
    eta_j = 1 / sqrt(2.2 sum r^2). That is the variant of R's opera 1.2.2: the rate of
    Wintenberger (2017) also has log(1 / prior_j), and a cap from the range of the losses. An
    expert whose every regret has been 0 keeps its prior mass. Losses must be finite.

    Examples:
        >>> from gibbsjax.online import run
        >>> print(run(boa(), [[0.0, 1.0], [0.0, 0.0]]).weights[1])
        [0.7939 0.2061]
    """
    return _Boa()


def ml_poly() -> Rule:
    """Polynomial weights: w_j is proportional to prior_j max(R_j, 0) / (B^2 + sum r^2).

    With r the aggregate's loss less the expert's, R_j sums r. Gaillard, Stoltz and van Erven
    (2014) have B = 1, for losses in [0, 1]. Here, as in R's opera 1.2.2, B is the largest |r| so
    far, so units do not matter. If no expert that is awake has positive regret, the weights are
    the prior's. Losses must be finite.

    Examples:
        >>> from gibbsjax.online import run
        >>> print(run(ml_poly(), [[0.0, 1.0], [0.0, 0.0]]).weights[1])
        [1. 0.]
    """
    return _MlPoly()


def _regrets(losses: Array, aggregate: Array, logits: Array) -> Array:
    """Those that are only rounding are 0, since a tiny regret would earn a huge rate."""
    regrets = aggregate - losses
    rounding = abs(regrets) <= 4 * jnp.finfo(losses.dtype).eps * abs(aggregate)
    return jnp.where(rounding | (logits == -INF), 0, regrets)


def _or_one(x: Any) -> Any:
    return namespace(x).where(x == 0, 1, x)


class _Bernstein(NamedTuple):
    regrets: Array
    size: Array
    """1 / eta, kept as a root since the sum of squares could overflow."""

    def scores(self, logits: Array) -> Array:
        """Those of the experts that have a rate, and -inf for the others."""
        rate = 1 / _or_one(self.size)
        return jnp.where(self.size == 0, -INF, logits + jnp.log(rate) + self.regrets * rate)


@pytree
class _Boa(Rule):
    """The experts that have a rate share out the prior mass that they hold together."""

    def _blank(self, logits: Array) -> _Bernstein:
        return _Bernstein(jnp.zeros_like(logits), jnp.zeros_like(logits))

    def _scores(self, memory: _Bernstein, logits: Array, awake: Array | None) -> Array:
        rated = memory.size != 0
        held = log_sum_exp(jnp.where(rated, logits, -INF))
        scores = jnp.where(rated, held + log_softmax(memory.scores(logits)), logits)
        return unless_asleep(scores, awake)

    def _weights(self, memory: _Bernstein, logits: Array, awake: Array | None) -> Array:
        if awake is not None:
            return super()._weights(memory, logits, awake)
        rated, prior = memory.size != 0, jnp.exp(logits)
        held = jnp.where(rated, prior, 0).sum()
        return jnp.where(rated, held * softmax(memory.scores(logits)), prior)

    def _learn(
        self, memory: _Bernstein, logits: Array, losses: Array, aggregate: Array
    ) -> _Bernstein:
        new = _regrets(losses, aggregate, logits)
        size = jnp.hypot(memory.size, math.sqrt(BOA_VARIANCE_FACTOR) * new)
        return _Bernstein(memory.regrets + new * (1 - new / _or_one(size)), size)


class Polynomial(NamedTuple):
    """What ML-Poly remembers. Its arrays may be NumPy's or JAX's."""

    regrets: Any
    """Summed over the rounds."""
    squares: Any
    """Their summed squares, in units of the largest so that none overflows."""
    largest: Any

    @classmethod
    def blank(cls, logits: Any) -> "Polynomial":
        """The memory before any round."""
        xp = namespace(logits)
        return cls(xp.zeros_like(logits), xp.zeros_like(logits), xp.zeros_like(logits, shape=()))

    def plus(self, regrets: Any) -> "Polynomial":
        """The memory after a round in which the aggregate lost this much more than each expert."""
        largest = namespace(regrets, self.largest).maximum(self.largest, abs(regrets).max())
        unit = 1 / _or_one(largest)
        squares = self.squares * (self.largest * unit) ** 2 + (regrets * unit) ** 2
        return Polynomial(self.regrets + regrets, squares, largest)

    def claims(self, logits: Any) -> Any:
        """What multiplies each prior mass."""
        xp = namespace(self.regrets, logits)
        positive = xp.where((self.regrets <= 0) | (logits == -INF), 0, self.regrets)
        return positive / (_or_one(self.largest) * (1 + self.squares))

    def scores(self, logits: Any) -> Any:
        """Log weights, not normalised. They are the logits if no expert has positive regret."""
        claims = self.claims(logits)
        return logits + log_of_mass(namespace(claims).where((claims == 0).all(), 1, claims))


@pytree
class _MlPoly(Rule):
    def _blank(self, logits: Array) -> Polynomial:
        return Polynomial.blank(logits)

    def _scores(self, memory: Polynomial, logits: Array, awake: Array | None) -> Array:
        return memory.scores(unless_asleep(logits, awake))

    def _weights(self, memory: Polynomial, logits: Array, awake: Array | None) -> Array:
        """Without the logarithm of the claims, which would cost as much as the rest of a round."""
        logits = unless_asleep(logits, awake)
        claims = memory.claims(logits)
        claimed = jnp.where(claims == 0, -INF, logits)
        top = lax.stop_gradient(claimed).max()
        prior = jnp.exp(logits) if awake is None else softmax(logits)
        masses = jnp.where(top == -INF, prior, claims * jnp.exp(claimed - finite_or_zero(top)))
        return masses / _or_one(masses.sum())

    def _learn(
        self, memory: Polynomial, logits: Array, losses: Array, aggregate: Array
    ) -> Polynomial:
        return memory.plus(_regrets(losses, aggregate, logits))
