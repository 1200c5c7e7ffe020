"""Gibbs weights under the Bayesian bootstrap."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from gibbsjax.kernels.softmax import INF
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.products import product
from gibbsjax.kernels.support.shapes import PerCandidate, PerRow, Scalar, Table
from gibbsjax.kernels.support.sharding import replicated_results, varying_like
from gibbsjax.kernels.support.transforms import any_in_batch
from gibbsjax.kernels.weights import checked_losses, leading_losses
from gibbsjax.learning.gibbs_family import GibbsFamily
from gibbsjax.learning.invalid import gated, nan_unless

# How many random numbers exist at once. The same on every platform, so that a key's draws are.
BLOCK_DRAWS = 2**18
# With fewer rows in a block, adding up the blocks' sums costs as much as making them.
LEAST_BLOCK_ROWS = 16


def bootstrap_weights(
    key: Array,
    losses: Table,
    eta: Scalar,
    *,
    prior_logits: PerCandidate | None = None,
    row_weights: PerRow | None = None,
    draws: int = 1000,
) -> Float[Array, "draws M"]:
    """`gibbs_from_losses` under random row weights, which are Dirichlet and sum to n.

    The spread of the draws shows how well the rows pin the weights down. Under log loss at
    eta = 1, their mean is pseudo-BMA+. Memory does not grow as draws times rows.

    Args:
        key: A JAX random key.
        losses: Of shape (n, M).
        eta: Inverse temperature, which multiplies the summed loss.
        prior_logits: The log prior, of shape (M,). Uniform by default.
        row_weights: The Dirichlet's parameters, of shape (n,), 1 by default. Any but 0 and 1
            need a much slower sampler.
        draws: How many sets of weights to return.

    Examples:
        >>> weights = bootstrap_weights(jax.random.key(0), [[0.0, 1.0], [1.0, 0.0]], 1.0)
        >>> print(weights.shape, f"{weights[:, 0].mean():.1f}")
        (1000, 2) 0.5
    """
    if inputs.as_count("draws", draws) < 1:
        raise ValueError(f"draws must be 1 or more, got {draws}")
    problem = checked_losses(losses, eta, prior_logits, row_weights)
    # Knowing this saves compiling the slower sampler.
    zero_or_one = row_weights is None or inputs.as_array("row_weights", row_weights).dtype == bool
    return _bootstrap(key, *problem, draws=int(draws), zero_or_one=zero_or_one)


@partial(jax.jit, static_argnames=("draws", "zero_or_one"))
@replicated_results
def _bootstrap(
    key: Array,
    losses: Array,
    roundoff: Array | None,
    eta: Array,
    logits: Array,
    row_weights: Array | None,
    *,
    draws: int,
    zero_or_one: bool,
) -> Array:
    counts, valid = checks.as_counts(
        jnp.ones_like(losses[:, 0]) if row_weights is None else row_weights
    )
    present = logits != -INF
    read = present[None] & (counts[:, None] != 0)
    valid &= checks.TEMPERATURE.holds(eta) & checks.valid_logits(logits)
    valid &= ((losses > -INF) | ~read).all()
    losses, eta, logits, counts = gated(valid, (losses, eta, logits, counts))
    n = counts.sum()
    baseline = leading_losses(
        *lax.stop_gradient((losses, present, None if row_weights is None else counts))
    )
    gaps = jnp.where(read, inputs.centred(losses, baseline, roundoff), 0)
    infinite = (gaps == INF).any(0)

    # A last column of ones sums the random weights in the same product.
    table = jnp.column_stack([jnp.where(gaps == INF, 0, gaps), jnp.ones_like(counts)])
    size = min(len(table), max(LEAST_BLOCK_ROWS, BLOCK_DRAWS // draws))
    table, counts = _in_blocks(table, size), _in_blocks(counts, size)
    sampler = _exponentials if zero_or_one else _gammas

    @jax.checkpoint
    def add_block(sums: Array, block: tuple[Array, Array, Array]) -> tuple[Array, None]:
        key, table, counts = block
        return sums + product("di,im->dm", sampler(key, counts, draws), table), None

    zero = jnp.zeros_like(table, shape=(draws, table.shape[2]))
    sums, _ = lax.scan(add_block, zero, (jax.random.split(key, len(table)), table, counts))
    risks = sums[:, :-1] / sums[:, -1:]
    family = GibbsFamily.of(jnp.where(infinite[None], INF, risks), None, n, logits)
    return nan_unless(valid, jnp.exp(family.log_weights(eta)))


def _in_blocks(x: Array, size: int) -> Array:
    padded = jnp.pad(x, [(0, -len(x) % size), *[(0, 0)] * (x.ndim - 1)])
    return padded.reshape(-1, size, *x.shape[1:])


def _exponentials(key: Array, counts: Array, draws: int) -> Array:
    """Gamma variables for counts of 0 and 1. The uniforms sit mid-step, so none is 0."""
    uniform = jax.random.uniform(key, (draws, len(counts)), jnp.float32)
    return -jnp.log(uniform + 2.0**-24).astype(counts.dtype) * counts[None]


def _gammas(key: Array, counts: Array, draws: int) -> Array:
    def general() -> Array:
        shapes = jnp.where(counts > 0, counts, 1)[None]
        variables = jax.random.gamma(
            varying_like(key, counts), shapes, (draws, len(counts)), counts.dtype
        )
        return jnp.where(counts[None] > 0, variables, 0)

    return lax.cond(
        any_in_batch((counts != 0) & (counts != 1)),
        general,
        lambda: _exponentials(key, counts, draws),
    )
