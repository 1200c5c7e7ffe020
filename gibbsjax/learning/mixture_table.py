"""`mixture_risk` on one table, for solvers that try many weights on it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gibbsjax.kernels.risk import mixture_risk
from gibbsjax.kernels.softmax import INF, finite_or_zero
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.blocks import sum_blocks
from gibbsjax.learning.linear_algebra import dot, either


def centred_rows(
    table: Array, roundoff: Array | None, possible: Array, shares: Array
) -> tuple[Array, Array]:
    """table[..., M] less each row's largest log density, and the mean loss that this takes out.

    One row near -1e9 would otherwise round away the differences in all the rest. Only the
    `possible` candidates are read, and only the rows whose shares[..., 1] are positive.
    """
    table, possible = inputs.same_rank(table, possible)
    table = jnp.where(shares == 0, 0, jnp.where(possible, table, -INF))
    levels = finite_or_zero(table.max(-1, keepdims=True))
    return inputs.centred(table, levels, roundoff), -(shares * levels).sum()


def row_shares(row_weights: Array | None, rows: tuple, dtype: jnp.dtype) -> Array:
    """Each row's share of the mean, in an array of shape `rows`. NaN if they are not valid."""
    counts = jnp.ones((), dtype) if row_weights is None else row_weights
    return checks.nan_unless(*checks.as_shares(jnp.broadcast_to(counts, rows)))


class MixtureTable(NamedTuple):
    """The loss on rows that share their weights, less its `constant`. Not differentiable."""

    table: Array
    roundoff: Array | None
    possible: Array
    shares: Array
    densities: Array | None = None
    """Those of the centred rows, if they have been stored."""

    def exponentiated(self) -> "MixtureTable":
        """With the densities stored, so that no later pass needs an exponential of each cell."""
        centred, _ = centred_rows(self.table, self.roundoff, self.possible, self.shares[:, None])
        return self._replace(densities=jnp.exp(centred))

    def constant(self) -> Array:
        """The part of the loss that no weights can change."""
        return self._sum(lambda _, constant, shares: constant)

    def curve(self, log_weights: Array) -> Array:
        """The loss for each of log_weights[K, M]. The kernel makes that a matrix product."""

        def block(centred: Array, _: Array, shares: Array) -> Array:
            return jax.vmap(lambda own: _summed_loss(own, centred, shares))(log_weights)

        return self._sum(block, row_cells=sum(log_weights.shape))

    def rough_value(self, log_weights: Array) -> Array:
        """The loss from the stored densities alone, which is too high if a row underflows."""
        return -(self.shares * jnp.log(dot(self.densities, jnp.exp(log_weights)))).sum()

    def value_and_gradient(self, log_weights: Array) -> tuple[Array, Array]:
        """For normalised log weights. They come from two products, unless some row underflows."""
        weights, limits = jnp.exp(log_weights), jnp.finfo(log_weights.dtype)
        # Each term that underflows is below `tiny`. Together they must be below one rounding unit.
        least = len(weights) * float(limits.tiny / limits.eps)

        def by_products(densities: Array, shares: Array) -> tuple[Array, Array, Array]:
            mixtures = dot(densities, weights)
            gradient = weights * (shares.sum() - dot(shares / mixtures, densities))
            return -(shares * jnp.log(mixtures)).sum(), gradient, (mixtures <= least).sum()

        def in_logs(centred: Array, _: Array, shares: Array) -> tuple[Array, Array]:
            return jax.value_and_grad(_summed_loss)(log_weights, centred, shares)

        if self.densities is None:
            sums = self._sum(lambda centred, _, shares: by_products(jnp.exp(centred), shares))
        else:
            sums = by_products(self.densities, self.shares)
        return either(sums[2] > 0, lambda: self._sum(in_logs), lambda: sums[:2])

    def _sum(self, formula: Callable, row_cells: int | None = None) -> Array:
        """The sum over blocks of `formula(centred rows, their constant, their shares)`."""

        def block(table: Array, *others: Array) -> Array:
            *roundoff, shares = others
            parts = centred_rows(table, roundoff[0] if roundoff else None, self.possible, shares)
            return formula(*parts, shares[:, 0])

        operands = (self.table,) if self.roundoff is None else (self.table, self.roundoff)
        return sum_blocks(block, *operands, row_weights=self.shares, row_cells=row_cells)


def _summed_loss(log_weights: Array, table: Array, shares: Array) -> Array:
    total = shares.sum()
    mean = mixture_risk(table, log_weights=log_weights, row_weights=shares)
    return jnp.where(total == 0, 0, total * mean)
