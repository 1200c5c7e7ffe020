"""A problem that turns out to be invalid has the value NaN, and derivatives of 0."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gibbsjax.kernels.support import checks
from gibbsjax.kernels.support.arrays import namespace

Tree = TypeVar("Tree")


def gated(valid: Any, arguments: Tree) -> Tree:
    """The same values, with no derivative unless `valid`.

    A selection stops a NaN on its way back to the arguments, where a factor of 0 would not.
    """
    if namespace(valid) is np:
        return arguments
    return jax.tree.map(lambda x: jnp.where(valid, x, lax.stop_gradient(x)), arguments)


def nan_unless(valid: Any, results: Tree) -> Tree:
    """The results if `valid`, and otherwise a constant NaN in place of each."""
    if namespace(valid) is np:
        return jax.tree.map(lambda x: np.where(valid, x, np.nan), results)
    return jax.tree.map(lambda x: checks.nan_unless(x, valid), results)
