"""Loops over rows that leave a sharded table where it is."""

import math
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec


def mesh_of(operands: Sequence[Array]) -> AbstractMesh:
    """The mesh that the operands lie on, which is empty if they lie on one device."""
    meshes = (jax.typeof(x).sharding.mesh for x in jax.tree.leaves(operands))
    return max(meshes, key=lambda mesh: mesh.size)


def explicit_axes(x: Array) -> tuple:
    """For each axis of `x`, the Explicit mesh axes that split it, or None."""
    return tuple(jax.typeof(x).sharding.spec)


def inferring_shardings(compute: Callable, operands: Sequence[Array], result_axes: tuple) -> Any:
    """Call `compute`, with XLA left to shard its slices and scatters, as Explicit axes do not."""
    mesh = mesh_of(operands)
    if not mesh.explicit_axes:
        return compute(*operands)
    sharding = NamedSharding(mesh, PartitionSpec(*result_axes))
    return jax.sharding.auto_axes(compute, axes=mesh.explicit_axes, out_sharding=sharding)(
        *operands
    )


def replicated_results(compute: Callable) -> Callable:
    """Decorate a function of sharded rows whose results are small enough for every device.

    Its keyword arguments are static.
    """

    @wraps(compute)
    def run(*operands: Any, **options: Any) -> Any:
        return inferring_shardings(partial(compute, **options), operands, ())

    return run


def varying_like(values: Any, others: Any) -> Any:
    """`values` unchanged, but batched and split over devices wherever any of `others` is.

    JAX asks that of a loop's first state, and of an array that a sharded batch indexes. The
    compiler removes the selections.
    """
    flag = jax.tree.reduce(lambda found, x: found | jnp.any(x), others, False)
    return jax.tree.map(lambda x: jnp.where(flag, x, x), values)


def over_shards(loop: Callable, operands: Sequence[Array], *, summed: bool) -> Any:
    """Run `loop` on each device's rows, then join its results or add them.

    One loop over all rows would gather the table onto every device. Under Auto axes a trace
    cannot see which axis is split, so rows are cut as finely as any layout could need.
    """
    (rows,) = jnp.broadcast_shapes(*(x.shape[:1] for x in operands))
    if not isinstance(rows, int):  # A symbolic number, as in an export, cannot be cut.
        return loop(*operands)
    mesh = mesh_of(operands)
    devices = jax.device_count() if mesh.empty else mesh.size
    shards = math.gcd(rows, devices // math.prod(mesh.shape[name] for name in mesh.manual_axes))

    def on_all(*operands: Array) -> Any:
        if shards == 1:
            return loop(*operands)
        in_axes = [0 if len(x) == rows else None for x in operands]
        pieces = [x.reshape(shards, -1, *x.shape[1:]) if len(x) == rows else x for x in operands]
        results = jax.vmap(loop, in_axes)(*pieces)
        return jax.tree.map(
            lambda x: x.sum(0) if summed else x.reshape(rows, *x.shape[2:]), results
        )

    row_axes = next(filter(None, (explicit_axes(x)[0] for x in operands)), None)
    return inferring_shardings(on_all, operands, () if summed else (row_axes,))
