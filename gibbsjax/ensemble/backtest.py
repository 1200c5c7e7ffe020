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
from gibbsjax.ensemble.wild_cells import FEWEST_CANDIDATES, Clip, near_the_median

PARTS = ("gibbs", "stacking", "online")

# A row counts half as much after this many time steps, since models change and so does the world.
HALF_LIFE = 8

# Older rows would count for under 2% in all, and are not read.
REMEMBERED_STEPS = 6 * HALF_LIFE

# Unless eta is given, Gibbs weights are those of this many rows with the mean losses. So few steps
# are in memory that a tuned eta would mostly follow their luck.
GIBBS_ROWS = 10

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
    times, starts, steps = np.unique(problem.times, return_index=True, return_inverse=True)
    bounds, result = np.append(starts, len(problem)), np.full(problem.cells.shape[:2], np.nan)
    if not (due := np.unique(steps[wanted]).tolist()):
        return result

    def remembered(step: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that train this step, and how many steps each lies behind the latest."""
        known = teaches & (problem.known < times[step])
        rows = np.flatnonzero(known[: max(starts[step] - gap, 0)])
        ages = steps[rows[-1:]] - steps[rows]
        return rows[ages < REMEMBERED_STEPS], ages[ages < REMEMBERED_STEPS]

    first = max(int(steps[remembered(due[0])[0]].max(initial=0)) - REMEMBERED_STEPS, 0)
    runs = {step: slice(bounds[step], bounds[step + 1]) for step in range(first, due[-1] + 1)}
    recipes = dict(zip(runs, _recipes(problem, recipe, list(runs.values())), strict=True))
    held, medians = problem.cells, None
    if recipe.robust and problem.kind.is_distribution and problem.candidates >= FEWEST_CANDIDATES:
        held, medians = problem.cells.copy(), np.full(result.shape, np.nan)
        for step, run in runs.items():
            held[run], medians[run] = near_the_median(
                problem.kind, held[run], _prior(recipes[step])
            )
    if method != "auto" or recipe.max_models or not problem.kind.has_median:
        medians = None

    for step in progress(due):
        (rows, ages), today = remembered(step), runs[step]
        past, now = problem.rows(rows), problem.rows(today)
        past = replace(past, discounts=0.5 ** (ages / HALF_LIFE))
        if held is not problem.cells:
            past, now = _held_unless_believed(past, now, held[rows], held[today])
        own, prior = recipes[step], _prior(recipes[step])
        if medians is not None:
            past, now = _with_column(past, medians[rows]), _with_column(now, medians[today])
            own, prior = _with_a_family_of_one(own), np.append(prior, 0)
        result[today] = _forecast(past, now, own, prior, "blend" if method == "auto" else method)
    return result


def _recipes(problem: Problem, recipe: Recipe, runs: list[slice]) -> Iterator[Recipe]:
    """For consecutive steps, each with those candidates merged that have been copies so far."""
    prints = fingerprints(problem.cells[: runs[0].start])
    seen = problem.present[: runs[0].start].any(0)
    for run in runs:
        prints += fingerprints(problem.cells[run], int(run.start))
        seen |= problem.present[run].any(0)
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


def _with_column(problem: Problem, cells: np.ndarray) -> Problem:
    return replace(problem, cells=np.concatenate([problem.cells, cells[..., None]], axis=2))


def _with_a_family_of_one(recipe: Recipe) -> Recipe:
    """For the median of the models, which is so hard to beat that it starts with half the mass."""
    return recipe._replace(
        masses=np.append(recipe.masses, 1),
        families=np.append(recipe.families, recipe.families.max() + 1),
        listings=np.append(recipe.listings, 1),
    )


def _forecast(
    past: Problem, now: Problem, recipe: Recipe, prior: np.ndarray, method: str
) -> np.ndarray:
    """`prior` gives the weights where there is nothing to learn from."""
    guard, log_weights = Guard(None, prior, None), np.log(prior)[None]
    if recipe.robust and past.kind.has_units:
        guard = guard._replace(clip=Clip((FIRST_WIDTH,) * past.candidates, 0.0, 1.0))
    if len(past):
        if recipe.eta is None and past.kind.has_mixture and method != "bootstrap":
            recipe = recipe._replace(eta=GIBBS_ROWS / past.evidence)
        fitted = fit(past, recipe._replace(tolerance=TOLERANCE), [method])
        guard = guard if fitted.guard.clip is None else fitted.guard
        log_weights = fitted.log_weights.get(method, log_weights.repeat(recipe.groups + 1, 0))
        if recipe.groups_are_unrelated and past.groups is not None:
            log_weights[np.setdiff1d(range(recipe.groups), past.groups)] = np.log(prior)
    return combined(now.kind, guard.apply(now.cells, now.series), log_weights, now.groups)
