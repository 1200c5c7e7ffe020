"""Conversion of arguments, and checks of their types and shapes."""

import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# Host data stays in NumPy until the jitted core takes it, which saves a dispatch for each.
AnyArray = Array | np.ndarray

_FLOAT32, _FLOAT64 = np.dtype("float32"), np.dtype("float64")


def as_array(name: str, value: Any) -> Any:
    """`value` as an array of real numbers, of whichever type it has."""
    if not isinstance(value, AnyArray):
        try:
            value = np.asarray(value)
        except jax.errors.TracerArrayConversionError:
            value = jnp.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    dtype = value.dtype
    if dtype != _FLOAT32 and not any(
        jnp.issubdtype(dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool_)
    ):
        raise TypeError(f"{name} must hold real numbers, but has type {dtype}")
    return value


def float_type(*values: Any) -> np.dtype:
    """The type to compute in. Python numbers, lists and integers follow the other values."""
    if not jax.enable_x64.value:
        return _FLOAT32
    floats = [
        x.dtype
        for x in values
        if isinstance(x, AnyArray)
        and not getattr(x, "weak_type", False)
        and jnp.issubdtype(x.dtype, jnp.floating)
    ]
    return _FLOAT64 if not floats or _FLOAT64 in floats else _FLOAT32


def as_floats(name: str, value: Any, dtype: np.dtype) -> Any:
    """`value` as an array of `dtype`."""
    if getattr(value, "dtype", None) is dtype and isinstance(value, AnyArray):
        return value
    if type(value) in (int, float) and abs(value) < 1e38:
        return np.array(value, dtype)
    with np.errstate(over="ignore"):
        return as_array(name, value).astype(dtype)


def rounding_error(original: Any, rounded: AnyArray) -> np.ndarray | None:
    """What rounding took from float64 or integer host data, so that a core can centre it."""
    if isinstance(original, Array) or isinstance(rounded, Array) or rounded.dtype == _FLOAT64:
        return None
    original = np.asarray(original)
    if np.can_cast(original.dtype, _FLOAT32):
        return None
    roundoff = np.zeros_like(rounded)
    return np.subtract(original, rounded, out=roundoff, where=np.isfinite(rounded))


def centred(rounded: Array, offset: Array, roundoff: Array | None) -> Array:
    """The original less `offset`, with the digits that `rounding_error` kept."""
    if roundoff is None:
        return rounded - offset
    # XLA would add the two parts back together if a caller's `jit` made them constants.
    return lax.optimization_barrier(rounded - offset) + roundoff


def as_integers(name: str, x: AnyArray) -> Any:
    """Host integers in the type that JAX will give them, which it would reach by wrapping round."""
    if isinstance(x, Array):
        return x
    narrowed = x.astype(jax.dtypes.canonicalize_dtype(x.dtype), copy=False)
    if narrowed is not x and np.count_nonzero(narrowed != x):
        raise ValueError(f"{name} must fit in {narrowed.dtype} unless JAX's 64-bit mode is on")
    return narrowed


def as_count(name: str, value: Any) -> int:
    """A Python integer, for an argument that sets a shape."""
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer that is not traced, got {value!r}") from None


def candidates(name: str, x: AnyArray) -> int:
    """The length of the last axis of an array of shape (..., M)."""
    if not x.ndim or not x.shape[-1]:
        raise ValueError(f"{name} must have shape (..., M) with M >= 1, got {x.shape}")
    return x.shape[-1]


def table_shape(name: str, x: AnyArray) -> tuple[int, ...]:
    """The rows and candidates of a table that has some of each."""
    if x.ndim != 2 or 0 in x.shape:
        raise ValueError(f"{name} must have shape (n, M) with n, M >= 1, got {x.shape}")
    return x.shape


def prediction_shape(predictions: Any) -> tuple[int, ...]:
    """The rows and candidates of an array of shape (n, M, ...)."""
    if predictions.ndim < 2 or not predictions.shape[1]:
        raise ValueError(
            f"predictions must have shape (n, M, ...) with M >= 1, got {predictions.shape}"
        )
    return predictions.shape[:2]


def check_shape(name: str, x: AnyArray, *allowed: tuple[int, ...], meaning: str) -> None:
    """Refuse `x` unless it has one of the allowed shapes."""
    if x.shape not in allowed:
        shapes = " or ".join(map(str, allowed))
        raise ValueError(f"{name} must have shape {shapes}, {meaning}, got {x.shape}")


def check_candidates(name: str, x: AnyArray, count: int) -> None:
    """Refuse `x` unless its last axis has an entry for each candidate."""
    if x.shape[-1:] != (count,):
        raise ValueError(
            f"{name} must have shape (..., {count}), one entry for each candidate, got {x.shape}"
        )


def check_batches(**shapes: tuple[int, ...]) -> None:
    """Refuse leading axes that do not broadcast."""
    if len(set(shapes.values()) - {()}) > 1:
        try:
            jnp.broadcast_shapes(*shapes.values())
        except ValueError:
            listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
            raise ValueError(f"the batch axes must broadcast, got {listed}") from None


def same_rank(*arrays: Array) -> tuple[Array, ...]:
    """The arrays with leading axes of length 1 added, as strict rank promotion demands."""
    rank = max(x.ndim for x in arrays)
    return tuple(lax.expand_dims(x, range(rank - x.ndim)) for x in arrays)


def as_mask(name: str, value: Any) -> Any:
    """`value` as an array of booleans."""
    flags = as_array(name, value)
    if flags.dtype != bool:
        raise TypeError(f"{name} must hold booleans, but has type {flags.dtype}")
    return flags


def check_broadcasts(name: str, x: AnyArray, shape: tuple[int, ...], meaning: str) -> None:
    """Refuse `x` unless it broadcasts to `shape`."""
    pairs = zip(x.shape[::-1], shape[::-1], strict=False)
    if x.ndim > len(shape) or any(own not in (1, size) for own, size in pairs):
        raise ValueError(f"{name} must have shape {shape}, {meaning}, got {x.shape}")
