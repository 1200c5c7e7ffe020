"""What weighting can cost, against each candidate or group."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.formulas import INF, finite_or_zero, largest
from gibbsjax.kernels.groups import checked_groups, log_sums, means
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.arrays import namespace
from gibbsjax.kernels.support.shapes import (
    BatchOfCandidates,
    CandidateResult,
    GroupResult,
    PerCandidate,
    PerProblem,
)
from gibbsjax.kernels.tilt import normalise
from gibbsjax.kernels.weights import checked_problem, inverse_temperature


def oracle_bound(
    risks: BatchOfCandidates,
    eta: PerProblem,
    *,
    n: PerProblem,
    prior_logits: BatchOfCandidates | None = None,
    groups: PerCandidate | None = None,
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
    return _oracle_bound(risks, eta, n, logits, *_optional_groups(groups, risks, num_groups))


def mixture_bound(
    risks: BatchOfCandidates,
    *,
    log_weights: BatchOfCandidates,
    groups: PerCandidate | None = None,
    num_groups: int | None = None,
) -> CandidateResult | GroupResult:
    """Upper bounds on the log-loss risk of a mixture: R_G + log(1 / w(G)).

    There is one for each component or, given `groups`, for each group, with R_G the weighted
    mean risk in G. They hold for whichever distribution the risks were taken under. A group
    without weight has the bound +inf.

    Args:
        risks: The components' mean log losses, of shape (..., M).
        log_weights: The mixture's log weights, of shape (..., M), not necessarily normalised.
        groups: Each component's group, an integer from 0, of shape (M,).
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
    return _mixture_bound(losses, logits, *_optional_groups(groups, losses, num_groups))


def _optional_groups(groups: Any, risks: Any, num_groups: Any) -> tuple[Any, int]:
    if groups is not None:
        return checked_groups(groups, risks.shape[-1], num_groups)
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
    beta = checks.spoil(jnp.ones((), risks.dtype), checks.LOGIT.holds(logits).all(-1))
    return _bound(risks, beta, logits, groups, num_groups)


def _bound(
    risks: Array, beta: Array, logits: Array, groups: Array | None, num_groups: int
) -> Array:
    beta = beta[..., None]
    valid = checks.RISK.holds(risks, logits).all(-1, keepdims=True) & ~jnp.isnan(beta)
    if groups is not None:
        logits = logits - lax.stop_gradient(finite_or_zero(largest(logits, -1)))
        risks = means(risks, logits, groups, num_groups)
        logits = log_sums(logits, groups, num_groups)

    return checks.spoil(penalised_risks(risks, normalise(logits), beta), valid)


def penalised_risks(risks: Any, log_masses: Any, beta: Any) -> Any:
    """R + log(1 / mass) / beta, for NumPy or JAX arrays. The log masses are normalised.

    It is +inf without mass, and at beta = 0 unless one candidate has all the mass.
    """
    xp = namespace(risks, log_masses, beta)
    absent = log_masses == -INF
    # Asked of the others, because a penalty too small for the float type is still not 0.
    has_rivals = (~absent).sum(-1, keepdims=True) > 1
    infinite = absent | (risks == INF) | ((beta == 0) & has_rivals)
    unpenalised = infinite | (beta == 0) | (beta == INF)
    penalty = xp.where(unpenalised, 0, -log_masses) / xp.where(unpenalised, 1, beta)
    return xp.where(infinite, INF, risks + penalty)
