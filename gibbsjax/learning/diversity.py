"""A prior that near copies cannot distort, with no threshold for what counts as near."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from gibbsjax.kernels.formulas import INF, finite_or_zero
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.shapes import PerRow, Predictions, Scalar
from gibbsjax.kernels.support.sharding import replicated_results
from gibbsjax.kernels.support.transforms import any_in_batch
from gibbsjax.kernels.support.tuning import product
from gibbsjax.learning import simplex
from gibbsjax.learning.distances import similarities
from gibbsjax.learning.duplicates import find_duplicates, first_copies
from gibbsjax.learning.objectives import Quadratic

# The share of the prior that is spread evenly, so that every candidate has some.
BALANCED_SHARE = 1e-3

# Beyond this many candidates, factorising their similarities takes too long.
EXACT_CANDIDATES = 2048
MOST_GRADIENT_STEPS = 100


def diversity_prior(
    predictions: Predictions, scale: Scalar, *, row_weights: PerRow | None = None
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

    Examples:
        >>> print(jnp.exp(diversity_prior([[0.0, 1e-4, 5.0]], scale=0.1)).round(2))
        [0.25 0.25 0.5 ]
    """
    dtype = inputs.float_type(predictions, scale)
    table = inputs.as_floats("predictions", predictions, dtype)
    rows, _ = inputs.prediction_shape(table)
    return _diversity_prior(
        table,
        inputs.rounding_residue(predictions, table),
        find_duplicates(predictions, row_weights=row_weights),
        checks.checked_scalar("scale", scale, checks.POSITIVE, dtype),
        checks.checked_row_weights(row_weights, rows, dtype),
    )


@jax.jit
@replicated_results
def _diversity_prior(
    table: Array, residue: Array | None, groups: Array, scale: Array, row_weights: Array | None
) -> Array:
    count = len(groups)
    first = jax.ops.segment_min(jnp.arange(count), groups, count)[groups]
    fixed, counts = lax.stop_gradient((table, row_weights))
    kin = lax.cond(
        any_in_batch(jnp.isinf(fixed)),
        lambda: first_copies(jnp.where(jnp.isinf(fixed), fixed, 0), counts),
        lambda: jnp.zeros_like(first),
    )
    shares, _ = checks.row_shares(table, row_weights)
    scale = checks.spoil(scale, checks.POSITIVE.holds(scale))
    alike = similarities(finite_or_zero(table), scale, shares, kin, residue)
    return jnp.log(diverse_masses(alike, first, jnp.zeros_like(first)))


def diverse_masses(alike: Array, first: Array, families: Array) -> Array:
    """Masses that sum to 1 in each family, given `similarities` and `first_copies`."""
    distinct = (first == jnp.arange(len(first))).astype(alike.dtype)
    start = lax.stop_gradient(distinct / product("jk,k->j", alike, distinct))
    # Dividing by the starting value makes the solver's tolerance a relative one.
    objective = Quadratic(alike, 1 / start.sum())
    fixed, no_pull = lax.stop_gradient(objective), jnp.zeros_like(start)
    if len(first) <= EXACT_CANDIDATES:
        masses = simplex.minimise(fixed, start / start.sum(), no_pull)
    else:
        masses = _descend(fixed.matrix, start)
    masses = simplex.with_derivatives(objective, fixed, masses, no_pull)
    diverse = within(masses, families)[first] * equal_parts(first, alike.dtype)
    balanced = within(equal_parts(first, alike.dtype), families)
    return (1 - BALANCED_SHARE) * diverse + BALANCED_SHARE * balanced


def equal_parts(first: Array, dtype: jnp.dtype) -> Array:
    """1 over the number of copies of each candidate."""
    return 1 / jnp.bincount(first, length=len(first))[first].astype(dtype)


def within(masses: Array, families: Array) -> Array:
    """Each mass as a share of its family's, or 0 if that has none."""
    totals = jax.ops.segment_sum(masses, families, len(masses))[families]
    return masses / jnp.where(totals == 0, 1, totals)


def _descend(matrix: Array, start: Array) -> Array:
    """Nesterov's method on x'Zx / 2 - sum(x) over x >= 0, whose minimiser is a multiple of p.

    `start` is 1 over each row sum of Z. Those sums bound its curvature, so they set the steps.
    Each step reads all of Z, and float32 is as accurate as the result.
    """
    dtype, matrix, start = start.dtype, matrix.astype("float32"), start.astype("float32")

    def step(state: tuple) -> tuple:
        point, ahead, _, number = state
        moved = jnp.maximum(ahead - start * (product("jk,k->j", matrix, ahead) - 1), 0)
        change = abs(moved - ahead).sum() / moved.sum()
        return moved, moved + number / (number + 3) * (moved - point), change, number + 1

    def unfinished(state: tuple) -> Array:
        return (state[2] > 1e-5) & (state[3] < MOST_GRADIENT_STEPS)

    zero = jnp.zeros_like(start, shape=())
    point, *_ = lax.while_loop(unfinished, step, (start, start, zero + INF, zero))
    return point.astype(dtype) / point.astype(dtype).sum()
