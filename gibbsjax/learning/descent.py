"""Descent to a local minimum of a smooth function of a vector, as one compiled loop."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from gibbsjax.kernels.softmax import INF
from gibbsjax.kernels.support.sharding import varying_like

# The descent aims for a gradient this many times below the tolerance, if rounding allows.
MARGIN = 100
# Trials without a new least value or gradient, after which only rounding is left to chase.
PATIENCE = 50
# Once the gradient is within the tolerance, L-BFGS gives up after this many.
LATE_PATIENCE = 8
# Wolfe's conditions, with their usual constants: a step must gain this share of what its first
# slope promised, and end on a slope that is at most the second share of that one.
SUFFICIENT_GAIN, FLATTENING = 1e-4, 0.9

Measure = Callable[[Array], tuple[Array, Array]]


class Measured(NamedTuple):
    """A point, with the function's value and gradient there."""

    point: Array
    value: Array
    gradient: Array


class _Progress(NamedTuple):
    records: Array
    """The least value and the least length of the gradient so far."""
    stale: Array
    trials: Array

    def after(self, trial: Measured) -> "_Progress":
        scores = jnp.stack([trial.value, jnp.linalg.norm(trial.gradient)])
        stale = jnp.where((scores < self.records).any(), 0, self.stale + 1)
        return _Progress(jnp.fmin(scores, self.records), stale, self.trials + 1)


def _loop(
    step: Callable, start: Array, state: Any, tolerance: float, steps: Array, late_patience: int
) -> Measured:
    """Repeat `step(best, state, is_first)`, which gives the trial, the new best and the new state.

    The first step only measures the start, so that the function is compiled once.
    """

    def iterate(carry: tuple) -> tuple:
        best, state, progress = carry
        trial, best, state = step(best, state, progress.trials == 0)
        return best, state, progress.after(trial)

    def unfinished(carry: tuple) -> Array:
        best, _, progress = carry
        steepness = jnp.linalg.norm(best.gradient)
        patient = progress.stale < jnp.where(steepness <= tolerance, late_patience, PATIENCE)
        going = (steepness > tolerance / MARGIN) & patient & (progress.trials <= steps)
        return (progress.trials == 0) | going

    unknown = Measured(start, jnp.full((), INF, start.dtype), jnp.zeros_like(start))
    progress = _Progress(jnp.full(2, INF, start.dtype), jnp.array(0), jnp.array(0))
    return lax.while_loop(unfinished, iterate, varying_like((unknown, state, progress), start))[0]


def _update(optimizer: Any, *arguments: Any, **options: Any) -> tuple[Any, Any]:
    """optax relies on implicit promotion, which a caller may have turned off."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        return optimizer.update(*arguments, **options)


def descend(measure: Measure, start: Array, tolerance: float, steps: Array) -> Measured:
    """L-BFGS, from a `measure` of the value and the gradient. Each trial counts as a step.

    The line search doubles or bisects until Wolfe's conditions hold. That of optax takes fewer
    trials, but seconds to compile.
    """
    lbfgs = optax.scale_by_lbfgs()

    def step(best: Measured, state: tuple, is_first: Array) -> tuple[Measured, Measured, tuple]:
        memory, direction, (short, length, long) = state
        point = best.point + length * direction
        trial = Measured(point, *measure(point))
        promised, slope = (best.gradient * direction).sum(), (trial.gradient * direction).sum()

        # Where values differ only by rounding, the slope alone says whether the step overshot.
        noise = 4 * jnp.finfo(point.dtype).eps * (abs(best.value) + 1)
        gains = trial.value <= best.value + SUFFICIENT_GAIN * length * promised - noise
        level = (trial.value <= best.value + noise) & (slope <= -FLATTENING * promised)
        too_long = ~((gains | level) & jnp.isfinite(slope))
        accepted = is_first | (~too_long & (slope >= FLATTENING * promised))

        short, long = jnp.where(too_long, short, length), jnp.where(too_long, length, long)
        searching = jnp.stack([short, jnp.minimum((short + long) / 2, 2 * length), long])
        ascent, learned = _update(lbfgs, trial.gradient, memory, point)
        moved = trial, (learned, -ascent, first_lengths)
        stayed = best, (memory, direction, searching)
        return trial, *jax.tree.map(partial(jnp.where, accepted), moved, stayed)

    first_lengths = jnp.array([0, 1, INF], start.dtype)
    state = lbfgs.init(start), jnp.zeros_like(start), first_lengths
    return _loop(step, start, state, tolerance, steps, LATE_PATIENCE)


def descend_with(
    optimizer: optax.GradientTransformation,
    measure: Measure,
    start: Array,
    tolerance: float,
    steps: Array,
) -> Measured:
    """The same by any optax optimiser. It keeps the last point at which all was finite."""
    general = optax.with_extra_args_support(optimizer)

    @jax.custom_jvp
    def value_of(point: Array) -> Array:
        """For optimisers with a line search."""
        return measure(point)[0]

    value_of.defjvps(lambda tangent, _, point: (measure(point)[1] * tangent).sum())

    def step(best: Measured, state: tuple, is_first: Array) -> tuple[Measured, Measured, tuple]:
        point, memory = state
        trial = Measured(point, *measure(point))
        update, memory = _update(
            general,
            trial.gradient,
            memory,
            point,
            value=trial.value,
            grad=trial.gradient,
            value_fn=value_of,
        )
        sound = is_first | jnp.isfinite(trial.value + jnp.linalg.norm(trial.gradient))
        return trial, jax.tree.map(partial(jnp.where, sound), trial, best), (point + update, memory)

    return _loop(step, start, (start, general.init(start)), tolerance, steps, PATIENCE)
