"""Objectives on the simplex: a quadratic form, and a mean over the rows of a table."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.support.pytrees import pytree
from gibbsjax.kernels.support.rows import Job, gram, sum_rows, weighted_sum
from gibbsjax.kernels.support.transforms import any_in_batch, differentiated_as
from gibbsjax.kernels.support.tuning import ROUGH_HESSIAN_PRODUCTS, product
from gibbsjax.learning.simplex import Solve, cholesky, damped


@pytree
class Quadratic:
    """f(w) = w' matrix w / (2 unit)."""

    matrix: Array
    unit: Array | float

    def gradient(self, weights: Array) -> Array:
        return product("jk,k->j", self.matrix, weights) / self.unit

    def factorise(
        self, weights: Array, diagonal: Array, damping: Array, rough: Array | None
    ) -> Solve:
        hessian = weights[:, None] * self.matrix * (weights / self.unit)
        return cholesky(damped(hessian, diagonal, damping, hessian.dtype))


@pytree
class RowObjective(ABC):
    """f(w) = sum_i shares_i * loss(table_i @ w), for a convex `loss` of one number."""

    table: Array
    shares: Array

    @abstractmethod
    def loss(self, combined: Array) -> Array:
        """Applied to each entry."""

    def value(self, weights: Array) -> Array:
        # A reduction drifts less than a product does over thousands of like columns.
        return (self.shares * self.loss((self.table * weights).sum(1))).sum()

    def gradient(self, weights: Array) -> Array:
        slopes = self.shares * _derivative(self.loss)(product("im,m->i", self.table, weights))
        if weights.dtype == jnp.float64:
            return product("i,im->m", slopes, self.table)
        return _row_sum(slopes, self.table)

    def condensed(self) -> "RowObjective | Quadratic":
        """The same function, in the form that costs least to evaluate many times."""
        return self

    def factorise(
        self, weights: Array, diagonal: Array, damping: Array, rough: Array | None
    ) -> Solve:
        rows, columns = self.table.shape
        curvature = _derivative(_derivative(self.loss))(product("im,m->i", self.table, weights))
        scale = jnp.sqrt(self.shares * curvature)

        def root(dtype: jnp.dtype, table: Array, weights: Array, scale: Array) -> Array:
            """A matrix whose Gram matrix is W H W."""
            return (table * scale * weights).astype(dtype)

        if rows < columns:
            whole = root(weights.dtype, self.table, weights, scale[:, None])
            return _through_the_rows(whole, diagonal, damping)

        def damped_gram(dtype: jnp.dtype) -> Array:
            hessian = gram(partial(root, dtype), self.table, weights[None], row_weights=scale)
            return damped(hessian.astype(weights.dtype), diagonal, damping, dtype)

        # The steps need not be exact, since the gradient that corrects them is.
        if (
            rough is None
            or weights.dtype == jnp.float32
            or rows * columns**2 < ROUGH_HESSIAN_PRODUCTS
        ):
            matrix = damped_gram(weights.dtype)
        else:
            matrix = lax.cond(
                any_in_batch(rough),
                lambda: damped_gram(jnp.dtype("float32")),
                lambda: damped_gram(weights.dtype),
            )
        return cholesky(matrix)


@pytree
class LogLoss(RowObjective):
    """Of a table of densities."""

    def loss(self, combined: Array) -> Array:
        return -jnp.log(combined)


@pytree
class SquaredError(RowObjective):
    """Of a table of errors."""

    def loss(self, combined: Array) -> Array:
        return jnp.square(combined)

    def condensed(self) -> RowObjective | Quadratic:
        if len(self.table) < self.table.shape[1]:
            return self
        return Quadratic(gram(jnp.multiply, self.table, row_weights=jnp.sqrt(self.shares)), 0.5)


@differentiated_as(weighted_sum)
def _row_sum(slopes: Array, table: Array) -> Array:
    """In float32, the drift of one long sum would be as large as the tolerance."""
    job = Job(lambda block, slopes, axis: weighted_sum(slopes[:, 0], block), transpose=False)
    return sum_rows(job, table, row_weights=slopes)


def _derivative(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: jax.jvp(function, (x,), (jnp.ones_like(x),))[1]


def _through_the_rows(root: Array, diagonal: Array, damping: Array) -> Solve:
    """Woodbury's identity, which needs no matrix of columns by columns.

    Its subtraction loses as many digits as the diagonal is small, hence the heavier damping
    and the step of refinement.
    """
    diagonal = diagonal + damping * jnp.finfo(root.dtype).eps ** 0.7 * (root**2).sum(0)
    inner = cholesky(
        jnp.eye(len(root), dtype=root.dtype) + product("im,km->ik", root / diagonal, root)
    )

    def through(right: Array, middle: Solve) -> Array:
        return product("i,im->m", middle(product("im,m->i", root, right)), root)

    def roughly(right: Array) -> Array:
        return (right - through(right / diagonal, inner)) / diagonal

    def solve(right: Array) -> Array:
        first = roughly(right)
        return first + roughly(right - diagonal * first - through(first, lambda x: x))

    return solve
