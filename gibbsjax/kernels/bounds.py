"""What weighting can cost, against each candidate or group."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gibbsjax.kernels.groups import checked_groups, log_sums, means, valid_groups
from gibbsjax.kernels.softmax import INF, largest, log_softmax
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.arrays import namespace
from gibbsjax.kernels.support.shapes import (
    BatchOfCandidates,
    CandidateResult,
    GroupResult,
    PerProblem,
)
from gibbsjax.kernels.weights import checked_problem, inverse_temperature


def oracle_bound(
    risks: BatchOfCandidates,
    eta: PerProblem,
    *,
    n: PerProblem,
    prior_logits: BatchOfCandidates | None = None,
    groups: BatchOfCandidates | None = None,
    num_groups: int | None = None,
) -> CandidateResult | GroupResult:
    """Upper bounds on the `expected_risk` of `gibbs`: R_G + log(1 / prior(G)) / (eta n).

    There is one for each candidate or, given `groups`, for each group, and all of them hold.
    R_G is the prior-weighted mean risk in G. They bound an average over these rows, and promise
    nothing about new ones. A group without prior mass has the bound +inf, as has, at eta = 0,
    any that lacks some of it.

    The arguments are those of `gibbs` and `group_mass`.

    Examples:
        >>> print(oracle_bound([0.2, 0.2, 0.4], 1.0, n=10, groups=[0, 0, 1]))
        [0.2405 0.5099]
    """
    risks, eta, n, logits = checked_problem(risks, eta, n, prior_logits)
    return _oracle_bound(
        risks, eta, n, logits, *_optional_groups(groups, num_groups, risks, logits)
    )


def mixture_bound(
    risks: BatchOfCandidates,
    *,
    log_weights: BatchOfCandidates,
    groups: BatchOfCandidates | None = None,
    num_groups: int | None = None,
) -> CandidateResult | GroupResult:
    """Upper bounds on the log-loss risk of a mixture: R_G + log(1 / w(G)).

    There is one for each component or, given `groups`, for each group, with R_G the weighted
    mean risk in G. They hold for whichever distribution the risks were taken under. A group
    without weight has the bound +inf.

    Args:
        risks: The components' mean log losses, of shape (..., M).
        log_weights: The mixture's log weights, of shape (..., M), not necessarily normalised.
        groups: Each component's group, an integer from 0, of shape (..., M).
        num_groups: G. It may be left out unless `groups` is traced.

    Examples:
        >>> print(mixture_bound([1.0, 3.0], log_weights=[0, 0]))
        [1.6931 3.6931]
    """
    dtype = inputs.float_type(risks, log_weights)
    losses = inputs.as_floats("risks", risks, dtype)
    logits = inputs.as_floats("log_weights", log_weights, dtype)
    inputs.check_candidates("log_weights", logits, inputs.candidates("risks", losses))
    inputs.check_batches(risks=losses.shape[:-1], log_weights=logits.shape[:-1])
    checks.LOGIT.check("log_weights", logits)
    checks.RISK.check("risks", losses, logits)
    return _mixture_bound(losses, logits, *_optional_groups(groups, num_groups, losses, logits))


def _optional_groups(groups: Any, num_groups: Any, risks: Any, logits: Any) -> tuple[Any, int]:
    if groups is not None:
        groups, num_groups = checked_groups(groups, risks.shape[-1], num_groups)
        inputs.check_batches(
            risks=risks.shape[:-1], logits=logits.shape[:-1], groups=groups.shape[:-1]
        )
        return groups, num_groups
    if num_groups is not None:
        raise ValueError("num_groups was given without groups")
    return None, 0


@partial(jax.jit, static_argnums=5)
def _oracle_bound(
    risks: Array, eta: Array, n: Array, logits: Array, groups: Array | None, num_groups: int
) -> Array:
    return _bound(risks, inverse_temperature(eta, n, logits), logits, groups, num_groups)


@partial(jax.jit, static_argnums=3)
def _mixture_bound(risks: Array, logits: Array, groups: Array | None, num_groups: int) -> Array:
    beta = checks.nan_unless(jnp.ones((), risks.dtype), checks.LOGIT.holds(logits).all(-1))
    return _bound(risks, beta, logits, groups, num_groups)


def _bound(
    risks: Array, beta: Array, logits: Array, groups: Array | None, num_groups: int
) -> Array:
    risks, beta, logits = inputs.same_rank(risks, beta[..., None], logits)
    valid = checks.RISK.holds(risks, logits).all(-1, keepdims=True) & ~jnp.isnan(beta)
    if groups is not None:
        risks, beta, logits, valid, groups = inputs.same_rank(risks, beta, logits, valid, groups)
        valid &= valid_groups(groups, num_groups)
        logits = logits - largest(logits)
        risks = means(risks, logits, groups, num_groups)
        logits = log_sums(logits, groups, num_groups)
    log_masses = _log_masses(jnp.where(logits < INF, logits, 0))
    bounds = penalised_risks(risks, log_masses, jnp.where(jnp.isnan(beta), 1, beta))
    return checks.nan_unless(bounds, valid)


def _log_masses(logits: Array) -> Array:
    """`log_softmax`, with a mass near 1 taken from the others, since beta may magnify its log."""
    log_masses = log_softmax(logits)
    is_most = log_masses > -0.25  # Over three quarters, so only one can be.
    others = jnp.exp(jnp.where(is_most, -INF, log_masses)).sum(-1, keepdims=True)
    return jnp.where(is_most, jnp.log1p(-jnp.minimum(others, 0.5)), log_masses)


def penalised_risks(risks: Any, log_masses: Any, beta: Any) -> Any:
    """R + log(1 / mass) / beta, for NumPy or JAX arrays. The log masses are normalised.

    It is +inf without mass, and at beta = 0 unless one candidate has all the mass.
    """
    xp = namespace(risks, log_masses, beta)
    absent = log_masses == -INF
    # Asked of the others, because a penalty too small for the float type is still not 0.
    has_rivals = (~absent).sum(-1, keepdims=True) > 1
    infinite = absent | ((beta == 0) & has_rivals)
    unpenalised = infinite | (beta == 0) | (beta == INF)
    penalty = xp.where(unpenalised, 0, -log_masses) / xp.where(unpenalised, 1, beta)
    return xp.where(infinite | (risks == INF), INF, risks + penalty)
