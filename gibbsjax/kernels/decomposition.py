"""Each component's part in a mixture: its responsibility, and the exact split of the log loss."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gibbsjax.kernels.posterior import posterior
from gibbsjax.kernels.risk import checked_mean, checked_mixture, joint_scores, mean_over_rows
from gibbsjax.kernels.softmax import INF, largest, log_softmax, softmax
from gibbsjax.kernels.support.blocks import by_rows
from gibbsjax.kernels.support.shapes import (
    BatchOfCandidates,
    CandidateResult,
    PerProblem,
    ProblemResult,
)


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
    return _responsibilities(*checked_mixture(log_densities, log_weights))


def log_responsibilities(
    log_densities: BatchOfCandidates, *, log_weights: BatchOfCandidates
) -> CandidateResult:
    """The logarithms of `responsibilities`, finite even where those underflow.

    They are the log weights after Bayes' rule. A component without weight or density gets -inf.

    Examples:
        >>> print(log_responsibilities([0.0, -200.0, -jnp.inf], log_weights=[0, 0, 0]))
        [   0. -200.  -inf]
    """
    return _log_responsibilities(*checked_mixture(log_densities, log_weights))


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
    return _decompose(*checked_mixture(log_densities, log_weights))


def decompose_risk(
    log_densities: BatchOfCandidates,
    *,
    log_weights: BatchOfCandidates,
    row_weights: PerProblem | None = None,
) -> Decomposition:
    """The means over all leading axes of the three parts of `decompose`.

    The arguments are those of `mixture_risk`.

    Examples:
        >>> table = jnp.log(jnp.array([[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]]))
        >>> print("{:.4f} = {:.4f} + {:.4f}".format(*decompose_risk(table, log_weights=[0, 0])))
        0.6931 = 0.5004 + 0.1927
    """
    return _decompose_risk(*checked_mean(log_densities, log_weights, row_weights))


def _normalised(normalise: Callable, log_densities: Array, log_weights: Array, axis: int) -> Array:
    log_weights = log_weights - largest(log_weights, axis)
    log_densities = jnp.where(log_weights == -INF, -INF, log_densities)
    return normalise(joint_scores(log_densities, log_weights, axis)[0], axis)


@jax.jit
def _responsibilities(log_densities: Array, log_weights: Array) -> Array:
    return by_rows(partial(_normalised, softmax), log_densities, log_weights)


@jax.jit
def _log_responsibilities(log_densities: Array, log_weights: Array) -> Array:
    return by_rows(partial(_normalised, log_softmax), log_densities, log_weights)


@jax.jit
def _decompose(log_densities: Array, log_weights: Array) -> Decomposition:
    def formula(log_densities: Array, log_weights: Array, axis: int) -> tuple:
        at = posterior(-log_densities, jnp.ones((), log_weights.dtype), log_weights, axis)
        return 0 - at.log_partition, at.expected_risk, at.kl

    return Decomposition(*(x[..., 0] for x in by_rows(formula, log_densities, log_weights)))


@jax.jit
def _decompose_risk(
    log_densities: Array, log_weights: Array, row_weights: Array | None
) -> Decomposition:
    parts = _decompose(log_densities, log_weights)
    return Decomposition(*(mean_over_rows(part, row_weights) for part in parts))
