"""One temperature and one prior, learned across several tasks."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jaxtyping import Bool, Float

from gibbsjax.kernels.formulas import INF
from gibbsjax.kernels.risk import mixture_risk
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.shapes import BatchOfCandidates, PerCandidate, Scalar
from gibbsjax.kernels.support.sharding import replicated_results, varying_like
from gibbsjax.kernels.support.tuning import product
from gibbsjax.kernels.tilt import normalise
from gibbsjax.learning.eta_search import log_eta_grid
from gibbsjax.learning.gaps import gibbs_log_weights, summed_gaps
from gibbsjax.learning.temperature import Objective, checked_fit

# Steps without a new best objective or gradient, after which only rounding is left to chase.
PATIENCE = 50

# The descent aims for a gradient this many times below the tolerance, if rounding allows.
MARGIN = 100


class PriorFit(NamedTuple):
    """A temperature and a prior to pass to `gibbs`.

    Examples:
        >>> from gibbsjax import gibbs
        >>> held_out = jnp.log(jnp.array([[[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]]] * 2))
        >>> fit = fit_prior(held_out, [[0.0, 1.0], [1.0, 0.0]], n=1, strength=0)
        >>> print(gibbs([0.0, 1.0], fit.eta, n=1, prior_logits=fit.prior_logits).weights.round(2))
        [0.78 0.22]
    """

    eta: Float[Array, ""]
    prior_logits: Float[Array, " M"]
    """Normalised."""
    loss: Float[Array, ""]
    """The mean objective over tasks, without the penalty."""
    converged: Bool[Array, ""]
    """Whether the gradient has vanished. The minimum may be a local one."""


def fit_prior(
    data: Any,
    risks: BatchOfCandidates,
    *,
    n: Scalar,
    objective: Objective = mixture_risk,
    prior_logits: PerCandidate | None = None,
    strength: Scalar = 1.0,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 5000,
) -> PriorFit:
    """Learn one eta and one prior for T tasks, each of which has its own risks.

    It minimises the mean objective over tasks, plus KL(given prior || learned prior) times
    `strength` over the total number of held-out rows. It starts from the given prior and the
    best eta on a grid, and runs as one compiled loop. Derivatives of the result come from the
    optimality condition.

    Args:
        data: Held-out rows, as any pytree of arrays of shape (T, rows, ...). By default, log
            densities of shape (T, rows, M).
        risks: Mean losses, of shape (T, M). One task may be passed without the first axis,
            here and in `data`; only the penalty then separates eta from the prior.
        n: How many rows each risk is a mean of.
        objective: Any differentiable mean loss `objective(task_data, log_weights=...)`.
        prior_logits: The given log prior, of shape (M,). Uniform by default.
        strength: How many rows' worth of pull the given prior has.
        optimizer: Any optax optimiser, of log eta and the logits. L-BFGS by default.
        steps: The most steps to take.

    Examples:
        >>> held_out = jnp.log(jnp.array([[[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]]] * 2))
        >>> fit = fit_prior(held_out, [[0.0, 1.0], [1.0, 0.0]], n=1, strength=0)
        >>> print(f"{jnp.exp(fit.prior_logits[0]):.2f}", fit.converged)
        0.78 True
    """
    data, rounded, residue, count, logits = checked_fit(data, risks, n, objective, prior_logits)
    if rounded.ndim > 2:
        raise ValueError(f"risks must have shape (T, M) or (M,), got {rounded.shape}")
    tasks, shapes = rounded.shape[:-1], [jnp.shape(leaf) for leaf in jax.tree.leaves(data)]
    if (
        not shapes
        or any(shape[: len(tasks)] != tasks for shape in shapes)
        or max(map(len, shapes)) <= len(tasks)
    ):
        expected = "".join(f"{size}, " for size in tasks)
        raise ValueError(f"data must hold arrays of shape ({expected}rows, ...), got {shapes}")
    pull = checks.checked_scalar("strength", strength, checks.NON_NEGATIVE, rounded.dtype)
    most_steps = inputs.as_count("steps", steps)
    problem = data, rounded, residue, count, logits, pull, most_steps
    return _fit_prior(*problem, objective=objective, optimizer=optimizer)


@partial(jax.jit, static_argnames=("objective", "optimizer"))
@replicated_results
def _fit_prior(
    data: Any,
    risks: Array,
    residue: Array | None,
    n: Array,
    logits: Array,
    strength: Array,
    steps: Array,
    *,
    objective: Objective,
    optimizer: optax.GradientTransformation | None,
) -> PriorFit:
    gaps = summed_gaps(risks, residue, n, logits)
    if gaps.ndim == 1:
        data, gaps = jax.tree.map(lambda x: x[None], (data, gaps))
    rows = len(gaps) * next(x.shape[1] for x in jax.tree.leaves(data) if x.ndim > 1)
    penalty = checks.spoil(strength / rows, checks.NON_NEGATIVE.holds(strength))
    problem = data, gaps, normalise(logits), penalty
    fixed = lax.stop_gradient(problem)

    # In these units a split of the prior changes no inner product, and so no step of L-BFGS.
    natural = lax.rsqrt(jnp.exp(fixed[2]).clip(1e-6))
    units = natural if optimizer is None else jnp.ones_like(natural)

    def unpack(given: Array, point: Array) -> tuple[Array, Array]:
        return jnp.exp(point[0]), normalise(given + units * point[1:])

    def mean_loss(problem: tuple, point: Array) -> Array:
        data, gaps, given, _ = problem
        log_weights = gibbs_log_weights(gaps, *unpack(given, point))
        return jax.vmap(lambda task, w: objective(task, log_weights=w))(data, log_weights).mean()

    def penalised(problem: tuple, point: Array) -> Array:
        *_, given, penalty = problem
        absent = given == -INF
        log_ratio = jnp.where(absent, 0, given) - jnp.where(absent, 0, unpack(given, point)[1])
        return mean_loss(problem, point) + penalty * (jnp.exp(given) * log_ratio).sum()

    starts = jnp.pad(log_eta_grid(*fixed[1:3])[1:, None], ((0, 0), (0, len(logits))))
    curve = jax.vmap(partial(mean_loss, fixed))(starts)
    start = starts[jnp.nanargmin(curve)]
    tolerance = 1e-6 if start.dtype == jnp.float64 else 1e-3
    descent = partial(_descend, optimizer, tolerance, steps)
    point, value, steepness = descent(partial(penalised, fixed), start)

    def solve(linear: Callable, right: Array) -> Array:
        # Adding a constant to the logits changes nothing, so the Hessian is singular.
        inverse = jnp.linalg.pinv(jax.jacfwd(linear)(jnp.zeros_like(right)), hermitian=True)
        return product("jk,k->j", inverse, right)

    point = lax.custom_root(jax.grad(partial(penalised, problem)), point, lambda _, x: x, solve)
    point = checks.spoil(point, ~jnp.isnan(value))
    converged = (steepness <= tolerance) & (abs(value) < INF)
    return PriorFit(*unpack(problem[2], point), mean_loss(problem, point), converged)


def _descend(
    chosen: optax.GradientTransformation | None,
    tolerance: float,
    steps: Array,
    loss: Callable,
    start: Array,
) -> tuple[Array, Array, Array]:
    """The point reached, its loss and the length of its gradient."""
    optimizer = optax.with_extra_args_support(chosen or optax.lbfgs())

    def step(carry: tuple) -> tuple:
        point, value, gradient, state, records, stale, number = carry
        update, state = optimizer.update(
            gradient, state, point, value=value, grad=gradient, value_fn=loss
        )
        trial = point + update
        if chosen is None:  # L-BFGS has measured that point, in its line search.
            measured = trial, optax.tree.get(state, "value"), optax.tree.get(state, "grad")
            # The search cannot steer by values that differ by rounding only.
            blind = abs(measured[1] - value) <= jnp.finfo(value.dtype).eps * abs(value)
        else:
            measured, blind = (trial, *jax.value_and_grad(loss)(trial)), False
        scores = jnp.stack([measured[1], jnp.linalg.norm(measured[2])])
        sound = jnp.isfinite(scores).all()
        kept = jax.tree.map(partial(jnp.where, sound), measured, (point, value, gradient))
        stale = jnp.where((scores < records).any(), 0, stale + 1)
        stale = jnp.where(~sound | (blind & (scores[1] <= tolerance)), PATIENCE, stale)
        return *kept, state, jnp.minimum(scores, records), stale, number + 1

    def unfinished(carry: tuple) -> Array:
        _, _, gradient, _, _, stale, number = carry
        return (
            (jnp.linalg.norm(gradient) > tolerance / MARGIN) & (stale < PATIENCE) & (number < steps)
        )

    value, gradient = jax.value_and_grad(loss)(start)
    records = jnp.stack([value, jnp.linalg.norm(gradient)])
    carry = varying_like((start, value, gradient, optimizer.init(start), records, 0, 0), value)
    point, value, gradient, *_ = lax.while_loop(unfinished, step, carry)
    return point, value, jnp.linalg.norm(gradient)
