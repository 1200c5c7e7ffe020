"""Priors under which listing a candidate again changes nothing."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from gibbsjax.kernels.formulas import INF, finite_or_zero, log_of_mass
from gibbsjax.kernels.groups import checked_groups, log_sums, valid_groups
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.shapes import PerCandidate, PerGroup
from gibbsjax.kernels.tilt import normalise


def split_prior(
    group_logits: PerGroup, groups: PerCandidate, shares: PerCandidate | None = None
) -> Float[Array, " M"]:
    """Normalised prior logits in which each group's mass is divided among its members.

    prior_j = prior(G) * share_j / (the sum of the shares in G). A group without members drops
    out, and the others are renormalised.

    Args:
        group_logits: The log prior over groups, of shape (G,), not necessarily normalised.
        groups: Each candidate's group, an integer from 0 to G - 1, of shape (M,).
        shares: Proportions within each group, of shape (M,). Equal by default. A group with
            mass needs a positive one.

    Examples:
        >>> logits = split_prior(jnp.log(jnp.array([0.4, 0.6])), [0, 0, 1], shares=[1, 3, 1])
        >>> print(jnp.exp(logits))
        [0.1 0.3 0.6]
    """
    dtype = inputs.float_type(group_logits, shares)
    logits = inputs.as_floats("group_logits", group_logits, dtype)
    if logits.ndim != 1 or not logits.size:
        raise ValueError(f"group_logits must have shape (G,) with G >= 1, got {logits.shape}")
    ids, _ = checked_groups(groups, None, len(logits))
    parts = inputs.as_floats("shares", np.ones(len(ids)) if shares is None else shares, dtype)
    inputs.check_shape("shares", parts, ids.shape, meaning="one for each candidate")
    checks.LOGIT.check("group_logits", logits)
    _MASS_ON_MEMBERS.check("group_logits", logits, ids)
    checks.NON_NEGATIVE.check("shares", parts)
    _SOMEONE_TAKES_MASS.check("shares", parts, ids, logits)
    return _split_prior(logits, ids, parts)


def balanced_prior(groups: PerCandidate, num_groups: int | None = None) -> Float[Array, " M"]:
    """Normalised prior logits with equal mass for each group that has members, split equally.

    Args:
        groups: Each candidate's group, an integer from 0, of shape (M,).
        num_groups: G. It may be left out unless `groups` is traced.

    Examples:
        >>> print(jnp.exp(balanced_prior([0, 0, 1])))
        [0.25 0.25 0.5 ]
    """
    ids, count = checked_groups(groups, None, num_groups)
    dtype = inputs.float_type()
    return _split_prior(np.zeros(count, dtype), ids, np.ones(len(ids), dtype))


def _shared_out(shares: Any, groups: Any, group_logits: Any) -> Any:
    shares, groups = np.asarray(shares), np.asarray(groups)
    return np.isin(groups, groups[shares > 0]) | (np.asarray(group_logits)[groups] == -INF)


_MASS_ON_MEMBERS = checks.Rule(
    "be finite for some group that has members", lambda logits, ids: (logits[ids] > -INF).any()
)
_SOMEONE_TAKES_MASS = checks.Rule("be positive for some member of each group", _shared_out)


@jax.jit
def _split_prior(group_logits: Array, groups: Array, shares: Array) -> Array:
    num_groups = len(group_logits)
    log_shares = log_of_mass(shares)
    log_totals = log_sums(log_shares, groups, num_groups)
    kept = jnp.where(log_totals == -INF, -INF, group_logits)
    logits = normalise(kept)[groups] + (log_shares - finite_or_zero(log_totals)[groups])
    valid = (
        valid_groups(groups, num_groups)
        & checks.LOGIT.holds(group_logits).all()
        & checks.SOME_MASS.holds(kept)
        & checks.NON_NEGATIVE.holds(shares).all()
        & (kept == group_logits)[groups].all()
    )
    return checks.spoil(jnp.where(logits == -INF, -INF, logits), valid)
