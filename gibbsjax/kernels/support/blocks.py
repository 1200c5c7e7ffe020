"""Running one formula over the rows of a table, in the way that suits the table's shape.

On a CPU, a table that outgrows the cache goes through the formula in blocks of rows, so that
temporaries stay small. Other platforms get it whole. Only static shapes decide, never values.

Operands have their rows on axis 0, and one with a single row is shared by all rows.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.support.inputs import same_rank
from gibbsjax.kernels.support.sharding import explicit_axes, mesh_of, over_shards

# Up to this many cells, a table and its temporaries fit in a CPU's last cache.
CACHE_CELLS = 2**21
# A table is cut into this many blocks, so that temporaries stay under a tenth of it. The formulas
# that sum hold up to three copies of a block, and those with a result for each row up to five.
SUMMED_BLOCKS, MAPPED_BLOCKS = 30, 56
# Smaller blocks do not repay waking the threads, and larger ones leave the cache.
LEAST_BLOCK_CELLS, MOST_BLOCK_CELLS = 180_000, 2**20
# Threads share out a block's tiles. A tile has this many rows, or the fewer if they are so wide.
TILE_ROWS, WIDE_TILE_ROWS, WIDE_COLUMNS = 128, 16, 256
# A row this short cannot fill a CPU's vectors, so tiles are transposed to run along the rows.
NARROW_COLUMNS = 24
# Fewer tiles than this do not repay the rearranging.
LEAST_TILES = 4


def is_large(cells: Any) -> bool:
    """Whether so many cells outgrow the cache. A symbolic size, as in an export, never does."""
    return isinstance(cells, int) and cells > CACHE_CELLS


def map_blocks(formula: Callable, *operands: Array) -> Any:
    """`formula(*operands)`, a pytree with a row for each row. Not for reverse-mode derivatives."""
    if not is_large(_rows(operands) * _row_cells(operands)):
        return formula(*operands)

    def loop(*operands: Array) -> Any:
        rows, size, count = _cut(operands, _row_cells(operands), MAPPED_BLOCKS)

        @jax.jit  # One trace serves both for the shapes and for the loop.
        def block(start: Array) -> Any:
            return formula(*(_slice(x, start, size) for x in operands))

        def write(number: Array, results: Any) -> Any:
            start = jnp.minimum(number * size, rows - size)
            put = partial(lax.dynamic_update_slice_in_dim, start_index=start, axis=0)
            return jax.tree.map(put, results, block(start))

        blank = jax.tree.map(lambda x: _zeros(x, operands, rows), jax.eval_shape(block, 0))
        return lax.fori_loop(0, count, write, blank)

    return over_shards(partial(_by_platform, loop, formula), operands, summed=False)


def sum_blocks(
    formula: Callable, *operands: Array, row_weights: Array | None, row_cells: int | None = None
) -> Any:
    """`formula(*operands, row_weights[:, None])`, a pytree of weighted sums over the rows.

    The formula must leave out rows of weight 0. `row_cells` is how many numbers it holds for each
    row, if that is more than an operand has. Not for reverse-mode derivatives.
    """
    weights = jnp.ones((1, 1), operands[0].dtype) if row_weights is None else row_weights[:, None]
    row_cells = row_cells or _row_cells(operands)

    def whole(*operands: Array) -> Any:
        *others, weights = operands
        return formula(*others, jnp.broadcast_to(weights, (_rows(others), 1)))

    def loop(*operands: Array) -> Any:
        rows, size, count = _cut(operands, row_cells, SUMMED_BLOCKS)

        @jax.jit
        def block(number: Array) -> Any:
            start = jnp.minimum(number * size, rows - size)
            *others, weights = (_slice(x, start, size) for x in operands)
            repeated = start + jnp.arange(size)[:, None] < number * size
            return formula(*others, jnp.where(repeated, 0, weights))

        blank = jax.tree.map(lambda x: _zeros(x, operands), jax.eval_shape(block, 0))
        return lax.fori_loop(0, count, lambda i, sums: jax.tree.map(jnp.add, sums, block(i)), blank)

    run = partial(_by_platform, loop, whole) if is_large(_rows(operands) * row_cells) else whole
    return over_shards(run, (*operands, weights), summed=True)


def tiled(*operands: Array) -> tuple[list[Array], int]:
    """Tables as (tiles, rows, M) or, if narrow, as (tiles, M, rows), and the axis that M is on."""
    rows, columns = _rows(operands), _row_cells(operands)
    if not _has_tiles(rows, columns):
        return [x[None] for x in operands], 2
    size = rows if rows % _tile_rows(columns) else _tile_rows(columns)
    tiles = [x[None] if len(x) == 1 else x.reshape(-1, size, x.shape[1]) for x in operands]
    if not _is_narrow(rows, columns):
        return tiles, 2
    return [_in_memory(x.swapaxes(1, 2)) for x in tiles], 1


def by_rows(formula: Callable, *operands: Array) -> Any:
    """`formula(*operands, axis=-1)` for operands whose leading axes broadcast, differentiably.

    The formula treats each row alone, with the candidates along `axis`, and its reductions keep
    that axis.
    """

    def on_tiles(*tables: Array) -> Any:
        tiles, axis = tiled(*tables)
        results = formula(*tiles, axis=axis)
        return jax.tree.map(lambda x: x.swapaxes(axis, 2).reshape(-1, x.shape[axis]), results)

    def whole(*operands: Array) -> Any:
        if not _is_narrow(*_table_shape(operands)) or not flattens_freely(*operands):
            return formula(*operands, axis=-1)
        return _as_tables(lambda *tables: over_shards(on_tiles, tables, summed=False), *operands)

    return in_blocks(whole, *operands, on_block=on_tiles)


def in_blocks(formula: Callable, *operands: Array, on_block: Callable | None = None) -> Any:
    """`formula(*operands)`, where it treats each row of the broadcast leading axes alone.

    `on_block` may give the same results faster on a block. Derivatives are those of `formula` on
    the whole table, since a loop would have to keep every block's temporaries for them anyway.
    """
    operands = same_rank(*operands)
    if not is_large(math.prod(_table_shape(operands))) or not flattens_freely(*operands):
        return formula(*operands)
    blocked = jax.custom_jvp(partial(_as_tables, partial(map_blocks, on_block or formula)))
    blocked.defjvp(partial(jax.jvp, formula))
    return blocked(*operands)


def flattens_freely(*operands: Array) -> bool:
    """Whether leading axes can become one, without copying an operand or gathering its shards."""
    batch = jnp.broadcast_shapes(*(x.shape[:-1] for x in operands))
    if any(explicit_axes(x)[-1] for x in operands):
        return False
    if mesh_of(operands).size > 1 and sum(size != 1 for size in batch) > 1:
        return False
    return all(math.prod(x.shape[:-1]) in (1, math.prod(batch)) for x in operands)


def _table_shape(operands: Sequence[Array]) -> tuple[Any, int]:
    batch = jnp.broadcast_shapes(*(x.shape[:-1] for x in operands))
    return math.prod(batch), max(x.shape[-1] for x in operands)


def _as_tables(run: Callable, *operands: Array) -> Any:
    batch = jnp.broadcast_shapes(*(x.shape[:-1] for x in operands))
    results = run(*(x.reshape(-1, x.shape[-1]) for x in operands))
    return jax.tree.map(lambda x: x.reshape(*batch, x.shape[-1]), results)


def _tile_rows(columns: int) -> int:
    return WIDE_TILE_ROWS if columns > WIDE_COLUMNS else TILE_ROWS


def _has_tiles(rows: Any, columns: int) -> bool:
    return isinstance(rows, int) and rows >= LEAST_TILES * _tile_rows(columns)


def _is_narrow(rows: Any, columns: int) -> bool:
    """Whether to transpose. A large table that is still whole would gain nothing."""
    if not _has_tiles(rows, columns) or is_large(rows * columns):
        return False
    # A table that does not divide into tiles is transposed whole, which costs about twice as much.
    return columns <= NARROW_COLUMNS // (2 if rows % TILE_ROWS else 1)


def _by_platform(loop: Callable, whole: Callable, *operands: Array) -> Any:
    return lax.platform_dependent(*operands, cpu=loop, default=whole)


def _rows(operands: Sequence[Array]) -> Any:
    return jnp.broadcast_shapes(*(x.shape[:1] for x in operands))[0]


def _row_cells(operands: Sequence[Array]) -> int:
    return max(math.prod(x.shape[1:]) for x in operands)


def _cut(operands: Sequence[Array], row_cells: int, blocks: int) -> tuple[int, int, int]:
    """The rows of the table, those of a block, and the number of blocks.

    The last block backs up over its neighbour, since padding would copy the table.
    """
    rows = _rows(operands)
    cells = min(max(rows * row_cells // blocks, LEAST_BLOCK_CELLS), MOST_BLOCK_CELLS)
    size = math.ceil(rows / math.ceil(rows * row_cells / cells))
    if _has_tiles(size, row_cells):
        size = min(size + -size % _tile_rows(row_cells), rows)
    return rows, size, math.ceil(rows / size)


def _slice(x: Array, start: Array, size: int) -> Array:
    return x if len(x) == 1 else lax.dynamic_slice_in_dim(x, start, size)


def _zeros(like: Any, operands: Sequence[Array], rows: int | None = None) -> Array:
    """A loop's first state, made from the operands so that it has their `shard_map` axes."""
    zero = sum(jnp.zeros_like(x, like.dtype, shape=()) for x in operands)
    return jnp.broadcast_to(zero, (rows, *like.shape[1:]) if rows else like.shape)


def _in_memory(x: Array) -> Array:
    """`x`, stored in the order of its axes. XLA would otherwise undo a transposition."""
    return x if 1 in x.shape[1:] else lax.optimization_barrier(x.ravel()).reshape(x.shape)
