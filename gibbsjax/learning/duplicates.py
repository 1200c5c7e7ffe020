"""Which candidates are exact copies of each other."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Int

from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.blocks import is_large, sum_blocks
from gibbsjax.kernels.support.shapes import PerCandidate, PerRow, Predictions
from gibbsjax.kernels.support.sharding import replicated_results
from gibbsjax.kernels.support.transforms import any_in_batch

# Up to this many hashes are compared in all pairs, which compiles faster than a sort.
PAIRED_COLUMNS = 512


def find_duplicates(
    predictions: Predictions,
    *,
    row_weights: PerRow | None = None,
    where: PerCandidate | None = None,
) -> Int[Array, " M"]:
    """Group the candidates that are equal on every row, numbered by first appearance.

    -0.0 equals 0.0, and NaN equals NaN. Nothing is rounded, even with 64-bit mode off. Equal
    predictions are evidence, not proof, that two candidates are the same function.

    Args:
        predictions: Of shape (n, M, ...): floats, integers or booleans.
        row_weights: Of shape (n,). A row of weight 0 is never read.
        where: Booleans of shape (M,). A candidate that is false here is never read. It gets a group
            of its own, numbered after all those of the others.

    Examples:
        >>> print(find_duplicates([[1, 2, 1, 1], [3, 4, 3, 5]]))
        [0 1 0 2]
        >>> print(find_duplicates([[1, 2, 1, 1]], where=[False, True, True, True]))
        [2 0 1 1]
    """
    table = inputs.as_array("predictions", predictions)
    rows, count = inputs.prediction_shape(table)
    counts = checks.checked_row_weights(row_weights, rows, inputs.float_type(row_weights))
    if not table.size:
        raise ValueError(f"predictions must hold something to compare, got shape {table.shape}")
    return _find_duplicates(_unrounded(table), counts, checked_where(where, count))


def checked_where(where: Any, count: int) -> Any:
    """A boolean for each candidate, or None if none were given."""
    if where is None:
        return None
    flags = inputs.as_mask("where", where)
    inputs.check_shape("where", flags, (count,), meaning="one for each candidate")
    return flags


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
def _find_duplicates(table: Array, row_weights: Array | None, where: Array | None) -> Array:
    first = first_copies(*lax.stop_gradient((table, row_weights)), where)
    opens_group = first == jnp.arange(len(first))
    if where is None:
        return opens_group.cumsum()[first] - 1
    real = (opens_group & where).cumsum()
    return jnp.where(where, real[first], real[-1] + (~where).cumsum()) - 1


def first_copies(table: Any, row_weights: Array | None = None, where: Array | None = None) -> Any:
    """For each column of table[n, M, ...], the index of the first that equals it.

    A column that `where` leaves out equals no other. Hashes suggest the copies, and a comparison
    of whole columns confirms them. A NumPy table must be (n, M) float64, and come alone.
    """
    if isinstance(table, np.ndarray):
        return _first_copies_in_numpy(table)
    rows, columns = table.shape[:2]
    table = table.reshape(rows, columns, math.prod(table.shape[2:]))
    hashes = _hashes(table, row_weights)
    own = jnp.zeros_like(hashes, int) + jnp.arange(columns)

    def earliest(among: Array) -> Array:
        """For each column, the first among these that has its hash. It must be one of them."""
        if columns <= PAIRED_COLUMNS:
            return jnp.where(
                (hashes[:, None] == hashes[None]) & among[None], own[None], columns
            ).min(1)
        order = jnp.lexsort((~among, hashes))
        return order[jnp.searchsorted(hashes[order], hashes)]

    def confirm(state: tuple[Array, Array]) -> tuple[Array, Array]:
        """One round settles everything, unless different columns share a hash."""
        first, suspects = state
        differs = _bits(table) != _bits(table.take(suspects, 1, mode="clip"))
        if row_weights is not None:
            differs &= row_weights[:, None, None] != 0
        wrong = differs.any((0, 2))
        return jnp.where(wrong | (suspects == own), first, suspects), jnp.where(
            wrong, earliest(wrong), own
        )

    present = jnp.ones_like(own, bool) if where is None else where
    suspects = jnp.where(present, earliest(present), own)

    def confirmed() -> Array:
        return lax.while_loop(
            lambda state: any_in_batch(state[1] != own), confirm, (own, suspects)
        )[0]

    if not is_large(table.size):
        return confirmed()
    # Without the branch, XLA would prepare the table for a loop that never runs.
    return lax.cond(any_in_batch(suspects != own), confirmed, lambda: own)


def _first_copies_in_numpy(table: np.ndarray) -> np.ndarray:
    _, hashes, counts = np.unique(
        table.view(np.uint64).sum(0), return_inverse=True, return_counts=True
    )
    first, seen = np.arange(len(hashes)), {}
    for column in np.flatnonzero(counts[hashes] > 1):
        first[column] = seen.setdefault(table[:, column].tobytes(), column)
    return first


def _hashes(table: Array, row_weights: Array | None) -> Array:
    """One for each column. They are integer sums, which do not depend on the order of adding."""
    rows, _, outcomes = table.shape

    def block(table: Array, numbers: Array, counted: Array) -> Array:
        places = (
            numbers[..., None] * outcomes + jnp.arange(outcomes, dtype=numbers.dtype)[None, None]
        )
        hashes = _scrambled(_bits(table), places)
        return jnp.where(counted[..., None] == 0, 0, hashes).sum((0, 2), dtype=hashes.dtype)

    counts = jnp.ones(1, jnp.float32) if row_weights is None else row_weights
    numbers = jnp.arange(rows, dtype=jnp.uint32)[:, None]
    return sum_blocks(block, table, numbers, row_weights=counts)


def _bits(x: Array) -> Array:
    """Unsigned integers that are equal where `x` is. A CPU takes subnormal floats for 0."""
    kind = jnp.dtype(f"uint{8 * max(4, x.dtype.itemsize)}")
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return x.astype(kind)
    bits = lax.bitcast_convert_type(x.astype(f"float{8 * kind.itemsize}"), kind)
    negative_zero = kind.type(2 ** (8 * kind.itemsize - 1))
    return jnp.where(jnp.isnan(x), ~kind.type(0), jnp.where(bits == negative_zero, 0, bits))


def _scrambled(bits: Array, place: Array) -> Array:
    """Multiply-and-shift mixing by the golden ratio's digits, which differs from place to place."""
    kind = bits.dtype
    odd = kind.type(0x9E3779B97F4A7C15 % 2 ** (8 * kind.itemsize))
    bits += place.astype(kind) * odd
    for _ in range(2):
        bits = (bits ^ (bits >> 4 * kind.itemsize)) * odd
    return bits
