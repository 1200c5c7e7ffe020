"""Gibbs weights in time: Hedge, fixed share and AdaHedge."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.nn import logsumexp

from gibbsjax.kernels.formulas import INF, finite_or_zero
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.pytrees import pytree
from gibbsjax.kernels.support.shapes import Scalar
from gibbsjax.learning.gaps import gibbs_scores
from gibbsjax.online.rule import Rule, least, softmax

_SHARE = checks.Rule("be from 0 to 1", lambda x: (x >= 0) & (x <= 1))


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


def _checked(name: str, value: Scalar, rule: checks.Rule) -> Array:
    return checks.checked_scalar(name, value, rule, inputs.float_type(value))


def _valid_eta(eta: Array, like: Array) -> Array:
    return checks.spoil(jnp.asarray(eta, like.dtype), checks.TEMPERATURE.holds(eta))


class _Totals(NamedTuple):
    """Summed losses in two floats each, so that a long run loses no small step."""

    high: Array
    low: Array

    def plus(self, losses: Array) -> "_Totals":
        """Knuth's two-sum, which recovers exactly what the addition rounded away."""
        addend = losses + self.low
        high = self.high + addend
        part = high - self.high
        low = (self.high - (high - part)) + (addend - part)
        # Rounding errors have no derivative.
        return _Totals(high, lax.stop_gradient(jnp.where(high == INF, 0, low)))

    def gaps(self, logits: Array) -> Array:
        """How far each is above the least, among the experts whose logit is finite."""
        high = jnp.where(logits == -INF, INF, self.high)
        gaps = high - least(high) + self.low
        return gaps - least(gaps)


@pytree
class _Hedge(Rule):
    eta: Array
    needs_finite_losses: ClassVar[bool] = False

    def _blank(self, logits: Array) -> _Totals:
        return _Totals(jnp.zeros_like(logits), jnp.zeros_like(logits))

    def _scores(self, memory: _Totals, logits: Array) -> Array:
        return gibbs_scores(memory.gaps(logits), _valid_eta(self.eta, logits), logits)

    def _learn(self, memory: _Totals, logits: Array, losses: Array, aggregate: Array) -> _Totals:
        return memory.plus(losses)


@pytree
class _FixedShare(Rule):
    """It remembers its log weights."""

    eta: Array
    alpha: Array
    needs_finite_losses: ClassVar[bool] = False

    def _blank(self, logits: Array) -> Array:
        return logits

    def _scores(self, memory: Array, logits: Array) -> Array:
        valid = checks.TEMPERATURE.holds(self.eta) & _SHARE.holds(self.alpha)
        return jnp.where(logits == -INF, -INF, checks.spoil(memory, valid))

    def _learn(self, memory: Array, logits: Array, losses: Array, aggregate: Array) -> Array:
        losses = jnp.where(memory == -INF, INF, losses)
        scores = gibbs_scores(losses - least(losses), _valid_eta(self.eta, logits), memory)
        scores = jnp.where((losses == INF).all(), logits, scores)
        scores += least(-scores)
        masses = lax.optimization_barrier(jnp.exp(scores))  # Fused into the sum, it is scalar.
        own = scores - jnp.log(masses.sum())
        return _log_mixture(own, logits, jnp.asarray(self.alpha, logits.dtype))


def _log_mixture(own: Array, prior: Array, alpha: Array) -> Array:
    """log((1 - alpha) exp(own) + alpha exp(prior)), with a slope in alpha even at 0 and 1."""
    own_leads = own + jnp.log1p(-alpha) >= prior + jnp.log(alpha)
    lead, other = jnp.where(own_leads, own, prior), jnp.where(own_leads, prior, own)
    most = jnp.log(jnp.finfo(own.dtype).max) - 1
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
        zeros = jnp.zeros_like(logits)
        return _Annealing(_Totals(zeros, zeros), jnp.zeros_like(logits, shape=()))

    def _scores(self, memory: _Annealing, logits: Array) -> Array:
        cold, gaps = memory.temperature == 0, memory.totals.gaps(logits)
        scaled = finite_or_zero(gaps) / jnp.where(cold, 1, memory.temperature)
        return gibbs_scores(scaled, jnp.where(cold, INF, 1).astype(logits.dtype), logits)

    def _learn(
        self, memory: _Annealing, logits: Array, losses: Array, aggregate: Array
    ) -> _Annealing:
        scores, cold = self._scores(memory, logits), memory.temperature == 0
        regrets = (softmax(scores) * losses).sum() - losses
        gaps = memory.totals.gaps(logits)
        warm = jnp.where(cold, 1, memory.temperature)
        soft = warm * (logsumexp(scores + regrets / warm) - logsumexp(scores))
        gap = jnp.maximum(jnp.where(cold, (regrets - gaps).max(), soft), 0)
        log_count = jnp.log(jnp.maximum((logits > -INF).sum(), 2).astype(gap.dtype))
        return _Annealing(memory.totals.plus(losses), memory.temperature + gap / log_count)
