"""A JAX function beside its plain twin: the same arguments, the same answers, and two times."""

from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bench.clock import median_seconds, timed
from bench.markdown import figure, mean_and_worst, print_header, print_row

WAYS = ("jit", "grad", "vmap", "eager")
BATCH = 4
# Seconds spent on timing each entrant of a race.
BUDGET = 0.1


class Twins(NamedTuple):
    """Two functions of the same arguments that give the same results."""

    ours: Callable
    plain: Callable
    arguments: tuple
    gradient_in: int | tuple[int, ...] | None = None
    """The arguments that the way "grad" differentiates in. None leaves that way out."""
    tolerance: float = 1e-3
    """How far the answers may differ, as a share of their mean size."""


class Result(NamedTuple):
    seconds: float
    plain_seconds: float
    first_call: float
    """Seconds to trace, compile and run once."""
    plain_first_call: float

    @property
    def speed_up(self):
        return self.plain_seconds / self.seconds


def check(got, want, tolerance=1e-3):
    """Stop the benchmark unless two pytrees agree, wherever the peer's answer is finite."""
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
        finite = np.isfinite(theirs)
        if not finite.any():
            raise SystemExit("The peer gave no finite answer to check against.")
        error, size = abs(ours[finite] - theirs[finite]).mean(), abs(theirs[finite]).mean()
        if not error <= tolerance * (size + 1e-3):
            raise SystemExit(f"Answers of mean size {size:.3g} differ by {error:.3g} on average.")


def finished(function, *arguments):
    """A run for the clock: call `function`, and wait for its results."""
    return lambda: jax.block_until_ready(function(*arguments))


def with_gradient(function, argnums):
    """The results, and the gradient of a summary of them all in which nothing cancels."""

    def summary(*arguments):
        results = function(*arguments)
        return sum(jnp.square(x).mean() for x in jax.tree.leaves(results)), results

    return jax.grad(summary, argnums, has_aux=True)


def race(twins, way="jit", budget=BUDGET):
    """Time both twins, called in one of `WAYS`. The plain one is always jitted."""
    arguments = jax.tree.map(jnp.asarray, twins.arguments)
    # New function objects, so that a first call is never served from an earlier race's cache.
    functions = [partial(twins.ours), partial(twins.plain)]
    if way == "grad":
        functions = [with_gradient(function, twins.gradient_in) for function in functions]
    if way == "vmap":
        functions = [jax.vmap(function) for function in functions]
        arguments = jax.tree.map(lambda x: jnp.stack([x] * BATCH), arguments)
    ours, plain = functions[0] if way == "eager" else jax.jit(functions[0]), jax.jit(functions[1])

    runs = {"ours": finished(ours, *arguments), "plain": finished(plain, *arguments)}
    (got, first_call), (want, plain_first_call) = map(timed, runs.values())
    check(got, want, twins.tolerance)
    return Result(*median_seconds(runs, budget).values(), first_call, plain_first_call)


def print_races(title, cases, ways=WAYS):
    """Print a row for each item of `cases`, {name: twins on each table}, and one for them all.

    A cell is the geometric mean over tables, with the worst in brackets.
    """

    def print_results(name, results):
        speed_ups = (mean_and_worst(r.speed_up for r in results[way]) for way in ways)
        first = [r for way in ways if way in ("jit", "grad") for r in results[way]]
        seconds = figure(geometric_mean(r.first_call for r in first))
        slowdown = mean_and_worst((r.first_call / r.plain_first_call for r in first), max)
        print_row(name, *speed_ups, seconds, slowdown)

    print_header(title, "function", *ways, "first call, s", "first call / plain")
    everything = {way: [] for way in ways}
    for name, tables in cases.items():
        results = {way: [] for way in ways}
        for twins in tables:
            for way in ways:
                if way != "grad" or twins.gradient_in is not None:
                    results[way].append(race(twins, way))
        jax.clear_caches()  # Linux ends a process that holds too many compiled programs.
        print_results(f"`{name}`", results)
        everything = {way: everything[way] + results[way] for way in ways}
    print_results("all", everything)
