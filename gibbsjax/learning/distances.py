"""How alike the columns of a table are, accurately even for near copies."""

from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.formulas import INF
from gibbsjax.kernels.support import inputs, rows
from gibbsjax.kernels.support.rows import Job, sum_rows
from gibbsjax.kernels.support.transforms import any_in_batch, differentiated_as
from gibbsjax.kernels.support.tuning import product

# Beyond this distance a similarity is too small to matter.
FAR = 20


def similarities(
    table: Array, scale: Array, shares: Array, families: Array, residue: Array | None = None
) -> Array:
    """exp(-RMS distance / scale) between the columns of table[n, M, ...] within each family."""

    def flat(x: Array) -> Array:
        return x.reshape(*x.shape[:2], -1).swapaxes(1, 2).reshape(-1, len(families))

    points = flat(table)
    outcomes = len(points) // len(shares)
    roots = (_root(jnp.repeat(shares / outcomes, outcomes)) / scale)[:, None]
    centre = _central_column(*lax.stop_gradient((points, roots)))
    residue = jnp.zeros((1, 1), points.dtype) if residue is None else flat(residue)
    distances = _root(_squared_distances(points, centre, residue, roots))
    return jnp.where(families[:, None] == families, jnp.exp(-distances), 0)


def _root(x: Array) -> Array:
    """A square root with slope 0 at 0."""
    return jnp.where(x <= 0, 0, jnp.sqrt(jnp.where(x <= 0, 1, x)))


def _central_column(points: Array, roots: Array) -> Array:
    """The column nearest the mean, which no wild column can drag away as it does the mean."""

    def block(points: Array, roots: Array, axis: int) -> Array:
        spread = (points - points.mean(1, keepdims=True)) * roots
        return (jnp.where(roots == 0, 0, spread) ** 2).sum(0)

    spreads = sum_rows(Job(block, transpose=False), points, row_weights=roots[:, 0])
    return lax.dynamic_slice_in_dim(points, spreads.argmin(), 1, axis=1)


def _placed(points: Array, centre: Array, residue: Array, roots: Array) -> Array:
    """Coordinates in which the plain distance is the one wanted."""
    residue_if_any = None if residue.size == 1 else residue
    return jnp.where(roots == 0, 0, inputs.centred(points, centre, residue_if_any)) * roots


@differentiated_as(lambda *operands: product("ij,ik->jk", *[_placed(*operands)] * 2))
def _gram(points: Array, centre: Array, residue: Array, roots: Array) -> Array:
    return rows.gram(_placed, points, centre, residue, row_weights=roots[:, 0])


def _squared_distances(*operands: Array) -> Array:
    """From one matrix product, with the columns in which it cancels badly done again."""
    gram = _gram(*operands)
    sizes = gram.diagonal()[:, None] + gram.diagonal()
    quick = sizes - 2 * gram
    sizes, fixed = lax.stop_gradient((sizes, quick))

    error = 4 * jnp.finfo(gram.dtype).eps * sizes
    least = _root(fixed - error)
    tolerance = 1e-6 if gram.dtype == jnp.float64 else 1e-4
    harmful = (error > tolerance * jnp.maximum(least, tolerance)) & (least < FAR)
    doubtful = ((harmful | (error == INF)) & ~jnp.eye(len(gram), dtype=bool)).any(0)
    redo = partial(_redone, lax.stop_gradient(operands), doubtful)
    right = lax.cond(any_in_batch(doubtful), redo, lambda x: x, fixed)
    return right + jnp.where(jnp.isfinite(fixed), quick - fixed, 0)


def _redone(operands: tuple[Array, ...], doubtful: Array, squared: Array) -> Array:
    placed = _placed(*operands)

    def redo(state: tuple[Array, Array]) -> tuple[Array, Array]:
        squared, left = state
        column = left.argmax()
        exact = ((placed - lax.dynamic_slice_in_dim(placed, column, 1, axis=1)) ** 2).sum(0)
        return squared.at[column].set(exact).at[:, column].set(exact), left.at[column].set(False)

    return lax.while_loop(lambda state: state[1].any(), redo, (squared, doubtful))[0]
