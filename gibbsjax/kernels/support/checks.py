"""Which values are valid. A requirement raises on concrete values, and gives NaN on traced ones."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from gibbsjax.kernels.softmax import INF
from gibbsjax.kernels.support.inputs import as_floats, check_candidates, check_shape

# Larger arguments are validated on their device instead of being copied to the host.
HOST_CHECK_CELLS = 2**16


class Requirement(NamedTuple):
    """A demand on an argument, written with operators that NumPy and JAX share."""

    demand: str
    holds: Callable[..., Any]

    def check(self, name: str, value: Any, *context: Any) -> None:
        """Raise a `ValueError` that names the first offending entry, unless something is traced."""
        arrays = (value, *context)
        for x in arrays:
            if isinstance(x, Tracer):
                return
        # The two quick ways to pass: a Python number, and a large array on its own device.
        if not value.ndim and not context and self.holds(value.item()):
            return
        if value.size > HOST_CHECK_CELLS:
            with jax.ensure_compile_time_eval(), jax.numpy_rank_promotion("allow"):
                if self.holds(*arrays).all():
                    return
        holds = self.holds(*map(np.asarray, arrays))
        if np.count_nonzero(holds) < holds.size:
            raise ValueError(
                f"{name} must {self.demand}{_offender(name, np.asarray(value), holds)}"
            )


def _offender(name: str, value: np.ndarray, holds: np.ndarray | np.bool) -> str:
    index = np.unravel_index(holds.argmin(), holds.shape)
    if holds.ndim < value.ndim:
        return f", but {name}{list(map(int, index))} does not" if index else ""
    # The requirement may have broadcast the value against its context.
    own = [int(min(i, size - 1)) for i, size in zip(index[::-1], value.shape[::-1], strict=False)]
    own.reverse()
    return f", but {name}{own or ''} is {value[tuple(own)]!s}"


def nan_unless(x: Array, valid: Array) -> Array:
    """`x` where the input was valid, and elsewhere NaN with derivative 0."""
    # 0 / 0 at run time: JAX 0.10 compiles the exponential of a literal NaN to arbitrary numbers.
    flag = jnp.asarray(valid, x.dtype)
    return jnp.where(valid, x, 0) + (flag / flag - 1)


TEMPERATURE = Requirement("be 0 or more", lambda x: x >= 0)
POSITIVE = Requirement("be positive and finite", lambda x: (x > 0) & (x < INF))
NON_NEGATIVE = Requirement("be finite and not negative", lambda x: (x >= 0) & (x < INF))
NOT_ALL_ZERO = Requirement("have a positive entry", lambda x: (x > 0).any())
LOGIT = Requirement("not be NaN or +inf", lambda x: x < INF)
SOME_MASS = Requirement("have a finite entry", lambda x: (x > -INF).any(-1))
RISK = Requirement(
    "not be NaN or -inf, except where the logit is -inf",
    lambda risks, logits: (risks > -INF) | (logits == -INF),
)


def check_logits(name: str, logits: Any) -> None:
    """Refuse logits that describe no distribution."""
    LOGIT.check(name, logits)
    SOME_MASS.check(name, logits)


def valid_logits(logits: Array) -> Array:
    """The traced form of `check_logits`, with one flag for each distribution."""
    return LOGIT.holds(logits).all(-1) & SOME_MASS.holds(logits)


def checked_scalar(name: str, value: Any, requirement: Requirement, dtype: np.dtype) -> Any:
    """One float that meets `requirement`."""
    value = as_floats(name, value, dtype)
    check_shape(name, value, (), meaning="a scalar (jax.vmap maps over many)")
    requirement.check(name, value)
    return value


def checked_prior(prior_logits: Any, count: int, dtype: np.dtype) -> Any:
    """Logits of shape (..., count), which are uniform if none were given."""
    if prior_logits is None:
        return np.zeros(count, dtype)
    logits = as_floats("prior_logits", prior_logits, dtype)
    check_candidates("prior_logits", logits, count)
    check_logits("prior_logits", logits)
    return logits


def checked_single_prior(prior_logits: Any, count: int, dtype: np.dtype) -> Any:
    """The same, of shape (count,)."""
    logits = checked_prior(prior_logits, count, dtype)
    check_shape("prior_logits", logits, (count,), meaning="one for each candidate")
    return logits


def checked_row_weights(row_weights: Any, rows: int, dtype: np.dtype) -> Any:
    """Row weights as floats, or None if none were given."""
    if row_weights is None:
        return None
    row_weights = as_floats("row_weights", row_weights, dtype)
    check_shape("row_weights", row_weights, (rows,), meaning="one for each row")
    check_row_weights(row_weights)
    return row_weights


def check_row_weights(row_weights: Any) -> None:
    """Refuse row weights, of any shape, that define no mean."""
    NON_NEGATIVE.check("row_weights", row_weights)
    NOT_ALL_ZERO.check("row_weights", row_weights)


def as_counts(row_weights: Array) -> tuple[Array, Array]:
    """The row weights and whether they are valid. If they are not, ones stand in for them.

    A row of weight 0 is never read, so its weight has no gradient.
    """
    valid = NON_NEGATIVE.holds(row_weights).all() & NOT_ALL_ZERO.holds(row_weights)
    return jnp.where(valid, jnp.where(row_weights == 0, 0, row_weights), 1), valid


def as_shares(row_weights: Array) -> tuple[Array, Array]:
    """The same, divided by their sum."""
    counts, valid = as_counts(row_weights)
    return counts / counts.sum(), valid
