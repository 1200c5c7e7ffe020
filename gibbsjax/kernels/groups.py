"""Sums of weights over groups of candidates."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer

from gibbsjax.kernels.softmax import INF, finite_or_zero, log_of_mass
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.blocks import in_blocks
from gibbsjax.kernels.support.products import product_or
from gibbsjax.kernels.support.shapes import BatchOfCandidates, GroupResult
from gibbsjax.kernels.support.sharding import explicit_axes, inferring_shardings

# Far above any real use. An id beyond it is a label or a hash, and would exhaust memory.
MAX_GROUPS = 2**24
# Up to this many groups, a product with a one-hot matrix beats a scatter.
ONE_HOT_GROUPS = 128


def group_mass(
    weights: BatchOfCandidates, groups: BatchOfCandidates, num_groups: int | None = None
) -> GroupResult:
    """The weight of each group: w(G) = sum of w_j over j in G. It does not normalise.

    Args:
        weights: Plain weights, not logs, of shape (..., M).
        groups: Each candidate's group, an integer from 0, of shape (..., M). It may differ by
            row, as after top-k routing.
        num_groups: G. It may be left out unless `groups` is traced. Empty groups get mass 0.

    Examples:
        >>> print(group_mass([0.25, 0.5, 0.25], [0, 0, 1]))
        [0.75 0.25]
    """
    return sums(*_checked("weights", weights, groups, num_groups))


def group_log_mass(
    log_weights: BatchOfCandidates, groups: BatchOfCandidates, num_groups: int | None = None
) -> GroupResult:
    """log w(G) from log weights, finite even where the mass itself underflows.

    The arguments are as for `group_mass`. It does not normalise. Empty groups get -inf.

    Examples:
        >>> print(group_log_mass([0.0, -5000.0], [0, 1], num_groups=3))
        [    0. -5000.   -inf]
    """
    return log_sums(*_checked("log_weights", log_weights, groups, num_groups))


def checked_groups(
    groups: Any, count: int | None, num_groups: Any, where: Any = True
) -> tuple[Any, int]:
    """Group ids for `count` candidates (any number if None), and how many groups there are.

    An id is not read where `where` is false.
    """
    groups, where = inputs.as_array("groups", groups), inputs.as_array("where", where)
    inputs.check_candidates("groups", groups, count or inputs.candidates("groups", groups))
    if groups.dtype.kind not in "iu":
        raise TypeError(f"groups must hold integers, but has type {groups.dtype}")
    if num_groups is not None:
        num_groups = inputs.as_count("num_groups", num_groups)
        if not 0 < num_groups <= MAX_GROUPS:
            raise ValueError(f"num_groups must be from 1 to {MAX_GROUPS}, got {num_groups}")
    elif isinstance(groups, Tracer):
        raise ValueError("num_groups must be given when groups is traced, since it sets a shape")
    limit = num_groups or MAX_GROUPS
    in_range = checks.Requirement(
        f"be from 0 to {limit - 1}", lambda ids: (ids >= 0) & (ids < limit)
    )
    if where.ndim and not isinstance(groups, Tracer) and not isinstance(where, Tracer):
        groups = np.where(where, groups, 0)
    if not isinstance(where, Tracer):
        in_range.check("groups", groups)
    if num_groups is None:
        num_groups = (
            int(np.max(np.asarray(groups), initial=0, where=in_range.holds(np.asarray(groups)))) + 1
        )
    return inputs.as_integers("groups", groups), num_groups


def valid_groups(groups: Array, num_groups: int) -> Array:
    """Whether every id of a problem is in range, with the last axis kept."""
    groups = groups.astype(int)
    return ((groups >= 0) & (groups < num_groups)).all(-1, keepdims=True)


def _checked(name: str, values: Any, groups: Any, num_groups: Any) -> tuple[Any, Any, int]:
    values = inputs.as_floats(name, values, inputs.float_type(values))
    groups, num_groups = checked_groups(groups, inputs.candidates(name, values), num_groups)
    inputs.check_batches(**{name: values.shape[:-1], "groups": groups.shape[:-1]})
    return values, groups, num_groups


@partial(jax.jit, static_argnums=2)
def sums(weights: Array, groups: Array, num_groups: int) -> Array:
    """`group_mass`, on arguments that have been checked."""
    by_scatter = partial(_by_group, _sum, num_groups)
    if weights.ndim == 1 or groups.ndim > 1 or num_groups > ONE_HOT_GROUPS:
        return by_scatter(weights, groups)

    def by_product(weights: Array, groups: Array) -> Array:
        members = jax.nn.one_hot(groups, num_groups, dtype=weights.dtype)
        return weights @ checks.nan_unless(members, valid_groups(groups, num_groups)[0])

    return product_or(by_scatter, by_product, weights, groups)


@partial(jax.jit, static_argnums=2)
def log_sums(log_weights: Array, groups: Array, num_groups: int) -> Array:
    """`group_log_mass`, on arguments that have been checked."""
    return _by_group(_log_sum, num_groups, log_weights, groups)


def means(risks: Array, log_weights: Array, groups: Array, num_groups: int) -> Array:
    """The weighted mean risk within each group: 0 for a group without weight."""
    present = log_weights > -INF
    log_masses = finite_or_zero(log_sums(log_weights, groups, num_groups))
    log_shares = log_weights - of_own_group(log_masses, groups)
    shares = jnp.exp(jnp.where(log_shares > -INF, log_shares, -INF))
    terms = shares * jnp.where(present & jnp.isfinite(risks), risks, 0)
    # Dividing by a sum that is 1 but for rounding keeps the mean of equal risks equal to them.
    mass = sums(shares, groups, num_groups)
    mean = sums(terms, groups, num_groups) / jnp.where(mass > 0, mass, 1)
    infinite = sums((present & (risks == INF)).astype(mean.dtype), groups, num_groups)
    return jnp.where(infinite > 0, INF, mean)


def of_own_group(values: Array, groups: Array) -> Array:
    """For values[..., G] and groups[..., M], each candidate's group's value."""
    take = partial(jnp.take_along_axis, axis=-1, mode="clip")
    values, groups = inputs.same_rank(values, groups.astype(int))
    return inferring_shardings(take, (values, groups), _batch_axes(values, groups))


# The two formulas take candidates on axis 0, so that a scatter moves whole vectors of rows.


def _sum(weights: Array, groups: Array, num_groups: int) -> Array:
    return jax.ops.segment_sum(weights, groups, num_groups)


def _log_sum(log_weights: Array, groups: Array, num_groups: int) -> Array:
    # A maximum may pass over a NaN, but not over the +inf that stands for it here.
    marked = jnp.where(jnp.isnan(log_weights), INF, lax.stop_gradient(log_weights))
    top = jax.ops.segment_max(marked, groups, num_groups)
    relative = log_weights - top[groups]
    # This drops every member of a group whose top is infinite, so it has no gradient.
    masses = jnp.exp(jnp.where(relative > -INF, relative, -INF))
    return top + log_of_mass(_sum(masses, groups, num_groups))


def _by_group(formula: Callable, num_groups: int, values: Array, groups: Array) -> Array:
    """Apply a formula along the last axis. A problem with an id out of range is NaN."""

    def on_valid_ids(values: Array, groups: Array) -> Array:
        return formula(values, groups.clip(0, num_groups - 1), num_groups)

    def shared(values: Array, groups: Array) -> Array:
        result = jnp.moveaxis(on_valid_ids(jnp.moveaxis(values, -1, 0), groups.ravel()), 0, -1)
        return checks.nan_unless(result, valid_groups(groups, num_groups))

    def by_row(values: Array, groups: Array) -> Array:
        result = jnp.vectorize(on_valid_ids, signature="(m),(m)->(g)")(values, groups)
        return checks.nan_unless(result, valid_groups(groups, num_groups))

    run = partial(in_blocks, shared) if groups.size == groups.shape[-1] else by_row
    values, groups = inputs.same_rank(values, groups.astype(int))
    return inferring_shardings(run, (values, groups), _batch_axes(values, groups))


def _batch_axes(values: Array, groups: Array) -> tuple:
    pairs = zip(explicit_axes(values)[:-1], explicit_axes(groups)[:-1], strict=True)
    return tuple(one or other for one, other in pairs)
