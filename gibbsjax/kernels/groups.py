"""Sums of weights over groups of candidates."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer

from gibbsjax.kernels.formulas import INF, finite_or_zero, log_of_mass
from gibbsjax.kernels.problems import map_problems
from gibbsjax.kernels.shortcuts import on_each_cell
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.rows import Job
from gibbsjax.kernels.support.shapes import BatchOfCandidates, GroupResult, PerCandidate
from gibbsjax.kernels.support.sharding import explicit_axes, inferring_shardings
from gibbsjax.kernels.support.transforms import differentiated_as, unless_spoilt
from gibbsjax.kernels.support.tuning import ONE_HOT_GROUPS, product

# Far above any real use. An id beyond it is a label or a hash, and would exhaust memory.
MAX_GROUPS = 2**24


def group_mass(
    weights: BatchOfCandidates, groups: PerCandidate, num_groups: int | None = None
) -> GroupResult:
    """The weight of each group: w(G) = sum of w_j over j in G. It does not normalise.

    Args:
        weights: Plain weights, not logs, of shape (..., M).
        groups: Each candidate's group, an integer from 0, of shape (M,).
        num_groups: G. It may be left out unless `groups` is traced. Empty groups get mass 0.

    Examples:
        >>> print(group_mass([0.25, 0.5, 0.25], [0, 0, 1]))
        [0.75 0.25]
    """
    return _group_mass(*_checked("weights", weights, groups, num_groups))


def group_log_mass(
    log_weights: BatchOfCandidates, groups: PerCandidate, num_groups: int | None = None
) -> GroupResult:
    """log w(G) from log weights, finite even where the mass itself underflows.

    The arguments are as for `group_mass`. It does not normalise. Empty groups get -inf.

    Examples:
        >>> print(group_log_mass([0.0, -5000.0], [0, 1], num_groups=3))
        [    0. -5000.   -inf]
    """
    return log_sums(*_checked("log_weights", log_weights, groups, num_groups))


def checked_groups(groups: Any, count: int | None, num_groups: Any) -> tuple[Any, int]:
    """Group ids for `count` candidates (any number if None), and how many groups there are."""
    groups = inputs.as_array("groups", groups)
    if count is None:
        count = inputs.candidates("groups", groups)
    inputs.check_shape("groups", groups, (count,), meaning="one id for each candidate")
    if groups.dtype.kind not in "iu":
        raise TypeError(f"groups must hold integers, but has type {groups.dtype}")
    if num_groups is not None:
        num_groups = inputs.as_count("num_groups", num_groups)
        if not 0 < num_groups <= MAX_GROUPS:
            raise ValueError(f"num_groups must be from 1 to {MAX_GROUPS}, got {num_groups}")
    elif isinstance(groups, Tracer):
        raise ValueError("num_groups must be given when groups is traced, since it sets a shape")
    _in_range(num_groups or MAX_GROUPS).check("groups", groups)
    return inputs.as_integers("groups", groups), num_groups or int(np.asarray(groups).max()) + 1


def valid_groups(groups: Array, num_groups: int) -> Array:
    """Whether every id is in range."""
    return _in_range(num_groups).holds(groups.astype(int)).all()


def _in_range(num_groups: int) -> checks.Rule:
    return checks.Rule(
        f"be from 0 to {num_groups - 1}", lambda ids: (ids >= 0) & (ids < num_groups)
    )


def _checked(name: str, values: Any, groups: Any, num_groups: Any) -> tuple[Any, Any, int]:
    values = inputs.as_floats(name, values, inputs.float_type(values))
    return values, *checked_groups(groups, inputs.candidates(name, values), num_groups)


def _sum(values: Array, groups: Array, num_groups: int) -> Array:
    """The formulas take candidates on axis 0, so that a scatter moves whole vectors of rows.

    Bad ids turn into NaN here, where that costs no pass over the whole result.
    """
    sums = jax.ops.segment_sum(values, groups, num_groups)
    return checks.spoil(sums, valid_groups(groups, num_groups))


def _log_sum(log_weights: Array, groups: Array, num_groups: int) -> Array:
    top = finite_or_zero(jax.ops.segment_max(lax.stop_gradient(log_weights), groups, num_groups))
    relative = jnp.where(log_weights == -INF, -INF, log_weights - top[groups])
    mass = _sum(jnp.exp(relative), groups, num_groups)
    return top + log_of_mass(mass)


def _log_sum_unshifted(log_weights: Array, groups: Array, num_groups: int) -> Array:
    """NaN for a group whose plain weights overflow, or are so small that some may be lost."""
    if num_groups <= ONE_HOT_GROUPS:
        weights = on_each_cell(jnp.exp, log_weights.T)
        mass = _sum_by_product(weights, groups, num_groups).T
    else:
        mass = _sum(jnp.exp(log_weights), groups, num_groups)
    limits = jnp.finfo(mass.dtype)
    empty = jnp.expand_dims(jnp.bincount(groups, length=num_groups) == 0, range(1, mass.ndim))
    sound = (mass > len(groups) * limits.tiny / limits.eps) & (mass < INF)
    return jnp.where(sound | empty, jnp.log(mass), jnp.nan)


def _sum_by_product(weights: Array, groups: Array, num_groups: int) -> Array:
    """Unlike the formulas, it takes candidates on the last axis. An infinity spoils its row."""
    members = (groups[:, None] == jnp.arange(num_groups)).astype(weights.dtype)
    return product(
        "...m,mg->...g", weights, checks.spoil(members, valid_groups(groups, num_groups))
    )


def _along(formula: Callable, num_groups: int, values: Array, groups: Array, axis: int) -> Array:
    """Apply a formula along `axis`. Under `vmap` each problem may have its own groups."""
    formula = partial(formula, num_groups=num_groups)
    if groups.size == values.shape[axis]:
        return jnp.moveaxis(formula(jnp.moveaxis(values, axis, 0), groups.ravel()), 0, axis)
    each = jnp.vectorize(formula, signature="(m),(m)->(g)")
    return jnp.moveaxis(
        each(jnp.moveaxis(values, axis, -1), jnp.moveaxis(groups, axis, -1)), -1, axis
    )


def _grouped(
    fast: Callable, formula: Callable, values: Array, groups: Array, num_groups: int
) -> Array:
    """Run `fast`, with the derivatives of `formula`."""
    run = differentiated_as(partial(_along, formula, num_groups, axis=-1))(fast)
    return inferring_shardings(run, (values, groups.astype(int)), explicit_axes(values)[:-1])


@partial(jax.jit, static_argnums=2)
def _group_mass(weights: Array, groups: Array, num_groups: int) -> Array:
    def fast(weights: Array, groups: Array) -> Array:
        job = Job(partial(_along, _sum, num_groups), transpose=True)
        by_scatter = partial(map_problems, job, weights, groups)
        if weights.ndim == 1 or num_groups > ONE_HOT_GROUPS:
            return by_scatter()
        return unless_spoilt(_sum_by_product(weights, groups, num_groups), by_scatter)

    return _grouped(fast, _sum, weights, groups, num_groups)


@partial(jax.jit, static_argnums=2)
def log_sums(log_weights: Array, groups: Array, num_groups: int) -> Array:
    """`group_log_mass`, on arguments that have been checked."""

    def attempt(formula: Callable, log_weights: Array, groups: Array, axis: int) -> tuple:
        result = _along(formula, num_groups, log_weights, groups, axis)
        return result, ~jnp.isnan(result.sum(axis))

    job = Job(
        exact=partial(_along, _log_sum, num_groups),
        shortcut=partial(attempt, _log_sum_unshifted),
        sturdier_shortcut=partial(attempt, _log_sum),
        transpose=num_groups > ONE_HOT_GROUPS,
    )
    return _grouped(partial(map_problems, job), _log_sum, log_weights, groups, num_groups)


def means(risks: Array, log_weights: Array, groups: Array, num_groups: int) -> Array:
    """The weighted mean risk within each group: 0 for a group without weight."""
    absent = log_weights == -INF
    log_mass = finite_or_zero(log_sums(log_weights, groups, num_groups))
    within = jnp.exp(jnp.where(absent, -INF, log_weights - log_mass[..., groups]))
    infinite = (risks == INF) & ~absent
    terms = within * jnp.where(absent | infinite, 0, risks)
    # Dividing by a sum that is 1 but for rounding keeps the mean of equal risks equal to them.
    mass = _group_mass(within, groups, num_groups)
    mean = _group_mass(terms, groups, num_groups) / jnp.where(mass == 0, 1, mass)
    return jnp.where(_group_mass(infinite.astype(mean.dtype), groups, num_groups) > 0, INF, mean)
