"""The Gibbs weights of fixed risks as a function of eta, for solvers that try many etas."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.softmax import INF, finite_or_zero, gibbs_scores, largest, log_softmax
from gibbsjax.kernels.support import inputs
from gibbsjax.learning.eta_search import log_eta_grid


class GibbsFamily(NamedTuple):
    """All that the weights depend on, apart from eta."""

    gaps: Array
    """n times each risk's excess over the least, of shape (..., M)."""
    logits: Array
    """The prior's, of shape (M,), with a maximum of 0."""

    @classmethod
    def of(cls, risks: Array, roundoff: Array | None, n: Array, logits: Array) -> "GibbsFamily":
        """For risks[..., M], what rounding took from them, and n[...]."""
        risks, counts, prior = inputs.same_rank(risks, n[..., None], logits)
        gaps = jnp.where(prior == -INF, INF, risks)
        if roundoff is not None:
            gaps = inputs.centred(gaps, _least(gaps), roundoff.reshape(gaps.shape))
        gaps -= _least(gaps)
        gaps = jnp.where(gaps == INF, INF, finite_or_zero(gaps) * counts)
        return cls(gaps, logits - largest(logits))

    def log_weights(self, eta: Array) -> Array:
        """Normalised."""
        gaps, logits = inputs.same_rank(self.gaps, self.logits)
        # Without the barrier, XLA compiles the scores again into everything that uses them.
        return log_softmax(lax.optimization_barrier(gibbs_scores(gaps, eta, logits)))

    def at_log_eta(self, log_eta: Array) -> Array:
        """The same, as the searches ask for them."""
        return self.log_weights(jnp.exp(log_eta))

    def log_eta_grid(self) -> Array:
        """The log etas to try first."""
        return lax.optimization_barrier(log_eta_grid(*lax.stop_gradient(self)))


def _least(risks: Array) -> Array:
    return finite_or_zero(lax.stop_gradient(risks).min(-1, keepdims=True))
