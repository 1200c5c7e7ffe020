"""Each kind of stacking as a problem for the simplex solver, on NumPy or JAX arrays."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from gibbsjax.kernels.softmax import INF, finite_or_zero, log_of_mass, softmax
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.arrays import namespace, stop_gradient
from gibbsjax.learning import simplex
from gibbsjax.learning.duplicates import first_copies
from gibbsjax.learning.implicit import differentiable, loss_at_optimum
from gibbsjax.learning.invalid import gated, nan_unless
from gibbsjax.learning.objectives import LogLoss, Pinball, SquaredError, pinball_loss

LEVEL = checks.Requirement("be from 0 to 1", lambda x: (x >= 0) & (x <= 1))

# If some candidate makes no error at all, the unit of error is this share of the worst one's.
PERFECT_UNIT = 1e-3


class Stack(NamedTuple):
    """Stacking weights, and the evidence that they are the best.

    Examples:
        >>> from gibbsjax import stack
        >>> fit = stack(jnp.log(jnp.array([[0.8, 0.2], [0.0, 0.0], [0.2, 0.8]])))
        >>> print(fit.loss, fit.converged, fit.bad_row)
        inf False 1
    """

    weights: Float[Array, " M"]
    log_weights: Float[Array, " M"]
    loss: Float[Array, ""]
    """The combination's mean loss, without the penalty."""
    gap: Float[Array, ""]
    """An upper bound on how far the objective is above its minimum."""
    converged: Bool[Array, ""]
    """Whether the gap is at most 1e-4 in float32, or in float64 1e-8 (1e-6 for quantiles)."""
    bad_row: Int[Array, ""]
    """The first row that holds a NaN or that no candidate can produce, or -1."""


class Options(NamedTuple):
    """The keywords that all kinds of stacking share."""

    row_weights: Any
    logits: Any
    strength: Any


class _Setting(NamedTuple):
    """The options, in the form that the solver needs."""

    shares: Any
    """Each row's share of the mean."""
    logits: Any
    penalty: Any
    valid: Any


def _setting(table: Any, options: Options) -> _Setting:
    xp = namespace(table)
    counts, n = xp.ones(len(table), table.dtype), len(table)
    valid = checks.NON_NEGATIVE.holds(options.strength)
    if options.row_weights is not None:
        counts = options.row_weights
        if xp is not np:
            counts, counted = checks.as_counts(counts)
            valid &= counted
        n = counts.sum()
    valid &= checks.valid_logits(options.logits)
    return _Setting(counts / n, options.logits, options.strength / n, valid)


def _first(flags: Any) -> Any:
    return namespace(flags).where(flags.any(), flags.argmax(), -1)


def of_log_densities(table: Any, roundoff: Any, options: Options) -> Stack:
    """Stacking under log loss. `roundoff` is what rounding took from the table, or None."""
    xp, setting = namespace(table), _setting(table, options)
    unread, ruled_out = setting.shares[:, None] == 0, setting.logits[None] == -INF
    table = _filled(_filled(table, unread, 0), ruled_out, -INF)
    # NaN counts as +inf here, since on JAX 0.10 a long maximum passes over it.
    shift = stop_gradient(_filled(table, xp.isnan(table), INF)).max(1)
    impossible, valid = shift == -INF, setting.valid & (shift.max() < INF)
    table, setting = gated(valid, (table, setting._replace(valid=valid)))

    level = finite_or_zero(shift)
    roundoff = None if roundoff is None else _filled(roundoff, unread, 0)
    # A row of ones has the same loss whatever the weights.
    densities = xp.exp(_filled(_centred(table, level[:, None], roundoff), impossible[:, None], 0))

    fit = _solve(LogLoss(densities, setting.shares), xp.ones_like(setting.logits), setting)
    infinite = xp.where(impossible.any(), INF, 0)
    return fit._replace(
        loss=fit.loss - gated(valid, (setting.shares * level).sum()) + infinite,
        gap=fit.gap + infinite,
        converged=fit.converged & ~impossible.any(),
        bad_row=_first(abs(shift) == INF),
    )


def _filled(table: Any, flags: Any, value: float) -> Any:
    """The table with `value` where flagged. NumPy is spared a copy if nothing is."""
    xp = namespace(table, flags)
    return table if xp is np and not flags.any() else xp.where(flags, value, table)


def _centred(table: Any, level: Any, roundoff: Any) -> Any:
    if namespace(table) is not np:
        return inputs.centred(table, level, roundoff)
    return table - level if roundoff is None else table - level + roundoff


def _usable(errors: Any, options: Options) -> tuple[Any, _Setting, Any, Any]:
    """Errors[n, M, K] that are finite and near 1, the setting for them, their unit, and a bad row.

    They are scaled before any is squared or summed, so that no choice of units overflows.
    """
    xp, setting = namespace(errors), _setting(errors, options)
    unread = (setting.logits[None] == -INF) | (setting.shares[:, None] == 0)
    errors = _filled(errors, unread[..., None], 0)
    fixed = stop_gradient(errors)
    has_nan = xp.isnan(fixed).any((1, 2))
    hopeless = (xp.isinf(fixed).any(2) | (setting.logits[None] == -INF)).all(1)

    sizes = abs(fixed).max((0, 2))
    logits = xp.where(sizes == INF, -INF, setting.logits)
    valid = setting.valid & ~has_nan.any() & (logits.max() > -INF)
    errors, setting = gated(valid, (errors, setting._replace(logits=logits, valid=valid)))
    size = _least_positive(xp.where(logits == -INF, INF, sizes), 1)
    errors = _filled(errors, logits[None, :, None] == -INF, 0) / size
    return errors, setting, size, _first(has_nan | hopeless)


def _least_positive(values: Any, share: float) -> Any:
    """The least value. If that is 0, this share of the largest finite one, or else 1."""
    xp, least, largest = namespace(values), values.min(), finite_or_zero(values).max()
    return xp.where(least > 0, least, xp.where(largest > 0, share * largest, 1))


def of_errors(errors: Any, options: Options) -> Stack:
    """Stacking under squared error, from predictions[n, M] less their targets."""
    xp = namespace(errors)
    errors, setting, size, bad_row = _usable(errors[..., None], options)
    risks = (setting.shares[:, None] * errors[..., 0] ** 2).sum(0)
    unit = 2 * _least_positive(xp.where(setting.logits == -INF, INF, risks), PERFECT_UNIT**2)
    objective = SquaredError(errors[..., 0] * unit**-0.5, setting.shares)
    fit = _solve(objective, xp.maximum(2 * risks / unit, 1) ** -0.5, setting)
    return fit._replace(loss=gated(setting.valid, fit.loss * unit * size * size), bad_row=bad_row)


def of_quantile_errors(errors: Any, levels: Any, options: Options) -> Stack:
    """Stacking under the pinball loss, from quantiles[n, M, K] less their targets."""
    xp, (rows, count, per_row) = namespace(errors), errors.shape
    valid_levels = LEVEL.holds(levels).all()
    options = options._replace(strength=xp.where(valid_levels, options.strength, -1))
    errors, setting, size, bad_row = _usable(errors, options)
    errors = errors.swapaxes(1, 2).reshape(-1, count)
    shares = xp.repeat(setting.shares / per_row, per_row)
    levels = xp.tile(gated(setting.valid, levels), rows)
    risks = (shares[:, None] * pinball_loss(errors, levels[:, None])).sum(0)
    unit = _least_positive(xp.where(setting.logits == -INF, INF, risks), PERFECT_UNIT)
    fit = _solve(Pinball(errors / unit, shares, levels), 1 / xp.maximum(risks / unit, 1), setting)
    return fit._replace(loss=gated(setting.valid, fit.loss * unit * size), bad_row=bad_row)


def _solve(objective: Any, start: Any, setting: _Setting) -> Stack:
    """`start` says, up to a factor, how much weight each candidate should have at first."""
    xp, pull = namespace(start), setting.penalty * softmax(setting.logits)
    fixed: Any = jax.tree.map(stop_gradient, objective)
    start, logits, fixed_pull = map(stop_gradient, (start, setting.logits, pull))

    # The first of each set of copies stands for them all, and then shares out what it gets.
    first = first_copies(fixed.table)
    masses = xp.exp(logits - finite_or_zero(_by_group(logits, first, "max")[first]))
    totals, pulls = _by_group(xp.stack([masses, fixed_pull], 1), first, "sum").T
    start = xp.where(totals > 0, start, 0)
    merged = simplex.minimise(fixed.condensed(), start / start.sum(), pulls)
    if isinstance(fixed, SquaredError):
        merged = simplex.polished(fixed, merged, pulls, start > 0)
    solution = merged.weights[first] * masses / xp.maximum(totals[first], 1)

    gap, smooth, height = merged.gap, objective, 0
    if merged.kinks is not None:
        smooth, height = objective.at_optimum(fixed, merged.kinks, solution)
    if xp is np:
        weights, loss = solution, smooth.value(solution) + height
    else:
        weights = differentiable(solution, smooth, pull)
        loss = loss_at_optimum(smooth, weights, pull) + height
    valid = setting.valid & ~xp.isnan(gap)
    weights, log_weights, loss, gap = nan_unless(valid, (weights, log_of_mass(weights), loss, gap))
    converged = gap <= simplex.default_tolerance(objective, weights)
    return Stack(weights, log_weights, loss, gap, converged, xp.array(-1))


def _by_group(values: Any, groups: Any, how: str) -> Any:
    """The "sum" or the "max" of the values in each of as many groups as there are values."""
    if namespace(values) is not np:
        reduce = jax.ops.segment_sum if how == "sum" else jax.ops.segment_max
        return reduce(values, groups, len(values))
    results = np.full_like(values, 0 if how == "sum" else -INF)
    (np.add if how == "sum" else np.maximum).at(results, groups, values)
    return results
