"""Each time step's combination, from a fit to the outcomes that were known before it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gibbsjax.ensemble.combination import Guard, combined
from gibbsjax.ensemble.copies import fingerprints, merge_copies
from gibbsjax.ensemble.fitting import fit
from gibbsjax.ensemble.prior import given_masses
from gibbsjax.ensemble.problem import Problem, Recipe
from gibbsjax.ensemble.sums import column_means
from gibbsjax.ensemble.validation import Progress
from gibbsjax.ensemble.wild_cells import Clip, near_the_median

PARTS = ("gibbs", "stacking", "online")

# A row counts half as much after this many time steps, since models change and so does the world.
HALF_LIFE = 8

# Older rows would count for under 2% in all, and are not read.
REMEMBERED_STEPS = 6 * HALF_LIFE

# Unless eta is given, Gibbs weights are those of this many rows with the mean losses. So few steps
# are in memory that a tuned eta would mostly follow their luck.
GIBBS_ROWS = 5

# Stacking stops this near its optimum, as a share of the best loss.
TOLERANCE = 1e-3

# A model is not held near the median once that has cost it this share of its loss.
BELIEVED = 0.2

# Before any outcome there is no usual error, so only a cell that is far beyond both the row's
# level and its spread is wild.
FIRST_WIDTH = 10.0


def backtest(
    problem: Problem,
    recipe: Recipe,
    method: str,
    teaches: np.ndarray,
    wanted: np.ndarray,
    gap: int,
    progress: Progress,
) -> np.ndarray:
    """The combined cell of each row that is `wanted`, and NaN for the others.

    `teaches` flags the rows that can be scored. Copies in `recipe` are not yet merged.
    """
    assert problem.times is not None
    assert problem.known is not None
    times, starts, steps = np.unique(problem.times, return_index=True, return_inverse=True)
    stops, result = np.append(starts[1:], len(problem)), np.full(problem.cells.shape[:2], np.nan)
    recipes = list(_recipes(problem, recipe, starts, stops))
    held = problem.cells
    if recipe.robust and problem.kind.is_distribution:
        held = np.concatenate(
            [
                near_the_median(problem.kind, problem.cells[start:stop], _prior(own))
                for start, stop, own in zip(starts, stops, recipes, strict=True)
            ]
        )

    for step in progress(np.unique(steps[wanted]).tolist()):
        own, today = recipes[step], slice(starts[step], stops[step])
        rows = np.flatnonzero(
            (teaches & (problem.known < times[step]))[: max(today.start - gap, 0)]
        )
        ages = steps[rows[-1:]] - steps[rows]
        rows, ages = rows[ages < REMEMBERED_STEPS], ages[ages < REMEMBERED_STEPS]
        past, now = problem.rows(rows), problem.rows(today)
        past = replace(past, discounts=0.5 ** (ages / HALF_LIFE))
        if held is not problem.cells:
            past, now = _held_unless_believed(past, now, held[rows], held[today])
        result[today] = _forecast(past, now, own, "blend" if method == "auto" else method)
    return result


def _recipes(
    problem: Problem, recipe: Recipe, starts: np.ndarray, stops: np.ndarray
) -> Iterator[Recipe]:
    """For each step, with the candidates merged that have been copies so far."""
    prints, seen = np.zeros(problem.candidates, np.uint64), np.zeros(problem.candidates, bool)
    for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
        prints += fingerprints(problem.cells[start:stop], start)
        seen |= problem.present[start:stop].any(0)
        yield merge_copies(recipe._replace(masses=recipe.masses * seen), prints).recipe


def _prior(recipe: Recipe) -> np.ndarray:
    return np.nan_to_num(given_masses(recipe.masses, recipe.families))


def _held_unless_believed(
    past: Problem, now: Problem, held_past: np.ndarray, held_now: np.ndarray
) -> tuple[Problem, Problem]:
    believed = np.zeros(past.candidates, bool)
    if len(past):
        both = past, replace(past, cells=held_past)
        free, held = (column_means(own.losses(), past.shares) for own in both)
        believed = free < (1 - BELIEVED) * held
    if believed.any():
        held_past = np.where(believed, past.cells, held_past)
        held_now = np.where(believed, now.cells, held_now)
    return replace(past, cells=held_past), replace(now, cells=held_now)


def _forecast(past: Problem, now: Problem, recipe: Recipe, method: str) -> np.ndarray:
    guard, log_weights = Guard(None, _prior(recipe), None), np.log(_prior(recipe))[None]
    if recipe.robust and past.kind.has_units:
        guard = guard._replace(clip=Clip((FIRST_WIDTH,) * past.candidates, 0.0, 1.0))
    if len(past):
        if recipe.eta is None and past.kind.has_mixture and method != "bootstrap":
            recipe = recipe._replace(eta=GIBBS_ROWS / past.evidence)
        fitted = fit(past, recipe._replace(tolerance=TOLERANCE), [method])
        log_weights = fitted.log_weights.get(method, log_weights)
        guard = guard if fitted.guard.clip is None else fitted.guard
    return combined(now.kind, guard.apply(now.cells, now.series), log_weights, now.groups)
