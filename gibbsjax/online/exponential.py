"""Gibbs weights in time: Hedge, fixed share and AdaHedge."""

import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.softmax import (
    INF,
    finite_or_zero,
    gibbs_scores,
    log_of_mass,
    log_softmax,
    log_sum_exp,
    softmax,
)
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.pytrees import pytree
from gibbsjax.kernels.support.shapes import Scalar
from gibbsjax.online.rule import History, Rule, least, unless_asleep

_SHARE = checks.Requirement("be from 0 to 1", lambda x: (x >= 0) & (x <= 1))


def hedge(eta: Scalar) -> Rule:
    """Gibbs weights on the rounds so far: w_j is proportional to prior_j exp(-eta L_j).

    For losses in [0, 1], the regret against expert j after T rounds is at most
    log(1 / prior_j) / eta + eta T / 8. Under log loss at eta = 1 the forecast is Bayes's mixture,
    whose regret is at most log(1 / prior_j). An infinite loss rules an expert out for good.

    Examples:
        >>> from gibbsjax.online import run
        >>> print(run(hedge(1.0), [[0.0, 1.0], [0.0, 1.0]]).weights[:, 0])
        [0.5    0.7311]
    """
    return _Hedge(_checked("eta", eta, checks.TEMPERATURE))


def fixed_share(eta: Scalar, alpha: Scalar) -> Rule:
    """Hedge's step, then w = (1 - alpha) w + alpha prior, so that it follows a changing leader.

    For k changes in T rounds, alpha = k / T is a good choice. An expert with an infinite loss
    comes back with its share of the prior. If every loss is infinite, the prior is restored.

    Examples:
        >>> from gibbsjax.online import run
        >>> print(run(fixed_share(1.0, 0.1), [[0.0, 99.0], [0.0, 0.0]]).weights[1])
        [0.95 0.05]
    """
    return _FixedShare(_checked("eta", eta, checks.TEMPERATURE), _checked("alpha", alpha, _SHARE))


def adahedge() -> Rule:
    """Hedge with eta = log M over the summed mixability gaps, which needs no tuning.

    It is that of de Rooij, van Erven, Grünwald and Koolen (2014), and does not depend on the
    units of the loss. With a uniform prior and losses in [0, 1], its regret is at most
    sqrt(T log M) + 4/3 log M + 2. M counts the experts with prior mass, copies too. Losses must
    be finite.

    Examples:
        >>> from gibbsjax.online import run
        >>> print(run(adahedge(), [[0.0, 1000.0], [0.0, 0.0]]).weights[1])
        [0.8 0.2]
    """
    return _AdaHedge()


def _checked(name: str, value: Any, rule: checks.Requirement) -> Any:
    return checks.checked_scalar(name, value, rule, inputs.float_type(value))


class _Totals(NamedTuple):
    """Summed losses in two floats each, so that a long run loses no small step."""

    high: Array
    low: Array

    @classmethod
    def blank(cls, logits: Array) -> "_Totals":
        """An expert that the prior rules out starts with an infinite total."""
        return cls(jnp.where(logits == -INF, INF, jnp.zeros_like(logits)), jnp.zeros_like(logits))

    def plus(self, losses: Array) -> "_Totals":
        """Knuth's two-sum, which recovers exactly what the addition rounded away."""
        addend = losses + self.low
        high = self.high + addend
        part = high - self.high
        low = (self.high - (high - part)) + (addend - part)
        # Rounding errors have no derivative.
        return _Totals(high, lax.stop_gradient(jnp.where(high == INF, 0, low)))

    def gaps(self, awake: Array | None, rounded: Array) -> Array:
        """How far each total is above the least of those that are awake.

        That is so only to rounding, unless `rounded` is true and the low parts are left out.
        """
        high = self.high if awake is None else jnp.where(awake, self.high, INF)
        return high - least(high) + jnp.where(rounded, 0, self.low)


@pytree
class _Hedge(Rule):
    eta: Any
    needs_finite_losses: ClassVar[bool] = False

    def _is_valid(self) -> Array:
        return checks.TEMPERATURE.holds(self.eta)

    def _blank(self, logits: Array) -> _Totals:
        return _Totals.blank(logits)

    def _scores(self, memory: _Totals, logits: Array, awake: Array | None) -> Array:
        eta = jnp.asarray(self.eta, logits.dtype)
        return gibbs_scores(memory.gaps(awake, rounded=eta == INF), eta, logits)

    def _learn(self, memory: _Totals, logits: Array, losses: Array, aggregate: Array) -> _Totals:
        return memory.plus(losses)

    def _has_shortcut(self, memory: _Totals, logits: Array) -> bool:
        return True

    def _shortcut(self, memory: _Totals, logits: Array, losses: Array) -> tuple[_Totals, History]:
        """The loop only sums, and all the weights are found at once afterwards."""
        memory, totals = lax.scan(lambda totals, row: (totals.plus(row), totals), memory, losses)
        scores = self._scores(totals, logits[None], None)
        return memory, History(scores, softmax(scores))


@pytree
class _FixedShare(Rule):
    """It remembers its log weights."""

    eta: Any
    alpha: Any
    needs_finite_losses: ClassVar[bool] = False

    def _is_valid(self) -> Array:
        return checks.TEMPERATURE.holds(self.eta) & _SHARE.holds(self.alpha)

    def _blank(self, logits: Array) -> Array:
        return logits

    def _scores(self, memory: Array, logits: Array, awake: Array | None) -> Array:
        return unless_asleep(memory, awake)

    def _learn(self, memory: Array, logits: Array, losses: Array, aggregate: Array) -> Array:
        eta, alpha = (jnp.asarray(x, logits.dtype) for x in (self.eta, self.alpha))
        losses = jnp.where(memory == -INF, INF, losses)
        scores = gibbs_scores(losses - least(losses), eta, memory)
        scores = jnp.where((losses == INF).all(), logits, scores)
        return _log_mixture(log_softmax(scores), logits, alpha)

    def _has_shortcut(self, memory: Array, logits: Array) -> Array:
        """No weight can fall below alpha times its prior mass.

        If that floor is above the cube root of the least float, whatever underflows in a round is
        far below the floor's rounding, and the weights need no logarithms.
        """
        floors = jnp.minimum(memory, logits + jnp.log(jnp.asarray(self.alpha, logits.dtype)))
        return ((floors > math.log(jnp.finfo(logits.dtype).tiny) / 3) | (logits == -INF)).all()

    def _shortcut(self, memory: Array, logits: Array, losses: Array) -> tuple[Array, History]:
        """The exponentials are all taken before the loop."""
        eta, alpha = (jnp.asarray(x, logits.dtype) for x in (self.eta, self.alpha))
        prior = jnp.exp(logits)

        def step(weights: Array, factors: Array) -> tuple[Array, Array]:
            total = (weights * factors).sum()
            kept = (1 - alpha) / jnp.where(total == 0, 1, total)
            return kept * weights * factors + jnp.where(total == 0, 1, alpha) * prior, weights

        factors = jnp.exp(gibbs_scores(losses, eta, 0))
        last, weights = lax.scan(jax.checkpoint(step, prevent_cse=False), jnp.exp(memory), factors)
        return log_of_mass(last), History(log_of_mass(weights), weights)


def _log_mixture(own: Array, prior: Array, alpha: Array) -> Array:
    """log((1 - alpha) exp(own) + alpha exp(prior)), with a slope in alpha even at 0 and 1."""
    own_leads = own + jnp.log1p(-alpha) >= prior + jnp.log(alpha)
    lead, other = jnp.where(own_leads, own, prior), jnp.where(own_leads, prior, own)
    most = jnp.log(jnp.finfo(own.dtype).max) - 1  # At alpha = 0 or 1, 0 must not meet infinity.
    ratio = jnp.exp(jnp.where(lead == -INF, 0, other - lead).clip(max=most))
    return lead + jnp.log(
        jnp.where(own_leads, 1 - alpha + alpha * ratio, (1 - alpha) * ratio + alpha)
    )


class _Annealing(NamedTuple):
    totals: _Totals
    temperature: Array
    """1 / eta: the sum over rounds of the mean loss less the mix loss, over log M."""


@pytree
class _AdaHedge(Rule):
    def _blank(self, logits: Array) -> _Annealing:
        return _Annealing(_Totals.blank(logits), jnp.zeros_like(logits, shape=()))

    def _scores(self, memory: _Annealing, logits: Array, awake: Array | None) -> Array:
        # Dividing by the temperature, where eta could multiply, keeps the derivatives in range.
        cold = memory.temperature == 0
        gaps = memory.totals.gaps(awake, rounded=cold)
        scaled = finite_or_zero(gaps) / jnp.where(cold, 1, memory.temperature)
        return gibbs_scores(scaled, jnp.where(cold, INF, 1), unless_asleep(logits, awake))

    def _learn(
        self, memory: _Annealing, logits: Array, losses: Array, aggregate: Array
    ) -> _Annealing:
        scores, temperature = self._scores(memory, logits, None), memory.temperature
        cold = temperature == 0
        regrets = (softmax(scores) * losses).sum() - losses
        # The mix loss is a soft minimum, which at temperature 0 is the plain one.
        warm = jnp.where(cold, 1, temperature)
        after = jnp.where(cold, regrets - memory.totals.gaps(None, cold), scores + regrets / warm)
        soft = warm * (log_sum_exp(after) - log_sum_exp(scores))[0]
        gap = jnp.maximum(jnp.where(cold, after.max(), soft), 0)
        log_count = jnp.log(jnp.maximum((logits > -INF).sum(), 2).astype(gap.dtype))
        return _Annealing(memory.totals.plus(losses), temperature + gap / log_count)
