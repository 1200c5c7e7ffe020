"""Rules that give each expert a rate of its own, from the size of its regrets."""

import math
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.nn import logsumexp

from gibbsjax.kernels.formulas import INF, log_of_mass
from gibbsjax.kernels.support.pytrees import pytree
from gibbsjax.kernels.support.transforms import any_in_batch
from gibbsjax.online.rule import Rule

# BOA's rate is 1 over the root of this many times the summed squared regrets.
BOA_VARIANCE_FACTOR = 2.2

# Masses with a larger sum can be divided as they are, without the cost of logarithms.
ORDINARY_MASS = 1e-12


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


def _or_one(x: Array) -> Array:
    return jnp.where(x == 0, 1, x)


class _Bernstein(NamedTuple):
    regrets: Array
    size: Array
    """1 / eta, kept as a root since the sum of squares could overflow."""
    log_weights: Array


@pytree
class _Boa(Rule):
    def _blank(self, logits: Array) -> _Bernstein:
        return _Bernstein(jnp.zeros_like(logits), jnp.zeros_like(logits), logits)

    def _scores(self, memory: _Bernstein, logits: Array) -> Array:
        return jnp.where(logits == -INF, -INF, memory.log_weights)

    def _learn(
        self, memory: _Bernstein, logits: Array, losses: Array, aggregate: Array
    ) -> _Bernstein:
        new = _regrets(losses, aggregate, logits)
        size = jnp.hypot(memory.size, math.sqrt(BOA_VARIANCE_FACTOR) * new)
        regrets = memory.regrets + new * (1 - new / _or_one(size))

        # The experts that have a rate share out the prior mass that they hold together.
        rated = size != 0
        scores = logits - jnp.log(_or_one(size)) + regrets / _or_one(size)
        pooled = rated | ~rated.any()
        held, total = (logsumexp(jnp.where(pooled, x, -INF)) for x in (logits, scores))
        return _Bernstein(regrets, size, jnp.where(rated, scores - total + held, logits))


class _Polynomial(NamedTuple):
    regrets: Array
    squares: Array
    """Their summed squares, in units of the largest so that none overflows."""
    largest: Array

    def claims(self, logits: Array) -> Array:
        """What multiplies each prior mass."""
        positive = jnp.where((self.regrets <= 0) | (logits == -INF), 0, self.regrets)
        return positive / (_or_one(self.largest) * (1 + self.squares))


@pytree
class _MlPoly(Rule):
    def _blank(self, logits: Array) -> _Polynomial:
        zeros = jnp.zeros_like(logits)
        return _Polynomial(zeros, zeros, jnp.zeros_like(logits, shape=()))

    def _scores(self, memory: _Polynomial, logits: Array) -> Array:
        claims = memory.claims(logits)
        return logits + log_of_mass(jnp.where((claims == 0).all(), 1, claims))

    def _weights(self, memory: _Polynomial, logits: Array) -> Array:
        masses = jnp.exp(logits) * memory.claims(logits)
        total, in_logs = masses.sum(), partial(super()._weights, memory, logits)
        return lax.cond(any_in_batch(~(total > ORDINARY_MASS)), in_logs, lambda: masses / total)

    def _learn(
        self, memory: _Polynomial, logits: Array, losses: Array, aggregate: Array
    ) -> _Polynomial:
        new = _regrets(losses, aggregate, logits)
        largest = jnp.maximum(memory.largest, abs(new).max())
        unit = 1 / _or_one(largest)
        squares = memory.squares * (memory.largest * unit) ** 2 + (new * unit) ** 2
        return _Polynomial(memory.regrets + new, squares, largest)
