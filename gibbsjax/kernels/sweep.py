"""Many weight vectors over one table, as two matrix products.

`jax.vmap` over the log weights of `mixture_risk` comes here. Products need plain densities and
weights, which can underflow, so the few rows on which they do are redone in log space.
"""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from gibbsjax.kernels.softmax import INF, largest
from gibbsjax.kernels.support.blocks import sum_blocks
from gibbsjax.kernels.support.products import product

# Below this many weight vectors, or cells over all of them, the products save no time.
LEAST_MEMBERS, LEAST_CELLS = 3, 2**17
# Rows that underflow are redone about this many cells at a time, counted over all weight vectors.
REDONE_CELLS = 2**16

Sums = tuple[Array, Array | None]


def sum_table(
    formula: Callable, with_gradient: bool, table: Array, log_weights: Array, shares: Array | None
) -> Sums:
    """The loss and, if asked, its gradient, summed over rows, for normalised log weights[M].

    `formula(with_gradient, block, log_weights[None], shares[:, None])` gives them in log space.
    """
    block_sums = partial(formula, with_gradient)

    def in_log_space(table: Array, log_weights: Array, shares: Array | None) -> Sums:
        return sum_blocks(block_sums, table, log_weights[None], row_weights=shares)

    def mapped(members: int, batched: Sequence[bool], *operands: Array) -> tuple[Sums, tuple]:
        table, log_weights, shares = operands
        all_batched = True, (True if with_gradient else None)
        cells = members * table.size
        worthwhile = isinstance(cells, int) and members >= LEAST_MEMBERS and cells >= LEAST_CELLS
        if batched[0] or batched[2] or not worthwhile:
            in_axes = [0 if is_batched else None for is_batched in batched]
            return jax.vmap(in_log_space, in_axes)(*operands), all_batched
        by_products = partial(_by_products, block_sums, with_gradient)
        row_cells = members + table.shape[1]
        sums = sum_blocks(
            by_products, table, log_weights[None], row_weights=shares, row_cells=row_cells
        )
        return sums, all_batched

    function = custom_vmap(in_log_space)
    function.def_vmap(mapped)
    return function(table, log_weights, shares)


def _by_products(
    block_sums: Callable, with_gradient: bool, table: Array, log_weights: Array, shares: Array
) -> Sums:
    """The sums for log weights of shape (1, K, M)."""
    log_weights, limits = log_weights[0], jnp.finfo(table.dtype)
    weights = jnp.exp(log_weights)
    # NaN and +inf become the largest float, which marks their row and spoils no other.
    unread = (log_weights == -INF).all(0, keepdims=True)
    read = jnp.where(unread, -INF, jnp.where(table < INF, table, limits.max))
    level = largest(read)
    densities = jnp.exp(read - level)
    mixtures = product("im,km->ik", densities, weights)

    # Each term that underflows is below `tiny`. Together they must stay below one rounding unit.
    least = table.shape[1] * float(limits.tiny / limits.eps)
    sound = (mixtures.min(1, keepdims=True) > least) & (level < limits.max)
    counted = jnp.where(sound, shares, 0)
    logs = jnp.log(mixtures + limits.tiny)
    losses = -(counted * level).sum() - (counted * logs).sum(0)
    ratios = product("ik,im->km", counted / jnp.maximum(mixtures, least), densities)
    gradients = weights * (counted.sum() - ratios) if with_gradient else None
    return _with_rows_redone(block_sums, (losses, gradients), table, log_weights, shares - counted)


def _with_rows_redone(
    block_sums: Callable, sums: Sums, table: Array, log_weights: Array, pending: Array
) -> Sums:
    """Add the rows whose share is still pending, at a cost that follows their number."""
    batch = min(len(table), max(1, REDONE_CELLS // log_weights.size))

    def redo(state: tuple[Array, Sums]) -> tuple[Array, Sums]:
        pending, sums = state
        places = (pending > 0).cumsum(dtype=int)
        rows = jnp.searchsorted(places, 1 + jnp.arange(batch), method="scan_unrolled")
        block, shares = (
            table.at[rows].get(mode="clip"),
            pending.at[rows].get(mode="fill", fill_value=0),
        )
        more = jax.vmap(block_sums, (None, 0, None))(block, log_weights[:, None], shares[:, None])
        return jnp.where(places > batch, pending, 0), jax.tree.map(jnp.add, sums, more)

    return lax.while_loop(lambda state: (state[0] > 0).any(), redo, (pending[:, 0], sums))[1]
