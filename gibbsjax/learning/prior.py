"""One temperature and one prior, learned across several tasks."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jaxtyping import Bool, Float

from gibbsjax.kernels.risk import mixture_risk
from gibbsjax.kernels.softmax import INF, log_softmax, softmax
from gibbsjax.kernels.support import checks, inputs
from gibbsjax.kernels.support.shapes import BatchOfCandidates, PerCandidate, Scalar
from gibbsjax.kernels.support.sharding import replicated_results
from gibbsjax.learning.descent import descend, descend_with
from gibbsjax.learning.gibbs_family import GibbsFamily
from gibbsjax.learning.held_out import (
    Objective,
    Problem,
    checked_fit,
    measure_through,
    with_derivatives,
)
from gibbsjax.learning.implicit import differentiable_minimum
from gibbsjax.learning.invalid import gated, nan_unless
from gibbsjax.learning.mixture_table import MixtureTable

# A candidate with less prior mass than this takes steps as if it had this much.
LEAST_MASS = 1e-6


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
        objective: Any differentiable mean loss `objective(task_data, log_weights=...)`. It may
            close over what is being differentiated.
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
    problem = checked_fit(data, risks, n, objective, prior_logits)
    data, rounded = problem.data, problem.risks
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
    return _fit_prior(problem, pull, most_steps, objective=objective, optimizer=optimizer)


class _Parameters(NamedTuple):
    """What a point of the search means. It is log eta, followed by the changes in the logits."""

    family: GibbsFamily
    penalty: Array
    units: Array
    """Those of the changes."""

    def unpack(self, point: Array) -> tuple[Array, Array]:
        """Eta and the normalised logits."""
        return jnp.exp(point[0]), log_softmax(self.family.logits + self.units * point[1:])

    def log_weights(self, point: Array) -> Array:
        """Those of each task."""
        eta, logits = self.unpack(point)
        return self.family._replace(logits=logits).log_weights(eta)

    def pull(self, point: Array) -> Array:
        """The penalty times KL(given prior || learned prior)."""
        given, learned = log_softmax(self.family.logits), self.unpack(point)[1]
        log_ratios = jnp.where(given == -INF, 0, given) - jnp.where(given == -INF, 0, learned)
        return self.penalty * (jnp.exp(given) * log_ratios).sum()


@partial(jax.jit, static_argnames=("objective", "optimizer"))
@replicated_results
def _fit_prior(
    problem: Problem,
    strength: Array,
    steps: Array,
    *,
    objective: Objective,
    optimizer: optax.GradientTransformation | None,
) -> PriorFit:
    if problem.risks.ndim == 1:
        by_task = ("data", "data_roundoff", "risks", "risk_roundoff")
        arrays = {name: getattr(problem, name) for name in by_task}
        problem = problem._replace(**jax.tree.map(lambda x: jnp.asarray(x)[None], arrays))
    rows = next(math.prod(x.shape[:2]) for x in jax.tree.leaves(problem.data) if x.ndim > 1)
    fixed = lax.stop_gradient(problem)
    # In these units a split of the prior changes no inner product, and so no step of L-BFGS.
    units = lax.rsqrt(softmax(fixed.logits).clip(LEAST_MASS))
    units = units if optimizer is None else jnp.ones_like(units)
    parameters = _Parameters(fixed.family(), lax.stop_gradient(strength) / rows, units)

    grid = parameters.family.log_eta_grid()[1:]
    curve, value_and_gradient, constant = _prepared(objective, fixed, grid)

    def measure(point: Array) -> tuple[Array, Array]:
        loss = measure_through(value_and_gradient, parameters.log_weights, point)
        return jax.tree.map(jnp.add, loss, jax.value_and_grad(parameters.pull)(point))

    start = jnp.append(
        jnp.where(jnp.arange(len(grid)) == jnp.nanargmin(curve), grid, 0).sum(), 0 * units
    )
    tolerance = 1e-6 if units.dtype == jnp.float64 else 1e-3
    if optimizer is None:
        end = descend(measure, start, tolerance, steps)
    else:
        end = descend_with(optimizer, measure, start, tolerance, steps)
    valid = fixed.is_valid() & checks.NON_NEGATIVE.holds(strength) & ~jnp.isnan(end.value)

    def differentiable(problem: Problem, strength: Array, units: Array, point: Array) -> tuple:
        own = _Parameters(problem.family(), strength / rows, units)

        def loss(point: Array) -> Array:
            return _mean_loss(objective, problem, own.log_weights(point))

        point = differentiable_minimum(lambda x: loss(x) + own.pull(x), point)
        return *own.unpack(point), loss(point)

    known = *parameters.unpack(end.point), end.value - parameters.pull(end.point) + constant
    arguments = *gated(valid, (problem, strength)), units, end.point
    results = with_derivatives(objective, differentiable, known, *arguments)
    converged = valid & (jnp.linalg.norm(end.gradient) <= tolerance) & (abs(end.value) < INF)
    eta, logits, loss = nan_unless(valid, results)
    return PriorFit(eta, logits, loss, converged)


def _mean_loss(objective: Objective, problem: Problem, log_weights: Array) -> Array:
    def task_loss(data: Any, log_weights: Array) -> Array:
        return problem._replace(data=data).loss(objective, log_weights)

    return jax.vmap(task_loss)(problem.data, log_weights).mean()


def _prepared(objective: Objective, problem: Problem, grid: Array) -> tuple[Array, Callable, Any]:
    """The curve, the value and gradient in the log weights, and a constant that both omit."""
    family = problem.family()
    if objective is not mixture_risk:
        loss = partial(_mean_loss, objective, problem)
        curve = lax.map(lambda x: lax.stop_gradient(loss(family.at_log_eta(x))), grid)
        return curve, jax.value_and_grad(loss), 0.0

    def table_of(data: Array, roundoff: Array | None, risks: Array) -> MixtureTable:
        task = Problem(data, roundoff, risks, None, jnp.ones((), risks.dtype), problem.logits)
        return task.as_mixture_table().exponentiated()

    def rough_loss(log_eta: Array) -> Array:
        return jax.vmap(MixtureTable.rough_value)(tables, family.at_log_eta(log_eta)).mean()

    def value_and_gradient(log_weights: Array) -> tuple[Array, Array]:
        values, gradients = jax.vmap(MixtureTable.value_and_gradient)(tables, log_weights)
        return values.mean(), gradients / len(values)

    tables = jax.vmap(table_of)(problem.data, problem.data_roundoff, problem.risks)
    return (
        lax.map(rough_loss, grid),
        value_and_gradient,
        jax.vmap(MixtureTable.constant)(tables).mean(),
    )
