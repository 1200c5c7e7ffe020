"""Convex functions of the weights, for `simplex.minimise`. Their arrays may be NumPy's or JAX's."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from gibbsjax.kernels.support.arrays import namespace
from gibbsjax.kernels.support.pytrees import pytree
from gibbsjax.learning.linear_algebra import Solve, cholesky, dot, either, gram, sum_of_rows

# A rough Hessian reads one row in this many. It is a prime, so that it seldom matches a cycle in
# the rows, such as that of the hours or the horizons.
SAMPLE_STRIDE = 13
# It is used if that leaves this many rows for each column, which makes its error about a tenth.
SAMPLED_ROWS_PER_COLUMN = 100
# On a table with fewer cells, sampling saves too little to repay a second compiled branch.
SAMPLED_TABLE_CELLS = 2**20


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
        return _damped(hessian, diagonal, damping)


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

        def hessian(stride: int = 1) -> Any:
            return gram(self.table[::stride], row_scales(stride), weights)

        if rows < columns:
            root = self.table * row_scales(1)[:, None]
            root *= weights[None]
            return _through_the_rows(root, diagonal, damping)
        if (
            rough is None
            or rows < SAMPLE_STRIDE * SAMPLED_ROWS_PER_COLUMN * columns
            or rows * columns < SAMPLED_TABLE_CELLS
        ):
            return _damped(hessian(), diagonal, damping)
        return _damped(either(rough, lambda: hessian(SAMPLE_STRIDE), hessian), diagonal, damping)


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
        if len(self.table) < self.table.shape[1]:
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


class Pairs(NamedTuple):
    """Positive variables and their multipliers. At the optimum, one of each pair is 0."""

    primal: Any
    dual: Any


@pytree
class Pinball:
    """The mean pinball loss of a weighted mean, from a table of quantiles less their targets.

    It is not smooth. As in a linear programme, a row's error is split into over - under, with both
    parts positive. Their multipliers sum to 1, and say how far the row's slope is below 1 - level
    and above -level. The solver moves these `kinks`, of shape (2, n), together with the weights.
    """

    table: Any
    shares: Any
    levels: Any

    def condensed(self) -> "Pinball":
        """It has no cheaper form."""
        return self

    def first_kinks(self, weights: Any) -> Pairs:
        """Pairs that fit the errors at these weights, and whose products are all equal."""
        xp, errors = namespace(self.table, weights), dot(self.table, weights)
        product = (self.shares * abs(errors)).sum() / 4
        product = xp.where(product == 0, 1, product)
        common = product + 2 * product**2 / (xp.hypot(errors, 2 * product) + abs(errors))
        parts = xp.maximum(xp.stack([errors, -errors]), 0) + common[None]
        return Pairs(parts, product / parts)

    def mean_product(self, kinks: Pairs) -> Any:
        """The mean over the rows of part times multiplier."""
        return (kinks.primal * kinks.dual * self.shares[None]).sum() / 2

    def lower_plane(self, weights: Any, kinks: Pairs) -> tuple[Any, Any]:
        """The gradient of a plane that lies below f, and how far below it is at these weights."""
        errors, rise = dot(self.table, weights), kinks.dual[1]
        below = (self.shares * (namespace(errors).maximum(errors, 0) - rise * errors)).sum()
        return sum_of_rows(self.shares * (rise - self.levels), self.table), below

    def rounded_off(self, kinks: Pairs, errors: Any = None) -> Parabolas:
        """The smooth function that the kinks describe, near the weights that give `errors`."""
        ratios = kinks.primal / kinks.dual
        slopes, curvatures = kinks.dual[1] - self.levels, 1 / (ratios[0] + ratios[1])
        return Parabolas(self.table, self.shares, errors, slopes, curvatures)

    def newton(self, kinks: Pairs, curvatures: Any, aim: Any) -> tuple[Any, Callable]:
        """The rows' part of a Newton step that aims their products at `aim`.

        That is a change in the gradient, and a function from a change in the weights to the
        relative changes in the kinks.
        """
        wanted = aim / kinks.dual - kinks.primal
        at_rest = curvatures * (wanted[1] - wanted[0])

        def growths(change: Any) -> Pairs:
            steeper = at_rest + curvatures * dot(self.table, change)
            dual = namespace(steeper).stack([-steeper, steeper]) / kinks.dual
            return Pairs(wanted / kinks.primal - dual, dual)

        return dot(self.shares * at_rest, self.table), growths


Objective = Smooth | Pinball


def _damped(matrix: Any, diagonal: Any, damping: Any) -> Solve:
    """Rounding may leave the matrix indefinite by a few units in the last place of its diagonal."""
    xp = namespace(matrix)
    rounding = 4 * float(xp.finfo(matrix.dtype).eps) * matrix.diagonal()
    return cholesky(matrix + xp.diag(diagonal + damping * rounding))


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
