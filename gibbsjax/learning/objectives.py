"""Convex functions of the weights, for `simplex.minimise`. Their arrays may be NumPy's or JAX's."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from gibbsjax.kernels.support.arrays import namespace
from gibbsjax.kernels.support.pytrees import pytree
from gibbsjax.learning.linear_algebra import Solve, cholesky, dot, either, gram, sum_of_rows

# A rough Hessian reads one row in this many. It is a prime, so that it seldom matches a cycle in
# the rows, such as that of the hours or the horizons.
SAMPLE_STRIDE = 13
# It is used if that leaves this many rows for each column, which makes its error about a seventh.
SAMPLED_ROWS_PER_COLUMN = 50
# On a table that is not so tall, it is made in float32. With fewer multiplications than this,
# neither way saves enough to repay a second compiled branch.
ROUGH_PRODUCTS = 2**24
# Up to this many columns their square matrix is cheap, and more accurate than going round it.
SQUARE_COLUMNS = 200


class Smooth(ABC):
    """A convex function f of the weights, with two derivatives."""

    @abstractmethod
    def gradient(self, weights: Any) -> Any:
        """The gradient of f."""

    @abstractmethod
    def factorise(self, weights: Any, diagonal: Any, damping: Any, rough: Any = None) -> Solve:
        """A solver for W H W + diag(diagonal), with H the Hessian of f and W = diag(weights).

        The matrix is damped by `damping` rounding units. H may be an estimate if `rough` is true.
        """

    def condensed(self) -> "Smooth":
        """The same function, in the form that costs least to evaluate many times."""
        return self


@pytree
class Quadratic(Smooth):
    """f(w) = w' matrix w / (2 unit)."""

    matrix: Any
    unit: Any

    def gradient(self, weights: Any) -> Any:
        return dot(self.matrix, weights) / self.unit

    def factorise(self, weights: Any, diagonal: Any, damping: Any, rough: Any = None) -> Solve:
        hessian = weights[:, None] * self.matrix * (weights / self.unit)[None]
        return cholesky(_damped(hessian, diagonal, damping))


@pytree
class RowMean(Smooth):
    """f(w) = sum_i shares_i * loss_i(table_i @ w), for convex losses of one number."""

    table: Any
    shares: Any

    @abstractmethod
    def loss(self, combined: Any) -> Any:
        """Each row's loss, given table @ w."""

    @abstractmethod
    def slope(self, combined: Any) -> Any:
        """Its derivative."""

    @abstractmethod
    def root_curvature(self, weights: Any, rows: slice) -> Any:
        """The square root of its second derivative, on these rows."""

    def value(self, weights: Any) -> Any:
        """f(weights)."""
        # A reduction drifts less than a product does over thousands of like columns.
        return (self.shares * self.loss((self.table * weights[None]).sum(1))).sum()

    def gradient(self, weights: Any) -> Any:
        return sum_of_rows(self.shares * self.slope(dot(self.table, weights)), self.table)

    def factorise(self, weights: Any, diagonal: Any, damping: Any, rough: Any = None) -> Solve:
        rows, columns = self.table.shape

        def row_scales(stride: int) -> Any:
            some = slice(None, None, stride)
            return (stride * self.shares[some]) ** 0.5 * self.root_curvature(weights, some)

        def matrix(stride: int = 1, dtype: Any = None) -> Any:
            hessian = gram(self.table[::stride], row_scales(stride), weights, dtype)
            return _damped(hessian, diagonal, damping, dtype)

        if _is_wide(self.table):
            root = self.table * row_scales(1)[:, None]
            root *= weights[None]
            return _through_the_rows(root, diagonal, damping)
        if rough is None or rows * columns**2 < ROUGH_PRODUCTS:
            return cholesky(matrix())
        # The steps need not be exact, since the gradient that corrects them is.
        if rows >= SAMPLE_STRIDE * SAMPLED_ROWS_PER_COLUMN * columns:
            return cholesky(either(rough, lambda: matrix(SAMPLE_STRIDE), matrix))
        if weights.dtype == np.float32:
            return cholesky(matrix())
        return cholesky(either(rough, lambda: matrix(dtype=np.float32), matrix))


@pytree
class LogLoss(RowMean):
    """The mean log loss of a mixture, from a table of densities."""

    def loss(self, combined: Any) -> Any:
        return -namespace(combined).log(combined)

    def slope(self, combined: Any) -> Any:
        return -1 / combined

    def root_curvature(self, weights: Any, rows: slice) -> Any:
        return 1 / dot(self.table[rows], weights)


@pytree
class SquaredError(RowMean):
    """The mean squared error of a weighted mean, from a table of errors."""

    def loss(self, combined: Any) -> Any:
        return combined**2

    def slope(self, combined: Any) -> Any:
        return 2 * combined

    def root_curvature(self, weights: Any, rows: slice) -> Any:
        return 2**0.5

    def condensed(self) -> Smooth:
        if _is_wide(self.table):
            return self
        return Quadratic(gram(self.table, self.shares**0.5), 0.5)


@pytree
class Parabolas(RowMean):
    """Each row's loss is a parabola that has the given slope where table @ w is at its anchor."""

    anchors: Any
    slopes: Any
    curvatures: Any

    def loss(self, combined: Any) -> Any:
        return self.slopes * combined + self.curvatures * (combined - self.anchors) ** 2 / 2

    def slope(self, combined: Any) -> Any:
        return self.slopes + self.curvatures * (combined - self.anchors)

    def root_curvature(self, weights: Any, rows: slice) -> Any:
        return self.curvatures[rows] ** 0.5


def pinball_loss(errors: Any, levels: Any) -> Any:
    """The loss of quantiles at these levels, which are above their targets by `errors`."""
    return namespace(errors).maximum(errors, 0) - levels * errors


class Kinks(NamedTuple):
    """What the solver carries along for the pinball loss."""

    errors: Any
    """table @ w."""
    rises: Any
    """For each row, its slope plus its level: 1 if the error is positive and 0 if negative. On a
    kink it is in between, and it is the dual variable of the linear programme."""
    width: Any
    """Over how large an error each kink is rounded off."""


@pytree
class Pinball:
    """The mean pinball loss of a weighted mean, from a table of quantiles less their targets.

    It is not smooth, so Newton's steps see sqrt(error^2 + width^2) in place of |error|, with a
    width that shrinks. As in Chan, Golub and Mulet (1999), each row's slope is a variable of its
    own, which makes full steps safe. Ordinary interior points take five times as many steps on
    real forecasts, since any one row can cut a step short.
    """

    table: Any
    shares: Any
    levels: Any

    def condensed(self) -> "Pinball":
        """It has no cheaper form."""
        return self

    def first_kinks(self, weights: Any) -> Kinks:
        """With a width of a third of the mean error, or of the errors' unit if that is more."""
        xp, errors = namespace(self.table, weights), dot(self.table, weights)
        width = xp.maximum((self.shares * abs(errors)).sum(), 1) / 3
        return Kinks(errors, (1 + errors / xp.hypot(errors, width)) / 2, width)

    def lower_plane(self, weights: Any, kinks: Kinks) -> tuple[Any, Any, Any]:
        """The gradient of a plane that lies below f, how far below it is at `weights`, and f."""
        errors, slopes = dot(self.table, weights), kinks.rises - self.levels
        losses = pinball_loss(errors, self.levels)
        height = (self.shares * (losses - slopes * errors)).sum()
        return sum_of_rows(self.shares * slopes, self.table), height, (self.shares * losses).sum()

    def narrowed(self, kinks: Kinks, aim: Any) -> Kinks:
        """With a width whose part of the gap should be `aim`.

        That part grows about as the width's square, and is never above a sixth of the width.
        """
        xp, sizes = namespace(kinks.errors), abs(kinks.errors)
        part = (self.shares * sizes * (1 - sizes / (sizes**2 + kinks.width**2) ** 0.5)).sum() / 2
        wanted = xp.maximum(kinks.width * (aim / part) ** 0.5, 6 * aim)
        return kinks._replace(width=xp.fmin(wanted, kinks.width))

    def rounded_off(self, kinks: Kinks) -> Parabolas:
        """The model of f for a Newton step."""
        sizes = (kinks.errors**2 + kinks.width**2) ** 0.5
        signs = kinks.errors / sizes
        curvatures = abs(1 - (2 * kinks.rises - 1) * signs) / (2 * sizes)
        slopes = (1 + signs) / 2 - self.levels
        return Parabolas(self.table, self.shares, kinks.errors, slopes, curvatures)

    def after_step(self, kinks: Kinks, model: Parabolas, change: Any, weights: Any) -> Kinks:
        """The kinks at new weights, with each slope as the model foretold it, within its range.

        The `change` in the weights is passed as well, since it has digits that they round away.
        """
        slopes = model.slopes + model.curvatures * dot(self.table, change)
        return Kinks(dot(self.table, weights), (slopes + self.levels).clip(0, 1), kinks.width)

    def at_optimum(self, fixed: "Pinball", kinks: Kinks, weights: Any) -> tuple[Parabolas, Any]:
        """A smooth function with the same optimum and derivatives, and how far f is above it there.

        Its parabolas are steep on the rows that sit on a kink, and flat on the others. `fixed` is
        this objective with its gradients stopped.
        """
        anchors, curvatures = dot(fixed.table, weights), fixed.rounded_off(kinks).curvatures
        smooth = Parabolas(self.table, self.shares, anchors, kinks.rises - self.levels, curvatures)
        return smooth, fixed.lower_plane(weights, kinks)[1]


Objective = Smooth | Pinball


def _is_wide(table: Any) -> bool:
    return table.shape[1] > max(len(table), SQUARE_COLUMNS)


def _damped(matrix: Any, diagonal: Any, damping: Any, dtype: Any = None) -> Any:
    """Rounding may leave the matrix indefinite by a few units in the last place of its diagonal."""
    xp = namespace(matrix)
    rounding = 4 * float(xp.finfo(dtype or matrix.dtype).eps) * matrix.diagonal()
    return matrix + xp.diag(diagonal + damping * rounding)


def _through_the_rows(root: Any, diagonal: Any, damping: Any) -> Solve:
    """A solver for root' root + diag(diagonal) by Woodbury's identity, for a wide `root`.

    Its subtraction loses as many digits as the diagonal is small. So the damping is heavier, and
    leaves three tenths of the digits, which one step of refinement then doubles.
    """
    xp = namespace(root)
    rounding = float(xp.finfo(root.dtype).eps) ** 0.7 * xp.einsum("im,im->m", root, root)
    scales = (diagonal + damping * rounding) ** -0.5
    root *= scales[None]
    inner = cholesky(xp.eye(len(root), dtype=root.dtype) + dot(root, root.T))

    def roughly(right: Any) -> Any:
        return right - dot(inner(dot(root, right)), root)

    def solve(right: Any) -> Any:
        right = right * scales
        first = roughly(right)
        return scales * (first + roughly(right - first - dot(dot(root, first), root)))

    return solve
