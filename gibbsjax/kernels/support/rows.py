"""The one pass over the rows of a table.

A kernel is a function of two-dimensional blocks and of `axis`, the axis on which those blocks
hold the candidates. It may offer shortcuts: cheaper versions that also say which rows they
got right. The pass cuts the table into blocks, tries a shortcut on each, and redoes the
remaining rows with the kernel proper. An operand with a single row is shared by all rows.

Nothing here is differentiable: callers wrap it in a `custom_jvp`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.support.sharding import over_shards
from gibbsjax.kernels.support.transforms import any_in_batch, told_batch_size
from gibbsjax.kernels.support.tuning import (
    BLOCKED_GRAM_CELLS,
    BLOCKED_GRAM_COLUMNS,
    RUN_ROWS,
    SAMPLE_ROWS,
    SAMPLED_TABLE_CELLS,
    Tuning,
    product,
    tuned,
)

Kernel = Callable[..., Any]


class Job(NamedTuple):
    """What to compute on each block."""

    exact: Kernel
    """`exact(*blocks, axis=...)` gives a pytree of results."""
    shortcut: Kernel | None = None
    """Gives `(results, trusted)`, with one flag a row."""
    sturdier_shortcut: Kernel | None = None
    """Takes the shortcut's place if that fails on a sample of the rows."""
    transpose: bool | None = None
    """Whether the candidates go on axis 0. By default the table's width decides."""


def map_rows(job: Job, *operands: Array) -> Any:
    """Results for every row, each of shape (rows, width)."""
    return _run(job, operands, summed=False)


def sum_rows(job: Job, *operands: Array, row_weights: Array | None) -> Any:
    """Weighted sums over rows.

    The job receives the block's row weights as its last operand, and returns its own sums. It
    must leave out rows of weight 0 and, in a shortcut, those that it does not trust.
    """
    weights = jnp.ones(1, operands[0].dtype) if row_weights is None else row_weights
    return _run(job, (*operands, weights[:, None]), summed=True)


def weighted_sum(weights: Array, block: Array) -> Array:
    """`weights @ block`, without the drift of adding thousands of like terms in sequence."""
    runs, end = len(block) // RUN_ROWS, len(block) // RUN_ROWS * RUN_ROWS
    whole = (
        weights[:end].reshape(runs, RUN_ROWS),
        block[:end].reshape(runs, RUN_ROWS, block.shape[1]),
    )
    return product("ri,rim->rm", *whole).sum(0) + product("i,im->m", weights[end:], block[end:])


def gram(root: Kernel, table: Array, *others: Array, row_weights: Array) -> Array:
    """X'X for X = root(table, *others, row_weights[:, None]), which is 0 on rows of weight 0."""

    def block(*operands: Array, axis: int = 1) -> Array:
        rows = root(*operands)
        return product("ij,ik->jk", rows, rows)

    if table.size < BLOCKED_GRAM_CELLS or table.shape[1] > BLOCKED_GRAM_COLUMNS:
        return block(table, *others, row_weights[:, None])
    return sum_rows(Job(block, transpose=False), table, *others, row_weights=row_weights)


def _run(job: Job, operands: Sequence[Array], *, summed: bool) -> Any:
    if job.sturdier_shortcut and max(x.size for x in operands) < SAMPLED_TABLE_CELLS:
        job = job._replace(shortcut=job.sturdier_shortcut, sturdier_shortcut=None)

    def on_shard(members: int, *operands: Array) -> Any:
        return tuned(lambda tuning: _Pass(job, operands, summed, members, tuning).run())

    return over_shards(told_batch_size(on_shard), operands, summed=summed)


def _ceil_div(count: Any, size: int) -> Any:
    return -(-count // size)


def _slice_rows(x: Array, start: Array, size: int) -> Array:
    """Sliced as one vector, which vectorises at any width, unless the offset would overflow."""
    if x.size >= 2**31:
        return lax.dynamic_slice_in_dim(x, start, size)
    width = x.shape[1]
    return lax.dynamic_slice_in_dim(x.ravel(), start * width, size * width).reshape(size, width)


class _Pass:
    """The loop over the blocks of one device's rows."""

    def __init__(
        self, job: Job, operands: Sequence[Array], summed: bool, members: int, tuning: Tuning
    ):
        self.job, self.operands, self.summed = job, operands, summed
        self.rows = max(len(operand) for operand in operands)
        columns = max(operand.shape[1] for operand in operands)
        most_cells = tuning.block_cells(self.rows * columns)
        # Under `vmap`, every member of the batch has its own numbers for each row.
        most_rows = min(tuning.block_rows, max(RUN_ROWS, most_cells // members))
        most_rows = max(1, min(most_rows, most_cells // columns))
        self.block_rows = _ceil_div(self.rows, _ceil_div(self.rows, most_rows))
        if RUN_ROWS < self.block_rows < self.rows:
            self.block_rows = min(self.rows, _ceil_div(self.block_rows, RUN_ROWS) * RUN_ROWS)
        self.blocks = _ceil_div(self.rows, self.block_rows)
        self.repair_rows = _ceil_div(self.block_rows, tuning.repair_fraction)
        narrow = columns <= tuning.narrow_columns
        self.axis = 0 if (narrow if job.transpose is None else job.transpose) else 1

    def run(self) -> Any:
        block = partial(self._block, self._shortcut_fails_on_sample())
        if self.blocks == 1:
            return block(0)
        if self.summed:
            return jax.tree.map(lambda x: x.sum(0), lax.map(block, jnp.arange(self.blocks)))

        block = jax.jit(block)  # One trace serves both for the shapes and for the loop.
        # A zero made from the operands varies over the same `shard_map` axes as they do.
        zero = sum(jnp.zeros_like(operand, shape=()) for operand in self.operands)
        blank = jax.tree.map(
            lambda x: jnp.broadcast_to(zero, (self.rows, x.shape[1])).astype(x.dtype),
            jax.eval_shape(block, 0),
        )

        def write(number: Array, outputs: Any) -> Any:
            put = partial(lax.dynamic_update_slice_in_dim, start_index=self._start(number), axis=0)
            return jax.tree.map(put, outputs, block(number))

        return lax.fori_loop(0, self.blocks, write, blank)

    def _start(self, number: Array | int) -> Array:
        """The last block backs up over its neighbour, since padding would copy the table."""
        return jnp.minimum(number * self.block_rows, self.rows - self.block_rows)

    def _shortcut_fails_on_sample(self) -> Array | None:
        if self.job.shortcut is None or self.job.sturdier_shortcut is None:
            return None
        stride = _ceil_div(self.rows, min(SAMPLE_ROWS, _ceil_div(self.block_rows, 4)))
        _, trusted = self._call(self.job.shortcut, lambda x: x[::stride], jnp.ones(1, bool))
        return any_in_batch(~trusted)

    def _block(self, be_sturdy: Array | None, number: Array | int) -> Any:
        start = self._start(number)
        read = partial(_slice_rows, start=start, size=self.block_rows)
        fresh = start + jnp.arange(self.block_rows) >= number * self.block_rows
        exact, shortcut, sturdier = (partial(self._call, job, read, fresh) for job in self.job[:3])
        if self.job.shortcut is None:
            return self._by_row(exact())

        results, trusted = (
            shortcut() if be_sturdy is None else lax.cond(be_sturdy, sturdier, shortcut)
        )
        wrong = ~trusted.ravel() & fresh if self.summed else ~trusted.ravel()
        repair = partial(self._repair, wrong, start)
        return lax.cond(any_in_batch(wrong), repair, lambda x: x, self._by_row(results))

    def _repair(self, wrong: Array, start: Array, results: Any) -> Any:
        """Redo the wrong rows of a block, so that the cost follows their number."""
        end, batch = self.block_rows, self.repair_rows
        places = jnp.where(wrong, wrong.cumsum() - 1, end + batch)
        queue = jnp.full(end + batch, end).at[places].set(jnp.arange(end), mode="drop")

        def redo(number: Array, results: Any) -> Any:
            rows = lax.dynamic_slice_in_dim(queue, number * batch, batch)
            read = partial(jnp.take, indices=start + rows, axis=0, mode="clip")
            redone = self._by_row(self._call(self.job.exact, read, rows < end))
            if self.summed:
                return jax.tree.map(jnp.add, results, redone)
            return jax.tree.map(lambda x, new: x.at[rows].set(new, mode="drop"), results, redone)

        return lax.fori_loop(0, _ceil_div(wrong.sum(), batch), redo, results)

    def _call(self, kernel: Any, read: Callable[[Array], Array], counted: Array) -> Any:
        blocks = [read(x) if len(x) == self.rows else x for x in self.operands]
        if self.summed:
            blocks[-1] = jnp.where(counted[:, None], blocks[-1], 0)
        return kernel(*(x if self.axis else x.T for x in blocks), axis=self.axis)

    def _by_row(self, results: Any) -> Any:
        return results if self.summed or self.axis else jax.tree.map(jnp.transpose, results)
