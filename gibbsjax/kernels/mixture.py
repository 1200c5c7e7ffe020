"""The log loss of a mixture on each row, and its exact decomposition."""

from typing import Any, NamedTuple

import jax
from jax import Array

from gibbsjax.kernels.support import inputs
from gibbsjax.kernels.support.shapes import BatchOfCandidates, CandidateResult, ProblemResult
from gibbsjax.kernels.tilt import tilt_densities


class Decomposition(NamedTuple):
    """The log-loss identity, `log_loss = expected_loss + kl`.

    Examples:
        >>> log_loss, expected_loss, kl = decompose([0.0, -jnp.inf], log_weights=[0, 0])
        >>> print(f"{log_loss:.4f} {expected_loss:.4f} {kl:.4f}")
        0.6931 0.0000 0.6931
    """

    log_loss: ProblemResult
    """-log f_w, the loss of the mixture."""
    expected_loss: ProblemResult
    """The components' losses, weighted by their responsibilities r."""
    kl: ProblemResult
    """KL(r || w): how far the outcome moved the weights."""


def mixture_log_loss(
    log_densities: BatchOfCandidates, *, log_weights: BatchOfCandidates
) -> ProblemResult:
    """The loss of the mixture on each row: -log sum_j w_j f_j.

    A row that no component with weight can produce has loss +inf and gradient 0.

    Args:
        log_densities: log f, of shape (..., M).
        log_weights: log w, of shape (..., M), not necessarily normalised. They may differ by
            row. Where one is -inf, the density is never read.

    Examples:
        >>> print(f"{mixture_log_loss(jnp.log(jnp.array([0.2, 0.6])), log_weights=[0, 0]):.4f}")
        0.9163
    """
    return _log_loss(*_checked(log_densities, log_weights))


def responsibilities(
    log_densities: BatchOfCandidates, *, log_weights: BatchOfCandidates
) -> CandidateResult:
    """Each component's share of the mixture's density: r_j = w_j f_j / f_w.

    The arguments are those of `mixture_log_loss`. A row that no component with weight can
    produce has all responsibilities 0.

    Examples:
        >>> print(responsibilities(jnp.log(jnp.array([0.2, 0.6])), log_weights=[0, 0]))
        [0.25 0.75]
    """
    return _responsibilities(*_checked(log_densities, log_weights))


def decompose(log_densities: BatchOfCandidates, *, log_weights: BatchOfCandidates) -> Decomposition:
    """Split each row's loss: -log f_w = sum_j r_j (-log f_j) + KL(r || w).

    The arguments are those of `mixture_log_loss`. The sum leaves out components with r_j = 0,
    so a zero density is harmless. A row that no component with weight can produce has both
    losses +inf and a KL of 0. Each part is accurate relative to its own size.

    Examples:
        >>> parts = decompose(jnp.log(jnp.array([0.2, 0.6])), log_weights=[0, 0])
        >>> print("{:.4f} = {:.4f} + {:.4f}".format(*parts))
        0.9163 = 0.7855 + 0.1308
    """
    return decomposition(*_checked(log_densities, log_weights))


def _checked(log_densities: Any, log_weights: Any) -> tuple[Any, Any]:
    dtype = inputs.float_type(log_densities, log_weights)
    log_densities = inputs.as_floats("log_densities", log_densities, dtype)
    log_weights = inputs.as_floats("log_weights", log_weights, dtype)
    count = inputs.candidates("log_densities", log_densities)
    inputs.check_candidates("log_weights", log_weights, count)
    inputs.check_batches(log_densities=log_densities.shape[:-1], log_weights=log_weights.shape[:-1])
    return log_densities, log_weights


@jax.jit
def _log_loss(log_densities: Array, log_weights: Array) -> Array:
    return tilt_densities(("log_loss",), log_densities, log_weights)[0]


@jax.jit
def _responsibilities(log_densities: Array, log_weights: Array) -> Array:
    return tilt_densities(("weights",), log_densities, log_weights)[0]


@jax.jit
def decomposition(log_densities: Array, log_weights: Array) -> Decomposition:
    """`decompose`, on arguments that have been checked."""
    return Decomposition(
        *tilt_densities(("log_loss", "expected_risk", "kl"), log_densities, log_weights)
    )
