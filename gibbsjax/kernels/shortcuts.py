"""Cheaper ways to the tilt of `formulas.py`, each of which knows where it is accurate.

XLA fuses plain arithmetic into a reduction, but writes out a whole block for each `where`.
So these avoid masks, let corner cases turn into NaN or extreme values, and flag those rows.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.formulas import INF, Tilted, kl_series, largest, softmax_parts, total
from gibbsjax.kernels.support.rows import weighted_sum
from gibbsjax.kernels.support.transforms import any_in_batch
from gibbsjax.kernels.support.tuning import product

# Stands in for an infinite risk, so that a weight of 0 times it is 0.
HUGE = 1e30

# `risk` takes densities up to exp(12), and raises weights to a million times the least float.
MOST_LOG_DENSITY = 12
WEIGHT_FLOOR = 1e6


def tilt(
    risks: Array, beta: Array, logits: Array, axis: int, *, fine: bool
) -> tuple[Tilted, Tilted]:
    """The tilt about a centre found in one pass, and for each of its fields the rows to trust.

    `fine` spends two more passes to resolve a loss or a KL near 0.
    """
    prior, top_logit, prior_total = softmax_parts(logits, axis)
    capped = jnp.where((logits == -INF) | (risks > HUGE), HUGE, risks)
    # The cap on the handicap leaves `mean` tiny, and the row untrusted, when the data overturn
    # so much prior that subtracting the one from the other would lose digits.
    handicap = jnp.minimum(top_logit - logits, 16) / beta
    centre = (capped + handicap).min(axis, keepdims=True)

    # Each sum has its own copy of the small operands. With common ones, XLA would store the terms
    # that the sums share, which costs more than working them out again.
    copies = iter(lax.optimization_barrier([(centre, prior)] * 3))

    def prior_mean(function: Callable[[Array], Array]) -> Array:
        own_centre, own_prior = next(copies)
        return total(function(beta * (own_centre - capped)) * own_prior, axis)

    mean = prior_mean(jnp.exp)
    gain = prior_mean(jnp.expm1)
    expected_risk = prior_mean(lambda exponents: jnp.exp(exponents) * capped) / mean

    log_mean = jnp.where(mean > 0.5, jnp.log1p(gain), jnp.log(mean)) if fine else jnp.log(mean)
    t = beta * (centre - capped) - log_mean
    if fine:
        kl = total(jnp.where(abs(t) < 1, kl_series(t), jnp.exp(t) * (t - 1) + 1) * prior, axis)
        resolved = log_mean**2 <= 256 * kl  # Each t has an error in proportion to `log_mean`.
    else:
        kl = beta * (centre - expected_risk) - log_mean
        resolved = 1 + abs(log_mean) + beta * abs(centre) <= 24 * kl

    ruled_out = (logits == -INF) | (risks == INF)
    gaps = jnp.where(ruled_out, INF, risks - centre)
    log_weights = (logits - top_logit) - beta * gaps - jnp.log(mean * prior_total)
    tilted = Tilted(
        weights=jnp.exp(log_weights),
        log_weights=log_weights,
        log_loss=beta * centre - log_mean,
        expected_risk=expected_risk,
        kl=kl,
        log_ratio=-beta * gaps - log_mean,
        excess=prior * (jnp.expm1(t) if fine else jnp.exp(t) - 1),
        deviation=jnp.where(
            ruled_out, 0, gaps - total(jnp.exp(t) * (capped - centre) * prior, axis)
        ),
    )

    # When beta is large, rounding in the centre can push `mean` either way.
    sound = (mean * prior_total > 1e-5) & (mean < 1e5) & (beta > 1e-20) & (abs(centre) < HUGE / 2)
    # Past these cases the loss cancels only as risks of both signs do, which nothing cures.
    uncancelled = (log_mean <= 16 * abs(tilted.log_loss)) | (prior_total <= 16)
    if not fine:
        uncancelled &= 16 * (abs(log_mean) + abs(tilted.log_loss)) > 1
    return tilted, Tilted(
        weights=sound,
        log_weights=sound,
        log_loss=sound & uncancelled,
        expected_risk=sound & (abs(expected_risk) < INF),
        kl=sound & resolved & (kl < INF),
        log_ratio=sound & resolved,
        excess=sound & (mean * prior_total > 0.5 if fine else resolved),
        deviation=sound & resolved,
    )


def responsibilities(log_densities: Array, logits: Array, otherwise: Callable[[], Array]) -> Array:
    """A plain softmax, which XLA fuses whole, if every row's mixture is of ordinary size."""
    logits = logits - largest(logits, -1)
    log_mixture = jnp.log(total(jnp.exp(log_densities + logits), -1))
    extreme = any_in_batch(~(abs(log_mixture) < 32))
    return lax.cond(extreme, otherwise, lambda: jax.nn.softmax(log_densities + logits))


def on_each_cell(function: Callable[[Array], Array], block: Array) -> Array:
    """Held flat, so that the work fills whole vectors whatever the width of the block."""
    return lax.optimization_barrier(function(block.ravel())).reshape(block.shape)


def floored_weights(log_weights: Array) -> Array:
    """Plain weights for `risk`, of which only those with a log of -inf are 0."""
    weights = softmax_parts(log_weights, 0)[0]
    least = WEIGHT_FLOOR * jnp.finfo(weights.dtype).tiny
    return jnp.where((weights < least) & (log_weights != -INF), least, weights)


def risk(
    table: Array, shift: Array | float, weights: Array, shares: Array
) -> tuple[Array, Array, Array]:
    """A block's part of the mean log loss and of its gradient, and the rows that these cover.

    Both are products with plain densities. A density that is too large, or NaN, becomes nearly
    the largest float, so that even at the least weight it lifts its row above any real mixture.
    A row is trusted if it is below that, and too large for the floor on weights to matter.
    """
    limits = jnp.finfo(table.dtype)
    ceiling = int(math.log(limits.max))
    densities = on_each_cell(
        lambda x: jnp.exp(jnp.where(x <= MOST_LOG_DENSITY, x, ceiling)), table - shift
    )
    mixture = product("im,m->i", densities, weights)
    most_error = len(weights) * WEIGHT_FLOOR * float(limits.tiny) * math.exp(MOST_LOG_DENSITY)
    trusted = (mixture > most_error / float(limits.eps)) & (mixture < WEIGHT_FLOOR)

    loss = jnp.where(trusted, -shares * (jnp.ravel(shift) + jnp.log(mixture)), 0)
    ratios = weighted_sum(jnp.where(trusted, shares / mixture, 0), densities)
    gradient = weights * (jnp.where(trusted, shares, 0).sum() - jnp.where(weights == 0, 0, ratios))
    return loss.sum(keepdims=True), gradient, trusted | (shares == 0)
