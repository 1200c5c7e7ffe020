"""A problem that turns out to be invalid has the value NaN, and derivatives of 0."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

Tree = TypeVar("Tree")


def gated(valid: Array, arguments: Tree) -> Tree:
    """The same values, with no derivative unless `valid`.

    A selection stops a NaN on its way back to the arguments, where a factor of 0 would not.
    """
    return jax.tree.map(lambda x: jnp.where(valid, x, lax.stop_gradient(x)), arguments)


def nan_unless(valid: Array, results: Tree) -> Tree:
    """The results if `valid`, and otherwise a constant NaN in place of each."""
    return jax.tree.map(lambda x: jnp.where(valid, x, jnp.nan), results)
