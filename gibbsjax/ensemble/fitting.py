"""One whole fit on some rows: the guards, the prior, and then every method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gibbsjax.ensemble.combination import Guard
from gibbsjax.ensemble.group_weights import group_log_weights
from gibbsjax.ensemble.leaderboard import ranking
from gibbsjax.ensemble.methods import fit_methods
from gibbsjax.ensemble.methods.baselines import STAND_IN, best_single, uniform
from gibbsjax.ensemble.prior import prior_masses
from gibbsjax.ensemble.problem import Problem, Recipe
from gibbsjax.ensemble.selection import best_few
from gibbsjax.ensemble.series import on_one_scale, series_scales
from gibbsjax.ensemble.setting_aside import no_forecasts
from gibbsjax.ensemble.training import Training, Weighting, training_on
from gibbsjax.ensemble.wild_cells import Clip, clipped, fit_clip
from gibbsjax.ensemble.wild_targets import tamed
from gibbsjax.kernels.softmax import log_softmax


@dataclass(frozen=True)
class Fit:
    """Its arrays have an entry for each of the problem's candidates."""

    log_weights: dict[str, np.ndarray]
    """By method, a row for each group and a last one for all the rows."""
    baselines: dict[str, np.ndarray]
    """The same for "uniform" and "best-single"."""
    guard: Guard
    set_aside: np.ndarray
    wild_cells: np.ndarray
    """Pairs of a row and a candidate."""
    weightings: dict[str, Weighting]
    """As each method found it, for the candidates that have prior mass."""
    risks: np.ndarray
    """Of those candidates."""
    gaps: np.ndarray
    n: float
    eta_unit: float
    floor: float
    unrestricted: "Fit | None" = None
    """The fit of all the candidates, if `max_models` has left some out of this one."""

    @property
    def whole(self) -> "Fit":
        """That fit, or else this one."""
        return self.unrestricted or self


def fit(problem: Problem, recipe: Recipe, methods: Sequence[str]) -> Fit:
    """Those of the methods that can weigh these rows. The first chooses for `max_models`.

    Each row needs a target, and a cell from a candidate that the recipe allows.
    """
    set_aside = np.zeros(problem.candidates, bool)
    allowed = recipe.masses > 0
    if recipe.robust and problem.kind.has_units:
        own = problem.columns(allowed)
        own = own.rows(own.present.any(1))
        set_aside[allowed] = no_forecasts(tamed(on_one_scale(own, series_scales(own)))[0])
    whole, training = _fit(problem, recipe, methods, allowed & ~set_aside, set_aside)
    if recipe.max_models is None or methods[0] not in whole.log_weights:
        return whole

    weighed = whole.guard.prior > 0
    chosen = weighed.copy()
    if recipe.max_models < weighed.sum():
        first = int(whole.baselines["best-single"][-1, weighed].argmax())
        heaviest = whole.log_weights[methods[0]].max(0)[weighed]
        chosen[weighed] = best_few(training, heaviest, first, recipe.max_models)
    del training  # Its tables need not live through the second fit.
    # So few candidates could not tell which of them is wild.
    problem = replace(problem, cells=whole.guard.apply(problem.cells, problem.series))
    return replace(_fit(problem, recipe, methods, chosen, set_aside)[0], unrestricted=whole)


def _fit(
    problem: Problem,
    recipe: Recipe,
    methods: Sequence[str],
    allowed: np.ndarray,
    set_aside: np.ndarray,
) -> tuple[Fit, Training]:
    weighed = allowed & problem.present.any(0)
    own, own_recipe = problem.columns(weighed), recipe.columns(weighed)
    rows = own.present.any(1)
    own = own.rows(rows)
    scales = series_scales(own)
    own, prior, clip, wild = _guarded(on_one_scale(own, scales), own_recipe)
    training = training_on(own, own_recipe, prior)

    weightings = fit_methods(training, methods)
    single = best_single(ranking(own, _comparable_losses(training)), training.logits)
    # A candidate with no cell yet stands in only where nobody else can.
    last_resort = np.where(allowed, single.min() + 2 * STAND_IN, -np.inf)

    def for_all(log_weights: np.ndarray) -> np.ndarray:
        result = np.tile(last_resort, (len(np.atleast_2d(log_weights)), 1))
        result[:, weighed] = log_weights
        return result

    def finished(weighting: Weighting) -> np.ndarray:
        own = weighting.log_weights
        return _by_group(training, log_softmax(np.where(own > -np.inf, own, single + STAND_IN)))

    masses, widths = np.zeros((2, len(weighed)))
    masses[weighed] = prior
    if clip is not None:
        widths[:] = max(clip.widths)
        widths[weighed] = clip.widths
        clip = clip._replace(widths=tuple(widths.tolist()))
    wild_rows, wild_columns = np.nonzero(wild)
    equal = uniform(np.where(allowed, recipe.listings, 0))[None]
    result = Fit(
        log_weights={
            name: for_all(finished(weightings[name])) for name in methods if name in weightings
        },
        baselines={"uniform": equal, "best-single": for_all(single)},
        guard=Guard(clip, masses, scales),
        set_aside=set_aside,
        wild_cells=np.column_stack(
            [np.flatnonzero(rows)[wild_rows], np.flatnonzero(weighed)[wild_columns]]
        ),
        weightings=weightings,
        risks=training.risks,
        gaps=training.gaps,
        n=training.n,
        eta_unit=training.eta_unit,
        floor=training.floor,
    )
    return result, training


def _guarded(
    problem: Problem, recipe: Recipe
) -> tuple[Problem, np.ndarray, Clip | None, np.ndarray]:
    """The problem with nothing wild in it, its prior, its clip, and the cells that were wild."""
    wild = np.zeros((0, 0), bool)
    if recipe.robust:
        problem = tamed(problem)[0]
    prior = prior_masses(problem, recipe)
    clip = fit_clip(problem, prior) if recipe.robust else None
    if clip is not None:
        cells, wild = clipped(problem.cells, clip, prior)
        if wild.any():  # They made their candidates look unlike the rest.
            problem = replace(problem, cells=cells)
            prior = prior_masses(problem, recipe)
    return problem, prior, clip, wild


def _comparable_losses(training: Training) -> np.ndarray:
    """Unsmoothed, with NaN where a cell is missing, and on one scale."""
    problem = training.problem
    if not training.floor and training.absences is None and training.shares is problem.shares:
        return training.losses
    losses = problem.losses()
    losses *= (training.shares / problem.shares)[:, None]
    return losses


def _by_group(training: Training, log_weights: np.ndarray) -> np.ndarray:
    """A row for each group and a last one for all, with what absence earned handed over."""
    problem, recipe, absences = training.problem, training.recipe, training.absences

    def handed_over(log_weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
        if absences is None:
            return log_weights
        return absences.hand_over(log_weights, groups, problem.shares)

    overall = handed_over(log_weights[None], np.zeros(len(problem), int))
    table = overall.repeat(recipe.groups + 1, axis=0)
    if problem.groups is not None:
        if recipe.groups_are_unrelated:
            table[:-1] = training.logits
        seen, groups = np.unique(problem.groups, return_inverse=True)
        own = (
            group_log_weights(training, log_weights, groups) if len(seen) > 1 else log_weights[None]
        )
        table[seen] = handed_over(own, groups)
    return table
