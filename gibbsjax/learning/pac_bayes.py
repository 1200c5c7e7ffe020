"""The Gibbs weights with the tightest PAC-Bayes bound."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from gibbsjax.kernels.formulas import INF, finite_or_zero
from gibbsjax.kernels.pac_bayes import bound, checked_bound, inverted_kl, valid_bound
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.shapes import PerCandidate, Scalar
from gibbsjax.kernels.tilt import normalise
from gibbsjax.learning.eta_search import log_eta_grid
from gibbsjax.learning.gaps import gibbs_log_weights, summed_gaps
from gibbsjax.learning.temperature import best_eta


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
    gaps = checks.spoil(summed_gaps(risks, None, n, logits), valid_bound(risks, n, delta, logits))
    least = lax.stop_gradient(jnp.where(logits == -INF, INF, risks).min())
    problem = finite_or_zero(gaps), normalise(logits), least, n, delta
    grid = log_eta_grid(*lax.stop_gradient((gaps, logits)))
    eta, *_ = best_eta(_gibbs_bound, problem, grid, 0.0)
    log_weights = gibbs_log_weights(gaps, eta, logits)
    return PacBayesFit(eta, log_weights, bound(risks, n, delta, logits, log_weights))


def _gibbs_bound(problem: tuple, eta: Array) -> Array:
    """The bound of Gibbs weights, whose KL is -eta * mean gap - log Z."""
    gaps, log_prior, least, n, delta = problem
    scores = log_prior - eta * gaps
    top = lax.stop_gradient(scores.max())
    masses = jnp.exp(scores - top)
    gap = (masses * gaps).sum() / masses.sum()
    return inverted_kl(least + gap / n, -eta * gap - top - jnp.log(masses.sum()), n, delta)
