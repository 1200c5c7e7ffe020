"""The Gibbs weights with the tightest PAC-Bayes bound."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from gibbsjax.kernels.pac_bayes import bound, checked_bound, inverted_kl, valid_bound
from gibbsjax.kernels.softmax import (
    INF,
    finite_or_zero,
    gibbs_scores,
    log_softmax,
    log_sum_exp,
    softmax,
)
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.shapes import PerCandidate, Scalar
from gibbsjax.learning.eta_search import search
from gibbsjax.learning.gibbs_family import GibbsFamily
from gibbsjax.learning.implicit import differentiable_eta
from gibbsjax.learning.invalid import gated, nan_unless


class PacBayesFit(NamedTuple):
    """Gibbs weights, and a bound on their risk on new data.

    Examples:
        >>> eta, log_weights, upper = fit_pac_bayes([0.10, 0.11, 0.3], n=100)
        >>> print(f"{eta:.2f} {upper:.3f}")
        1.04 0.244
    """

    eta: Float[Array, ""]
    log_weights: Float[Array, " M"]
    bound: Float[Array, ""]


def fit_pac_bayes(
    risks: PerCandidate,
    *,
    n: Scalar,
    delta: Scalar = 0.05,
    prior_logits: PerCandidate | None = None,
) -> PacBayesFit:
    """The eta whose Gibbs weights have the least `pac_bayes_bound`.

    No weights at all have a lower bound, and it needs no held-out rows, since it holds for all
    weights at once. The arguments and assumptions are those of `pac_bayes_bound`, and the search
    and its derivatives those of `fit_eta`.

    Examples:
        >>> fit = fit_pac_bayes([0.10, 0.11, 0.3], n=1000)
        >>> print(jnp.exp(fit.log_weights).round(2), f"{fit.bound:.4f}")
        [0.98 0.02 0.  ] 0.1428
    """
    dtype = inputs.float_type(risks, prior_logits)
    return _fit(*checked_bound(risks, n, delta, prior_logits, dtype))


@jax.jit
def _fit(risks: Array, n: Array, delta: Array, logits: Array) -> PacBayesFit:
    valid = valid_bound(risks, n, delta, logits) & checks.valid_logits(logits)
    risks, n, delta, logits = gated(valid, (risks, n, delta, logits))
    family = GibbsFamily.of(risks, None, n, logits)
    least = lax.stop_gradient(jnp.where(logits == -INF, INF, risks).min())
    problem = family, least, n, delta

    fixed, grid = partial(_gibbs_bound, lax.stop_gradient(problem)), family.log_eta_grid()
    found = search(jax.value_and_grad(fixed), grid, jax.vmap(fixed)(grid))
    eta = differentiable_eta(partial(_gibbs_bound, problem), found)
    log_weights = family.log_weights(eta)
    return nan_unless(
        valid, PacBayesFit(eta, log_weights, bound(risks, n, delta, logits, log_weights))
    )


def _gibbs_bound(problem: tuple, log_eta: Array) -> Array:
    """The bound of Gibbs weights, whose KL is -eta * mean gap - log Z."""
    (gaps, logits), least, n, delta = problem
    eta = jnp.exp(log_eta)
    scores = gibbs_scores(gaps, eta, log_softmax(logits))
    gap = (softmax(scores) * finite_or_zero(gaps)).sum()
    return inverted_kl(least + gap / n, -eta * gap - log_sum_exp(scores)[0], n, delta)
