"""Batches of small problems, whether broadcast or mapped, as the rows of one table."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap

from gibbsjax.kernels.support.rows import Job, map_rows
from gibbsjax.kernels.support.sharding import explicit_axes, mesh_of
from gibbsjax.kernels.support.tuning import SMALL_TABLE_CELLS


def map_problems(job: Job, *operands: Array) -> Any:
    """Run `job` along the last axis of operands whose other axes broadcast.

    An enclosing `vmap` becomes one more of those axes, so that a thousand mapped problems run
    as fast as a table with a thousand rows. Not differentiable.
    """

    @custom_vmap
    def run(*operands: Array) -> Any:
        return _broadcast(job, *operands)

    @run.def_vmap
    def run_batch(size: int, batched: Sequence[bool], *operands: Array) -> tuple[Any, Any]:
        results = run(
            *(x if mapped else x[None] for x, mapped in zip(operands, batched, strict=True))
        )
        return results, jax.tree.map(lambda _: True, results)

    rank = max(x.ndim for x in operands)
    return run(*(jnp.expand_dims(x, range(rank - x.ndim)) for x in operands))


def _broadcast(job: Job, *operands: Array) -> Any:
    batch = jnp.broadcast_shapes(*(x.shape[:-1] for x in operands))
    problems = math.prod(batch)
    cells = problems * max(x.shape[-1] for x in operands)
    columns_split = any(explicit_axes(x)[-1] for x in operands)
    if problems == 1 or cells < SMALL_TABLE_CELLS or columns_split:
        return job.exact(*operands, axis=-1)

    # Merging axes would copy an operand that is broadcast along some, or gather a sharded one.
    long_axes = [axis for axis, size in enumerate(batch) if size > 1]
    whole_or_shared = all(math.prod(x.shape[:-1]) in (1, problems) for x in operands)
    if len(long_axes) == 1 or (whole_or_shared and mesh_of(operands).size <= 1):
        results = map_rows(job, *(x.reshape(-1, x.shape[-1]) for x in operands))
        return jax.tree.map(lambda x: x.reshape(*batch, -1), results)

    axis = min(long_axes, key=lambda axis: batch[axis])
    in_axes = [axis if x.shape[axis] > 1 else None for x in operands]
    squeezed = [x if x.shape[axis] > 1 else x.squeeze(axis) for x in operands]
    return jax.vmap(partial(_broadcast, job), in_axes, axis)(*squeezed)
