"""Classes with methods that pass through `jit`, `vmap` and `grad`."""

from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

from jax.tree_util import GetAttrKey, register_pytree_with_keys

Class = TypeVar("Class", bound=type)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def pytree(cls: Class) -> Class:
    """A frozen dataclass whose fields are traced, unless their metadata says `static`.

    JAX's own `register_dataclass` gives equal structures to any two classes with as many fields.
    On JAX 0.10, `jit` then runs one class's methods for the other whenever their hashes collide.
    """
    declared = fields(dataclass(frozen=True)(cls))
    static = [each.name for each in declared if each.metadata.get("static")]
    traced = [each.name for each in declared if each.name not in static]

    def flatten(node: Any) -> tuple[list, tuple]:
        children = [(GetAttrKey(name), getattr(node, name)) for name in traced]
        return children, tuple(getattr(node, name) for name in static)

    def unflatten(constants: tuple, children: Any) -> Any:
        return cls(**dict(zip(static + traced, (*constants, *children), strict=True)))

    register_pytree_with_keys(cls, flatten, unflatten)
    return cls
