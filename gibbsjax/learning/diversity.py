"""A prior that near copies cannot distort, with no threshold for what counts as near."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from gibbsjax.kernels.softmax import INF, finite_or_zero, log_of_mass
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.arrays import namespace, stop_gradient, while_loop
from gibbsjax.kernels.support.shapes import PerCandidate, PerRow, Predictions, Scalar
from gibbsjax.kernels.support.sharding import replicated_results
from gibbsjax.kernels.support.transforms import any_in_batch
from gibbsjax.learning import simplex
from gibbsjax.learning.distances import safe_root, similarities_of
from gibbsjax.learning.duplicates import checked_where, find_duplicates, first_copies
from gibbsjax.learning.implicit import differentiable
from gibbsjax.learning.invalid import gated, nan_unless
from gibbsjax.learning.linear_algebra import dot
from gibbsjax.learning.objectives import Quadratic

# The share of the prior that is spread evenly, so that every candidate has some.
BALANCED_SHARE = 1e-3

# Beyond this many candidates, factorising their similarities takes too long.
EXACT_CANDIDATES = 2048
# Gradient steps then take its place, until one moves less than this share of the mass.
SETTLED_CHANGE = 1e-5
MOST_GRADIENT_STEPS = 100


def diversity_prior(
    predictions: Predictions,
    scale: Scalar,
    *,
    row_weights: PerRow | None = None,
    where: PerCandidate | None = None,
) -> Float[Array, " M"]:
    """Normalised prior logits under which candidates share mass as far as they are alike.

    The prior is the p that minimises p'Zp on the simplex, over the distinct candidates, with
    Z_jk = exp(-RMS distance / scale). 0.1% of the balanced prior is mixed in, so that every mass
    is positive, and exact copies split theirs equally. Above 2,048 candidates, p comes from at
    most 100 gradient steps, which settle the mass of each cluster but not every member's.

    Candidates that differ in an infinite prediction are wholly unlike. A NaN makes the result NaN.

    Args:
        predictions: Of shape (n, M, ...).
        scale: The distance at which candidates start to count as different. A tenth of the best
            candidate's RMS error works well.
        row_weights: How many times each row counts, of shape (n,).
        where: Booleans of shape (M,). A candidate that is false here is never read, and its logit
            is -inf.

    Examples:
        >>> print(jnp.exp(diversity_prior([[0.0, 1e-4, 5.0]], scale=0.1)).round(2))
        [0.25 0.25 0.5 ]
    """
    dtype = inputs.float_type(predictions, scale)
    table = inputs.as_floats("predictions", predictions, dtype)
    rows, count = inputs.prediction_shape(table)
    present = checked_where(where, count)
    if present is not None:
        checks.NOT_ALL_ZERO.check("where", present)
    return _diversity_prior(
        table,
        inputs.rounding_error(predictions, table),
        find_duplicates(predictions, row_weights=row_weights, where=present),
        checks.checked_scalar("scale", scale, checks.POSITIVE, dtype),
        checks.checked_row_weights(row_weights, rows, dtype),
        present,
    )


@jax.jit
@replicated_results
def _diversity_prior(
    table: Array,
    roundoff: Array | None,
    groups: Array,
    scale: Array,
    row_weights: Array | None,
    where: Array | None,
) -> Array:
    rows, count = table.shape[:2]
    table = table.reshape(rows, count, -1)
    present = jnp.ones(count, bool) if where is None else where
    shares, valid = checks.as_shares(
        jnp.ones(rows, table.dtype) if row_weights is None else row_weights
    )
    read = (shares[:, None] != 0) & present[None]
    table = jnp.where(read[..., None], table, 0)
    valid &= checks.POSITIVE.holds(scale) & present.any() & ~jnp.isnan(table).any()
    table, shares, scale = gated(valid, (table, shares, scale))

    # Only candidates that have the same infinities can be alike.
    fixed = lax.stop_gradient(table)
    first = jax.ops.segment_min(jnp.arange(count), groups, count)[groups]
    patterns = lax.cond(
        any_in_batch(jnp.isinf(fixed)),
        lambda: first_copies(jnp.where(jnp.isinf(fixed), fixed, 0)),
        lambda: jnp.zeros_like(first),
    )
    alike = similarities_of(_as_points(finite_or_zero(table), roundoff, shares, scale, present))
    alike = jnp.where(patterns[:, None] == patterns[None], alike, 0)
    masses = diverse_masses(alike, jnp.zeros_like(first), present & (first == jnp.arange(count)))
    copies = jnp.bincount(first, length=count).astype(table.dtype)
    return nan_unless(valid, log_of_mass((masses / jnp.maximum(copies, 1))[first]))


def _as_points(
    table: Array, roundoff: Array | None, shares: Array, scale: Array, present: Array
) -> Array:
    """Columns whose Euclidean distances are the RMS distances in table[n, M, K], over `scale`."""
    _, count, outcomes = table.shape

    def flat(x: Array) -> Array:
        return x.reshape(table.shape).swapaxes(1, 2).reshape(-1, count)

    points, roots = (
        flat(table),
        (safe_root(jnp.repeat(shares / outcomes, outcomes)) / scale)[:, None],
    )
    # The centre is the column nearest the mean, since one wild column can drag the mean away.
    fixed = lax.stop_gradient(points)
    mean = fixed.sum(1, keepdims=True) / present.sum(dtype=fixed.dtype)
    spreads = jnp.where(present, (((fixed - mean) * roots) ** 2).sum(0), INF)
    centre = lax.dynamic_slice_in_dim(fixed, spreads.argmin(), 1, axis=1)
    points = inputs.centred(points, centre, None if roundoff is None else flat(roundoff))
    return jnp.where(present[None], points, 0) * roots


def diverse_masses(alike: Any, families: Any, distinct: Any = None) -> Any:
    """Masses that sum to 1 in each family, from similarities that are 0 across families.

    The candidates must be distinct. If `distinct` marks those that are, the others get no mass.
    It runs on NumPy or JAX arrays.
    """
    xp = namespace(alike, families, distinct)
    ones = xp.ones(len(alike), alike.dtype) if distinct is None else distinct.astype(alike.dtype)
    start = stop_gradient(xp.where(ones == 0, 0, 1 / dot(alike, ones)))
    # Dividing by the starting value makes the solver's tolerance a relative one.
    objective, no_pull = Quadratic(alike, 1 / start.sum()), xp.zeros_like(start)
    fixed = Quadratic(stop_gradient(alike), objective.unit)
    if len(alike) <= EXACT_CANDIDATES:
        masses = simplex.minimise(fixed, start / start.sum(), no_pull).weights
    else:
        masses = _descend(fixed.matrix, start)
    if xp is not np:
        masses = differentiable(masses, objective, no_pull)
    diverse, balanced = _share_of_family(masses, families), _share_of_family(ones, families)
    return (1 - BALANCED_SHARE) * diverse + BALANCED_SHARE * balanced


def _share_of_family(masses: Any, families: Any) -> Any:
    xp = namespace(masses, families)
    return masses / xp.where(families[:, None] == families[None], masses[None], 0).sum(1)


def _descend(matrix: Any, start: Any) -> Any:
    """Nesterov's method on x'Zx / 2 - sum(x) over x >= 0, whose minimiser is a multiple of p.

    `start` is 1 over each row sum of Z. Those sums bound its curvature, so they set the steps.
    Each step reads all of Z, and float32 is as accurate as the result.
    """
    xp, dtype = namespace(matrix, start), start.dtype
    matrix, start = matrix.astype("float32"), start.astype("float32")

    def step(state: tuple) -> tuple:
        point, ahead, _, number = state
        moved = xp.maximum(ahead - start * (dot(matrix, ahead) - 1), 0)
        change = abs(moved - ahead).sum() / moved.sum()
        return moved, moved + number / (number + 3) * (moved - point), change, number + 1

    def unfinished(state: tuple) -> Any:
        return (state[2] > SETTLED_CHANGE) & (state[3] < MOST_GRADIENT_STEPS)

    zero = xp.zeros_like(start, shape=())
    point, *_ = while_loop(unfinished, step, (start, start, zero + INF, zero))
    return point.astype(dtype) / point.astype(dtype).sum()
