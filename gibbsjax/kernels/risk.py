"""The mean log loss of a mixture over a table: the objective that optimisers call."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from gibbsjax.kernels import formulas, shortcuts
from gibbsjax.kernels.formulas import INF, largest
from gibbsjax.kernels.mixture import Decomposition, decomposition
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.rows import Job, sum_rows
from gibbsjax.kernels.support.shapes import PerCandidate, PerRow, Table
from gibbsjax.kernels.support.transforms import (
    differentiated_as,
    in_any_member,
    is_perturbed,
    tangent_of,
)
from gibbsjax.kernels.tilt import tilt_densities


def mixture_risk(
    log_densities: Table, *, log_weights: PerCandidate, row_weights: PerRow | None = None
) -> Float[Array, ""]:
    """The mean over rows of `mixture_log_loss`.

    The value and its gradient in the log weights come from one pass over the table, and under
    `jax.vmap` over the log weights that pass is a matrix product. In exchange they may carry an
    absolute error of a few rounding units. A row that no component with weight can produce
    makes the risk +inf, and adds nothing to the gradient.

    Args:
        log_densities: Of shape (n, M).
        log_weights: Of shape (M,), not necessarily normalised.
        row_weights: How many times each row counts, of shape (n,). A row of weight 0 is never
            read.

    Examples:
        >>> table = jnp.log(jnp.array([[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]]))
        >>> print(f"{mixture_risk(table, log_weights=jnp.log(jnp.array([7, 2]))):.4f}")
        0.6365
    """
    return _mixture_risk(*_checked(log_densities, log_weights, row_weights))


def decompose_risk(
    log_densities: Table, *, log_weights: PerCandidate, row_weights: PerRow | None = None
) -> Decomposition:
    """The means over rows of the three parts of `decompose`.

    The arguments are those of `mixture_risk`.

    Examples:
        >>> table = jnp.log(jnp.array([[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]]))
        >>> print("{:.4f} = {:.4f} + {:.4f}".format(*decompose_risk(table, log_weights=[0, 0])))
        0.6931 = 0.5004 + 0.1927
    """
    return _decompose_risk(*_checked(log_densities, log_weights, row_weights))


def _checked(log_densities: Any, log_weights: Any, row_weights: Any) -> tuple[Any, Any, Any]:
    dtype = inputs.float_type(log_densities, log_weights)
    log_densities = inputs.as_floats("log_densities", log_densities, dtype)
    log_weights = inputs.as_floats("log_weights", log_weights, dtype)
    rows, count = inputs.table_shape("log_densities", log_densities)
    inputs.check_shape("log_weights", log_weights, (count,), meaning="one for each candidate")
    return log_densities, log_weights, checks.checked_row_weights(row_weights, rows, dtype)


def _counted_rows(table: Array, row_weights: Array | None) -> Array:
    return table if row_weights is None else jnp.where(row_weights[:, None] == 0, 0, table)


def _mean(values: Array, row_weights: Array | None) -> Array:
    """The weighted mean over axis 0. An infinite value does not spoil the gradient."""
    if row_weights is None:
        return values.mean(0)
    counts = jnp.expand_dims(checks.counted(row_weights), range(1, values.ndim))
    finite_part = (counts * jnp.where(values == INF, 0, values)).sum(0)
    infinite_part = jnp.where(((counts != 0) & (values == INF)).any(0), INF, 0)
    return finite_part / checks.row_count(values, counts.ravel()) + infinite_part


@jax.jit
def _decompose_risk(table: Array, log_weights: Array, row_weights: Array | None) -> Decomposition:
    parts = decomposition(_counted_rows(table, row_weights), log_weights)
    return Decomposition(*(_mean(part, row_weights) for part in parts))


def _plain_mean(field: str, table: Array, log_weights: Array, row_weights: Array | None) -> Array:
    (by_row,) = tilt_densities((field,), _counted_rows(table, row_weights), log_weights)
    return _mean(by_row, row_weights)


@jax.custom_jvp
def _risk(table: Array, log_weights: Array, row_weights: Array | None) -> Array:
    return _one_pass(table, log_weights, row_weights, with_gradient=False)[0]


@differentiated_as(lambda *args: (_plain_mean("log_loss", *args), -_plain_mean("excess", *args)))
def _risk_and_gradient(table: Array, log_weights: Array, row_weights: Array | None) -> tuple:
    return _one_pass(table, log_weights, row_weights, with_gradient=True)


@partial(_risk.defjvp, symbolic_zeros=True)
def _risk_jvp(primals: Sequence, tangents: Sequence) -> tuple[Array, Any]:
    d_table, d_log_weights, d_row_weights = tangents
    if is_perturbed(d_log_weights):
        risk, gradient = _risk_and_gradient(*primals)
        d_risk = (gradient * jnp.where(primals[1] == -INF, 0, d_log_weights)).sum()
    else:
        risk, d_risk = _risk(*primals), 0
    if is_perturbed(d_table) or is_perturbed(d_row_weights):
        by_rows = (d_table, None, d_row_weights)
        d_risk += tangent_of(partial(_plain_mean, "log_loss"), primals, by_rows)
    return risk, d_risk


_mixture_risk = jax.jit(_risk)


def _one_pass(
    table: Array, log_weights: Array, row_weights: Array | None, *, with_gradient: bool
) -> tuple[Array, ...]:
    """The risk and, if asked, its gradient in the log weights."""
    outputs = 2 if with_gradient else 1

    def exact(
        table: Array, log_weights: Array, _: Array, n: Array, counts: Array, axis: int
    ) -> tuple:
        tilted = formulas.tilt(-table, jnp.ones((), table.dtype), log_weights, axis)
        by_row = (tilted.log_loss, -tilted.excess)[:outputs]
        return tuple(jnp.where(counts == 0, 0, x * counts).sum(0) / n[0] for x in by_row)

    def shortcut(
        shifted: bool, table: Array, _: Array, weights: Array, n: Array, counts: Array, axis: int
    ) -> tuple[tuple, Array]:
        shift = 0.0
        if shifted:
            # The same mask for every member of a batch keeps their products one matrix product.
            table = jnp.where(in_any_member(weights != 0), table, -INF)
            shift = largest(table, axis)
        *sums, trusted = shortcuts.risk(table, shift, weights[0], counts[:, 0] / n[0])
        return tuple(sums[:outputs]), trusted

    weights = shortcuts.floored_weights(log_weights)
    n = checks.row_count(table, row_weights).reshape(1, 1)
    job = Job(exact, partial(shortcut, False), partial(shortcut, True), transpose=False)
    risk, *gradient = sum_rows(
        job, table, log_weights[None], weights[None], n, row_weights=row_weights
    )
    return risk[0], *gradient
