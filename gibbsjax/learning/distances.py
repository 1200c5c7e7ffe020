"""How alike the columns of a table are, accurately even for near copies. For NumPy or JAX."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from gibbsjax.kernels.softmax import INF
from gibbsjax.kernels.support.arrays import namespace, stop_gradient
from gibbsjax.learning.linear_algebra import dot

# Beyond this distance a similarity is under 1e-8, and its error cannot matter.
FAR = 20


def similarities_of(points: Any, others: Any = None) -> Any:
    """exp(-Euclidean distance) between the columns of points[rows, M] and of others[rows, L].

    By default the others are the points themselves. It is quickest if they are centred.
    """
    xp, symmetric = namespace(points, others), others is None
    if symmetric:
        others, products = points, dot(points.T, points)
        sizes = products.diagonal()[:, None] + products.diagonal()[None]
    else:
        products = dot(points.T, others)
        sizes = (points**2).sum(0)[:, None] + (others**2).sum(0)[None]
    squared = sizes - 2 * products
    doubtful = _cancelled(stop_gradient(squared), stop_gradient(sizes))
    if symmetric:
        doubtful &= ~xp.eye(len(squared), dtype=bool)
    mend = _mend_pairs if xp is np else _mend_columns
    return xp.exp(-safe_root(mend(squared, doubtful, points, others)))


def safe_root(x: Any) -> Any:
    """A square root that is 0, with slope 0, at 0 and below."""
    xp = namespace(x)
    return xp.where(x <= 0, 0, xp.sqrt(xp.where(x <= 0, 1, x)))


def _cancelled(squared: Any, sizes: Any) -> Any:
    """Where |a|^2 + |b|^2 - 2 a.b has lost so many digits that the similarity would show it."""
    xp = namespace(squared)
    tolerance = 1e-6 if squared.dtype == np.float64 else 1e-4
    error = 4 * float(xp.finfo(squared.dtype).eps) * sizes
    least = xp.maximum(squared - error, tolerance**2) ** 0.5
    return ((error > tolerance * least) & (least < FAR)) | (error == INF)


def _mend_pairs(squared: np.ndarray, doubtful: np.ndarray, points: Any, others: Any) -> np.ndarray:
    for column in np.flatnonzero(doubtful.any(0)):
        which = doubtful[:, column]
        squared[which, column] = ((points[:, which] - others[:, [column]]) ** 2).sum(0)
    return squared


def _mend_columns(squared: Array, doubtful: Array, points: Array, others: Array) -> Array:
    """JAX needs fixed shapes, so whole columns are redone. Derivatives stay as they were."""
    fixed, points, others = lax.stop_gradient((squared, points, others))

    def redo(state: tuple[Array, Array]) -> tuple[Array, Array]:
        mended, left = state
        column = left.argmax()
        exact = ((points - lax.dynamic_slice_in_dim(others, column, 1, axis=1)) ** 2).sum(0)
        mended = lax.dynamic_update_slice_in_dim(mended, exact[:, None], column, axis=1)
        return mended, left & (jnp.arange(len(left)) != column)

    mended, _ = lax.while_loop(lambda state: state[1].any(), redo, (fixed, doubtful.any(0)))
    return jnp.where(doubtful, mended, fixed) + jnp.where(jnp.isfinite(fixed), squared - fixed, 0)
