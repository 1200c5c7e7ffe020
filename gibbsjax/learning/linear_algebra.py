"""The products and factorisations of the solvers, for NumPy and JAX arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve

from gibbsjax.kernels.support.arrays import namespace
from gibbsjax.kernels.support.blocks import sum_blocks
from gibbsjax.kernels.support.products import product
from gibbsjax.kernels.support.transforms import any_in_batch, differentiated_as

Solve = Callable[[Any], Any]

# A block of this many float64 cells stays in a core's own cache between two NumPy calls.
HOST_BLOCK_CELLS = 2**16
# With fewer rows than this in a block, adding up the blocks' results costs as much as making them.
HOST_BLOCK_ROWS = 1024
# A triangle up to this size is inverted in one call. Halving a larger one skips its zeros.
SMALL_TRIANGLE = 64
# A product adds its terms in sequence. In float32, runs this long drift by under 1e-5.
RUN_ROWS = 256


def either(flag: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """`lax.cond`, or Python's own `if` on a NumPy flag.

    Under `vmap` the whole batch takes `if_true` if any member asks for it, so that only one side
    runs. That side must therefore suit them all.
    """
    if namespace(flag) is np:
        return if_true() if flag else if_false()
    return lax.cond(any_in_batch(flag), if_true, if_false)


def dot(a: Any, b: Any) -> Any:
    """`a @ b` in full precision, for vectors and matrices."""
    if namespace(a, b) is np:
        return a @ b
    left, right = "ij"[2 - a.ndim :], "jk"[: b.ndim]
    return product(f"{left},{right}->{left[:-1]}{right[1:]}", a, b)


def sum_of_rows(weights: Any, table: Any) -> Any:
    """`weights @ table`. In float32, one long sum would drift as far as a solver's tolerance."""
    if namespace(table) is np or table.dtype == np.float64 or len(table) <= 4 * RUN_ROWS:
        return dot(weights, table)
    return _sum_in_runs(weights, table)


@differentiated_as(dot)
def _sum_in_runs(weights: Any, table: Any) -> Any:
    def block(table: Any, weights: Any) -> Any:
        end = len(table) // RUN_ROWS * RUN_ROWS
        runs = (
            weights[:end].reshape(-1, RUN_ROWS),
            table[:end].reshape(-1, RUN_ROWS, table.shape[1]),
        )
        return product("ri,rim->rm", *runs).sum(0) + dot(weights[end:, 0], table[end:])

    return sum_blocks(block, table, row_weights=weights)


def gram(table: Any, row_scales: Any, column_scales: Any = None, dtype: Any = None) -> Any:
    """X'X, where X is the table with its rows and columns scaled. X is never held whole.

    X may be rounded to `dtype` for a quicker product.
    """

    def scaled(table: Any, row_scales: Any) -> Any:
        rows = table * row_scales
        if column_scales is not None:
            rows *= column_scales[None]
        rows = rows.astype(dtype) if dtype else rows
        return dot(rows.T, rows).astype(table.dtype)

    if namespace(table, row_scales) is not np:
        return sum_blocks(scaled, table, row_weights=row_scales)
    if column_scales is not None and dtype is None:
        # float64 has the range to apply these scales afterwards, which saves a pass.
        return column_scales[:, None] * gram(table, row_scales) * column_scales
    size = max(HOST_BLOCK_ROWS, HOST_BLOCK_CELLS // table.shape[1])
    blocks = (slice(start, start + size) for start in range(0, len(table), size))
    return sum(scaled(table[block], row_scales[block, None]) for block in blocks)


def cholesky(matrix: Any) -> Solve:
    """A solver for a symmetric matrix. It gives NaN unless the matrix is positive definite."""
    if namespace(matrix) is not np:
        factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
        return lambda right: cho_solve((factor, True), right)
    try:
        inverse = _inverse_of_upper(np.linalg.cholesky(matrix).T)
    except np.linalg.LinAlgError:
        return lambda right: right * np.nan
    return lambda right: inverse @ (right @ inverse)


def _inverse_of_upper(triangle: np.ndarray) -> np.ndarray:
    """NumPy has no triangular solver, so a factor that is used several times is inverted."""
    if len(triangle) <= SMALL_TRIANGLE:
        return np.linalg.inv(triangle)
    half = len(triangle) // 2
    top, bottom = map(_inverse_of_upper, (triangle[:half, :half], triangle[half:, half:]))
    corner = -top @ triangle[:half, half:] @ bottom
    return np.block([[top, corner], [np.zeros_like(corner.T), bottom]])
