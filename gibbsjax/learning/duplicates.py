"""Which candidates are exact copies of each other."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Int

from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.rows import Job, sum_rows
from gibbsjax.kernels.support.shapes import PerRow, Predictions
from gibbsjax.kernels.support.sharding import replicated_results
from gibbsjax.kernels.support.transforms import any_in_batch


def find_duplicates(
    predictions: Predictions, *, row_weights: PerRow | None = None
) -> Int[Array, " M"]:
    """Group the candidates that are equal on every row, numbered by first appearance.

    -0.0 equals 0.0, and NaN equals NaN. Nothing is rounded, even with 64-bit mode off. Equal
    predictions are evidence, not proof, that two candidates are the same function.

    Args:
        predictions: Of shape (n, M, ...): floats, integers or booleans.
        row_weights: Of shape (n,). A row of weight 0 is never read.

    Examples:
        >>> print(find_duplicates([[1, 2, 1, 1], [3, 4, 3, 5]]))
        [0 1 0 2]
    """
    table = inputs.as_array("predictions", predictions)
    rows, _ = inputs.prediction_shape(table)
    counts = checks.checked_row_weights(row_weights, rows, inputs.float_type(row_weights))
    if not table.size:
        raise ValueError(f"predictions must hold something to compare, got shape {table.shape}")
    return _find_duplicates(_unrounded(table), counts)


def _unrounded(table: Any) -> Any:
    """Host numbers that JAX would narrow, as pairs of 32-bit words."""
    if isinstance(table, Array) or table.itemsize < 8 or jax.enable_x64.value:
        return table
    if table.dtype.kind == "f":
        table = np.add(table, 0.0, order="C")  # Makes -0.0 positive.
        table[np.isnan(table)] = np.nan
    return np.ascontiguousarray(table)[..., None].view(np.uint32)


@jax.jit
@replicated_results
def _find_duplicates(table: Array, row_weights: Array | None) -> Array:
    first = first_copies(lax.stop_gradient(table), lax.stop_gradient(row_weights))
    return (first == jnp.arange(len(first))).cumsum()[first] - 1


def first_copies(
    table: Array, row_weights: Array | None = None, families: Array | None = None
) -> Array:
    """For each column of table[n, M, ...], the index of the first in its family that equals it."""
    rows, columns = table.shape[:2]
    table = table.reshape(rows, columns, math.prod(table.shape[2:]))
    numbers = jnp.arange(rows, dtype=jnp.uint32)[:, None]
    job = Job(_row_hashes, transpose=False)
    by_outcome = sum_rows(job, table.reshape(rows, -1), numbers, row_weights=row_weights)
    hashes = _scrambled(by_outcome.reshape(columns, -1), jnp.arange(table.shape[2]))
    hashes = hashes.sum(1, dtype=hashes.dtype)
    if families is not None:
        hashes = _scrambled(hashes, families)

    own = jnp.zeros_like(hashes, int) + jnp.arange(columns)
    order = hashes.argsort(stable=True)
    alike = order[jnp.searchsorted(hashes[order], hashes)]

    def confirm(state: tuple[Array, Array]) -> tuple[Array, Array]:
        """One round settles everything, unless different columns share a hash."""
        first, unsettled = state
        suspects = jax.ops.segment_min(jnp.where(unsettled, own, columns), alike, columns)[alike]
        differs = _bits(table) != _bits(table.take(suspects, 1, mode="clip"))
        if row_weights is not None:
            differs &= row_weights[:, None, None] != 0
        equal = ~differs.any((0, 2))
        if families is not None:
            equal &= families == families[suspects]
        return jnp.where(unsettled & equal, suspects, first), unsettled & ~equal

    unsettled = jnp.bincount(alike, length=columns)[alike] > 1

    def confirmed() -> Array:
        return lax.while_loop(lambda state: any_in_batch(state[1]), confirm, (own, unsettled))[0]

    # Without the branch, XLA would prepare the table for a loop that never runs.
    return lax.cond(any_in_batch(unsettled), confirmed, lambda: own)


def _bits(x: Array) -> Array:
    """Unsigned integers that are equal where `x` is. A CPU takes subnormal floats for 0."""
    kind = jnp.dtype(f"uint{8 * max(4, x.dtype.itemsize)}")
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return x.astype(kind)
    bits = lax.bitcast_convert_type(x.astype(f"float{8 * kind.itemsize}"), kind)
    negative_zero = kind.type(2 ** (8 * kind.itemsize - 1))
    return jnp.where(jnp.isnan(x), ~kind.type(0), jnp.where(bits == negative_zero, 0, bits))


def _scrambled(bits: Array, place: Array) -> Array:
    kind = bits.dtype
    odd = kind.type(0x9E3779B97F4A7C15 % 2 ** (8 * kind.itemsize))
    bits += place.astype(kind) * odd
    for _ in range(2):
        bits = (bits ^ (bits >> 4 * kind.itemsize)) * odd
    return bits


def _row_hashes(block: Array, numbers: Array, counted: Array, axis: int) -> Array:
    """Integer sums, which unlike sums of floats do not depend on their order."""
    hashes = _scrambled(_bits(block), numbers)
    return jnp.where(counted == 0, 0, hashes).sum(0, dtype=hashes.dtype)
