"""What `fit_eta` and `fit_prior` share: their arguments, and the user's objective."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.risk import checked_mean, mixture_risk
from gibbsjax.kernels.softmax import INF
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.transforms import differentiated_as
from gibbsjax.learning.gibbs_family import GibbsFamily
from gibbsjax.learning.mixture_table import MixtureTable, row_shares

Objective = Callable[..., Array]


class Problem(NamedTuple):
    """The arguments of a fit, checked. A roundoff is what rounding took from float64 host data."""

    data: Any
    data_roundoff: Any
    risks: Any
    risk_roundoff: Any
    n: Any
    logits: Any
    row_weights: Any = None

    def family(self) -> GibbsFamily:
        """The weights to choose from."""
        return GibbsFamily.of(self.risks, self.risk_roundoff, self.n, self.logits)

    def is_valid(self) -> Array:
        """The traced form of `checked_fit`."""
        risks, logits = inputs.same_rank(self.risks, self.logits)
        valid = checks.valid_logits(self.logits) & checks.RISK.holds(risks, logits).all()
        return valid & checks.POSITIVE.holds(self.n).all()

    def loss(self, objective: Objective, log_weights: Array) -> Array:
        """The objective on the data."""
        options = {} if self.row_weights is None else {"row_weights": self.row_weights}
        value = jnp.asarray(objective(self.data, log_weights=log_weights, **options))
        inputs.check_shape("the objective's result", value, (), meaning="a mean loss")
        return value.astype(log_weights.dtype)

    def possible(self) -> Array:
        """Which candidates can have weight anywhere."""
        return (self.family().gaps < INF).reshape(-1, len(self.logits)).any(0)

    def as_mixture_table(self) -> MixtureTable:
        """The data as log densities whose rows all share their weights."""
        table, _, row_weights = checked_mean(self.data, self.logits, self.row_weights)
        shares = row_shares(row_weights, table.shape[:-1], table.dtype).ravel()
        arrays = table, self.data_roundoff
        table, roundoff = jax.tree.map(lambda x: x.reshape(len(shares), -1), arrays)
        return MixtureTable(table, roundoff, self.possible(), shares)


def checked_fit(data: Any, risks: Any, n: Any, objective: Any, prior_logits: Any) -> Problem:
    """The arguments, converted and validated."""
    if not callable(objective):
        raise TypeError(
            f"objective must be a function of (data, log_weights=...), got {objective!r}"
        )
    if objective is mixture_risk:
        data = inputs.as_array("data", data)
    dtype = inputs.float_type(risks, prior_logits, *jax.tree.leaves(data))
    rounded = inputs.as_floats("risks", risks, dtype)
    logits = checks.checked_single_prior(prior_logits, inputs.candidates("risks", rounded), dtype)
    checks.RISK.check("risks", rounded, logits.reshape(*[1] * (rounded.ndim - 1), -1))
    count = inputs.as_floats("n", n, dtype)
    inputs.check_broadcasts("n", count, rounded.shape[:-1], meaning="one for each row of risks")
    checks.POSITIVE.check("n", count)
    data_roundoff = None
    if objective is mixture_risk:
        table = inputs.as_floats("data", data, dtype)
        inputs.check_candidates("data", table, len(logits))
        data, data_roundoff = table, inputs.rounding_error(data, table)
    roundoff = inputs.rounding_error(risks, rounded)
    return Problem(data, data_roundoff, rounded, roundoff, count, logits)


def measure_through(value_and_gradient: Callable, log_weights_at: Callable, point: Array) -> tuple:
    """A loss and its gradient in `point`, given them in the log weights. Not differentiable.

    The stop keeps out of the solver's loop whatever the objective closes over.
    """
    log_weights, back = jax.vjp(log_weights_at, point)
    value, gradient = lax.stop_gradient(value_and_gradient(log_weights))
    return value, *back(gradient)


def with_derivatives(
    objective: Objective, differentiable: Callable, known: Any, *arguments: Any
) -> Any:
    """`differentiable(*arguments)`, whose value is `known` already.

    It needs the objective's second derivative, which is slow to trace. So it is put off until a
    derivative is asked for, unless the objective may close over what is being differentiated.
    """
    if objective is not mixture_risk:
        return differentiable(*arguments)
    leaves, structure = jax.tree.flatten((known, arguments))

    @differentiated_as(lambda *leaves: differentiable(*structure.unflatten(leaves)[1]))
    def recall(*leaves: Array) -> Any:
        return structure.unflatten(leaves)[0]

    return recall(*leaves)
