"""Every number that changes speed, and results by rounding only, by platform."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array, lax

Result = TypeVar("Result")

# Below this many cells, setting up a pass over rows costs more than it saves.
SMALL_TABLE_CELLS = 2**10

# Rows read to choose between two shortcuts. A wrong choice costs time, never accuracy.
SAMPLE_ROWS = 32

# Below this many cells, that choice is not worth making.
SAMPLED_TABLE_CELLS = 2**17

# On fewer columns, hunting for a few rows to repair costs more than a finer shortcut does.
COARSE_SHORTCUT_COLUMNS = 12

# A matrix product adds its terms in sequence. Cutting it into runs this long bounds the error.
RUN_ROWS = 256

# From this many multiplications, a float64 solver first tries a Hessian made in float32.
ROUGH_HESSIAN_PRODUCTS = 2**24

# A Gram matrix is summed by blocks on tables with this many cells, if they are no wider than
# this: each block keeps a matrix of its own.
BLOCKED_GRAM_CELLS = 2**22
BLOCKED_GRAM_COLUMNS = 256

# Rounds of an online rule in each pass of its loop, whose overhead rivals a short round.
UNROLLED_ROUNDS = 2

# Larger arguments are validated on their device instead of being copied to the host.
HOST_CHECK_CELLS = 2**16

# Up to this many groups, a product with a one-hot matrix beats a scatter.
ONE_HOT_GROUPS = 128


class Tuning(NamedTuple):
    """How one platform wants a table cut up."""

    block_cells: Callable[[int], int]
    """Most cells in a block, from those in the table."""
    block_rows: int
    """Most rows in a block, which bounds per-row temporaries on narrow tables."""
    narrow_columns: int
    """Up to this width a block is transposed, so that vector lanes run along its rows."""
    repair_fraction: int
    """Rows that a shortcut got wrong are redone one part in this many of a block at a time."""
    precision: lax.Precision
    """The fastest setting at which a matrix product keeps every bit of its inputs."""


# A block and its temporaries should stay in cache, and under a tenth of a large table, yet be
# large enough to be threaded. On a CPU, XLA multiplies in full precision by default, and asking
# for it turns off the fast library.
CPU = Tuning(
    block_cells=lambda cells: min(max(cells // 26, 2**18), 2**20),
    block_rows=2**15,
    narrow_columns=16,
    repair_fraction=32,
    precision=lax.Precision.DEFAULT,
)

# An accelerator wants the whole table in each launch. These values are reasoned, not measured.
ACCELERATOR = Tuning(
    block_cells=lambda cells: 2**60,
    block_rows=2**60,
    narrow_columns=0,
    repair_fraction=16,
    precision=lax.Precision.HIGHEST,
)


def tuned(compute: Callable[[Tuning], Result]) -> Result:
    """Run `compute` with the tuning of whichever platform the program is lowered for."""
    return lax.platform_dependent(cpu=lambda: compute(CPU), default=lambda: compute(ACCELERATOR))


def product(subscripts: str, *operands: Array) -> Array:
    """`einsum` in full precision."""
    return tuned(lambda tuning: jnp.einsum(subscripts, *operands, precision=tuning.precision))
