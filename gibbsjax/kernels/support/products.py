"""Matrix products that keep every bit of their inputs, and that padding cannot harm."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from gibbsjax.kernels.support.transforms import any_in_batch, differentiated_as

# On fewer cells, a bare product saves less time than its check takes.
LEAST_PRODUCT_CELLS = 2**16


def product(subscripts: str, *operands: Array) -> Array:
    """`einsum` in full precision.

    A GPU rounds float32 to 10 bits unless asked not to. A CPU never does, and there the request
    would turn off XLA's fastest matrix-vector code.
    """
    einsum = partial(jnp.einsum, subscripts)
    return lax.platform_dependent(
        *operands, cpu=einsum, default=partial(einsum, precision="highest")
    )


def product_or(formula: Callable, quick: Callable, *operands: Array) -> Array:
    """`formula(*operands)`, by way of the matrix product `quick` on a CPU and a large table.

    There a product is several times faster than anything that masks cells. But it multiplies
    the cells that it should not read by 0, so if one is infinite or NaN, `formula` runs after all.
    """
    cells = operands[0].size
    if not isinstance(cells, int) or cells < LEAST_PRODUCT_CELLS:
        return formula(*operands)

    @differentiated_as(formula)
    def guarded(*operands: Array) -> Array:
        def on_cpu() -> Array:
            result = quick(*operands)
            failed = any_in_batch(jnp.isnan(result.sum()))
            return lax.cond(failed, lambda _: formula(*operands), lambda x: x, result)

        return lax.platform_dependent(cpu=on_cpu, default=lambda: formula(*operands))

    return guarded(*operands)
