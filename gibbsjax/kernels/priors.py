"""Priors under which listing a candidate again changes nothing."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gibbsjax.kernels.groups import checked_groups, of_own_group, sums
from gibbsjax.kernels.softmax import INF, log_of_mass, log_softmax
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.shapes import BatchOfCandidates, BatchOfGroups, CandidateResult


def split_prior(
    group_logits: BatchOfGroups,
    groups: BatchOfCandidates,
    shares: BatchOfCandidates | None = None,
    *,
    where: BatchOfCandidates | None = None,
) -> CandidateResult:
    """Normalised prior logits in which each group's mass is divided among its members.

    prior_j = prior(G) * share_j / (the sum of the shares in G). A group without members drops
    out, and the others are renormalised.

    Args:
        group_logits: The log prior over groups, of shape (..., G), not necessarily normalised.
        groups: Each candidate's group, an integer from 0 to G - 1, of shape (..., M).
        shares: Proportions within each group, of shape (..., M). Equal by default. A group with
            mass needs a positive one.
        where: Booleans of shape (..., M). A candidate for which this is false is padding: its
            group and share are never read, and its logit is -inf.

    Examples:
        >>> logits = split_prior(jnp.log(jnp.array([0.4, 0.6])), [0, 0, 1], shares=[1, 3, 1])
        >>> print(jnp.exp(logits))
        [0.1 0.3 0.6]
    """
    dtype = inputs.float_type(group_logits, shares)
    logits = inputs.as_floats("group_logits", group_logits, dtype)
    if not logits.ndim or not logits.shape[-1]:
        raise ValueError(f"group_logits must have shape (..., G) with G >= 1, got {logits.shape}")
    ids, _, mask = _checked_members(groups, logits.shape[-1], where)
    parts = inputs.as_floats("shares", np.ones(ids.shape[-1]) if shares is None else shares, dtype)
    inputs.check_candidates("shares", parts, ids.shape[-1])
    batches = {"group_logits": logits, "groups": ids, "shares": parts, "where": mask}
    inputs.check_batches(**{name: x.shape[:-1] for name, x in batches.items()})
    checks.LOGIT.check("group_logits", logits)
    _MASS_ON_MEMBERS.check("group_logits", logits, ids, mask)
    _SHARE.check("shares", parts, mask)
    _SOMEONE_TAKES_MASS.check("shares", parts, ids, logits, mask)
    return _split_prior(logits, ids, parts, mask)


def balanced_prior(
    groups: BatchOfCandidates,
    num_groups: int | None = None,
    *,
    where: BatchOfCandidates | None = None,
) -> CandidateResult:
    """Normalised prior logits with equal mass for each group that has members, split equally.

    Args:
        groups: Each candidate's group, an integer from 0, of shape (..., M).
        num_groups: G. It may be left out unless `groups` is traced.
        where: As for `split_prior`.

    Examples:
        >>> print(jnp.exp(balanced_prior([0, 0, 1, 1], where=[True, True, True, False])))
        [0.25 0.25 0.5  0.  ]
    """
    ids, count, mask = _checked_members(groups, num_groups, where)
    dtype = inputs.float_type()
    return _split_prior(np.zeros(count, dtype), ids, np.ones(1, dtype), mask)


def _checked_members(groups: Any, num_groups: Any, where: Any) -> tuple[Any, int, Any]:
    groups, mask = inputs.as_array("groups", groups), np.ones((), bool)
    if where is not None:
        mask = inputs.as_mask("where", where)
        inputs.check_candidates("where", mask, inputs.candidates("groups", groups))
        inputs.check_batches(groups=groups.shape[:-1], where=mask.shape[:-1])
    return *checked_groups(groups, None, num_groups, mask), mask


def _has_mass(group_logits: Any, groups: Any, where: Any) -> np.ndarray:
    """Whether each candidate is read and in a group with mass."""
    group_logits, groups = np.asarray(group_logits), np.asarray(groups)
    shape = np.broadcast_shapes(group_logits.shape[:-1], groups.shape[:-1])
    both = (np.broadcast_to(x, (*shape, x.shape[-1])) for x in (group_logits, groups))
    return (np.take_along_axis(*both, axis=-1) > -INF) & np.asarray(where)


def _mass_on_members(group_logits: Any, groups: Any, where: Any) -> Any:
    return _has_mass(group_logits, groups, where).any(-1) | ~np.atleast_1d(where).any(-1)


def _someone_takes_mass(shares: Any, groups: Any, group_logits: Any, where: Any) -> np.ndarray:
    has_mass, shares, groups = np.broadcast_arrays(
        _has_mass(group_logits, groups, where), shares, groups
    )
    problems = np.arange(has_mass[..., 0].size).reshape(*has_mass.shape[:-1], 1)
    ids = problems * group_logits.shape[-1] + groups.astype(int)
    return np.isin(ids, ids[has_mass & (shares > 0)]) | ~has_mass


_MASS_ON_MEMBERS = checks.Requirement("be finite for some group that has members", _mass_on_members)
_SHARE = checks.Requirement(
    checks.NON_NEGATIVE.demand, lambda x, where: checks.NON_NEGATIVE.holds(x) | ~where
)
_SOMEONE_TAKES_MASS = checks.Requirement(
    "be positive for some member of each group", _someone_takes_mass
)


@jax.jit
def _split_prior(group_logits: Array, groups: Array, shares: Array, where: Array) -> Array:
    group_logits, groups, shares, where = inputs.same_rank(group_logits, groups, shares, where)
    groups = jnp.where(where, groups, 0)
    shares = jnp.where(where, jnp.where(checks.NON_NEGATIVE.holds(shares), shares, jnp.nan), 0)
    shares = jnp.broadcast_to(shares, (*shares.shape[:-1], groups.shape[-1]))
    totals = sums(shares, groups, group_logits.shape[-1])
    taken = totals > 0
    log_masses = log_softmax(jnp.where(taken, group_logits, -INF))
    per_share = log_masses - jnp.log(jnp.where(taken, totals, 1))
    logits = of_own_group(per_share, groups) + log_of_mass(shares)

    # A bad share or group id has made some total NaN.
    valid = (checks.LOGIT.holds(group_logits) & ~jnp.isnan(totals)).all(-1, keepdims=True)
    valid &= (log_masses > -INF).any(-1, keepdims=True) | ~where.any(-1, keepdims=True)
    unclaimed = of_own_group(~taken & (group_logits > -INF), groups) & where
    valid &= ~unclaimed.any(-1, keepdims=True)
    return checks.nan_unless(jnp.where(logits == -INF, -INF, logits), valid)
