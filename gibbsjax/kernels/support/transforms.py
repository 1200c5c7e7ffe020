"""Helpers that let a fast path survive `vmap` and differentiation."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
from jax import Array
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero


@custom_vmap
def in_any_member(flags: Array) -> Array:
    """`flags`, combined by `or` over every enclosing `vmap`.

    A `cond` on a batched predicate runs both sides, and copies a shared table for each member
    of the batch. The result of this function is never batched.
    """
    return flags


@in_any_member.def_vmap
def _combine_members(size: int, batched: Sequence[bool], flags: Array) -> tuple[Array, bool]:
    return in_any_member(flags.any(0) if batched[0] else flags), False


def any_in_batch(flags: Array) -> Array:
    """Whether any flag is set, in any member of any enclosing `vmap`."""
    return in_any_member(flags.any())


def is_perturbed(tangent: Any) -> bool:
    """Whether a rule with `symbolic_zeros` is asked for the derivative in this argument."""
    return tangent is not None and not isinstance(tangent, SymbolicZero)


def jvp_of(function: Callable, primals: Sequence, tangents: Sequence) -> Any:
    """`jax.jvp`, with no work spent on unperturbed arguments."""
    moving = {i: primals[i] for i, tangent in enumerate(tangents) if is_perturbed(tangent)}

    def of_moving(moving: dict[int, Array]) -> Any:
        return function(*(moving.get(i, primal) for i, primal in enumerate(primals)))

    return jax.jvp(of_moving, (moving,), ({i: tangents[i] for i in moving},))


def differentiated_as(plain: Callable) -> Callable[[Callable], Callable]:
    """Decorate a fast function that autodiff cannot enter, given a plain one that equals it."""

    def decorate(fast: Callable) -> Callable:
        function = jax.custom_jvp(fast)

        @partial(function.defjvp, symbolic_zeros=True)
        def _(primals: Sequence, tangents: Sequence) -> tuple[Any, Any]:
            return function(*primals), jvp_of(plain, primals, tangents)[1]

        return function

    return decorate
