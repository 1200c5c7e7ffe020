"""One formula for NumPy and JAX alike.

`weigh` runs the library's formulas and solvers on NumPy arrays, where nothing has to compile.
A function that it shares takes its operations from `namespace`, in place of `jnp`.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

State = TypeVar("State")


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of these is a JAX array or is traced, and otherwise NumPy."""
    return jnp if any(isinstance(x, jax.Array) for x in arrays) else np


def stop_gradient(x: Any) -> Any:
    """`lax.stop_gradient`, which leaves a NumPy array in NumPy."""
    return x if namespace(x) is np else lax.stop_gradient(x)


def while_loop(
    unfinished: Callable[[State], Any], step: Callable[[State], State], state: State
) -> State:
    """`lax.while_loop`, or Python's own loop if the state holds no JAX array."""
    if namespace(*jax.tree.leaves(state)) is jnp:
        return lax.while_loop(unfinished, step, state)
    while unfinished(state):
        state = step(state)
    return state
