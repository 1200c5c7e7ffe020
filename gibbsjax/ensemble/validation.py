"""Cross-validation: the whole fit again in each fold, scored on the rows that it did not see."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gibbsjax.ensemble.combination import combined
from gibbsjax.ensemble.fitting import Fit, fit
from gibbsjax.ensemble.folds import Split
from gibbsjax.ensemble.methods import auto
from gibbsjax.ensemble.problem import Problem, Recipe
from gibbsjax.ensemble.sums import weighted_median
from gibbsjax.ensemble.verdict import HeldOut

Progress = Callable[[list], Iterable]


class Validation(NamedTuple):
    """What the folds found."""

    held_out: HeldOut
    rows: np.ndarray
    """A flag for each row that was held out."""
    etas: list[float]
    coverage: dict[str, dict[float, float]]
    """By method and then by interval, the share of the outcomes that lay inside."""


def cross_validate(
    problem: Problem,
    judged: Problem,
    recipe: Recipe,
    methods: list[str],
    splits: list[Split],
    hindsight: np.ndarray,
    progress: Progress,
) -> Validation:
    """Fit on `problem` and score on `judged`, which is the same but for any wild targets.

    `hindsight` holds the log weights of "best-single" when it is fitted on all the rows.
    """
    shape, etas = (len(problem), splits[-1].shuffle + 1), []
    losses = defaultdict(lambda: np.full(shape, np.nan))
    inside = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    for split in progress(splits):
        fitted, test = fit(problem.rows(split.train), recipe, methods), judged.rows(split.test)
        etas += _chosen_eta(fitted)
        forecasts = dict(_forecasts(fitted, test, hindsight))
        own = {k: test.kind.losses(v[..., None], test.targets)[:, 0] for k, v in forecasts.items()}
        prior = own.pop("prior", None)
        for method, by_row in own.items():
            losses[method][split.test, split.shuffle] = _smoothed(by_row, prior, fitted.floor)
            for share, (low, high) in test.kind.intervals(forecasts[method]).items():
                covered = (low <= test.targets[:, 0]) & (test.targets[:, 0] <= high)
                inside[method][share] += np.stack([covered, ~np.isnan(low)]) @ test.row_weights

    rows = np.isin(np.arange(len(problem)), np.concatenate([split.test for split in splits]))
    coverage = {k: {s: float(a / b) for s, (a, b) in v.items() if b} for k, v in inside.items()}
    has_missing_cells = not problem.present[:, recipe.masses > 0].all()
    held_out = HeldOut(dict(losses), replace(judged, cells=judged.cells[:, :0]), has_missing_cells)
    return Validation(held_out, rows, etas, coverage)


def auto_losses(
    held_out: HeldOut, rows: np.ndarray, splits: list[Split], rivals: list[str]
) -> np.ndarray:
    """The losses of "auto", which each fold chooses from the held-out rows that it trained on."""
    losses = held_out.losses[auto.first_choice(held_out.problem.kind)].copy()
    for shuffle, train, test in splits:
        if (seen := train & rows).any():
            method = auto.choose(held_out.on(seen, slice(shuffle, shuffle + 1)), rivals)
            losses[test, shuffle] = held_out.losses[method][test, shuffle]
    return losses


def _forecasts(
    fitted: Fit, test: Problem, hindsight: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Wild cells are pulled back for the baselines too, so that a win comes from the weights."""
    kind, whole = test.kind, fitted.whole
    cells = fitted.guard.apply(test.cells, test.series)
    for method, log_weights in fitted.log_weights.items():
        yield method, combined(kind, cells, log_weights, test.groups)

    cells = cells if whole is fitted else whole.guard.apply(test.cells, test.series)
    if kind.has_median:
        yield "median", weighted_median(cells, whole.guard.prior)
    entrants = whole.baselines | {"hindsight": hindsight}
    if fitted.floor:
        entrants["prior"] = np.log(whole.guard.prior)[None]
    for method, log_weights in entrants.items():
        yield method, combined(kind, cells, log_weights)


def _smoothed(losses: np.ndarray, prior_losses: np.ndarray | None, floor: float) -> np.ndarray:
    """Log losses, after that share of the prior's mixture is mixed in."""
    if prior_losses is None:
        return losses
    return -np.logaddexp(np.log1p(-floor) - losses, np.log(floor) - np.fmin(prior_losses, np.inf))


def _chosen_eta(fitted: Fit) -> list[float]:
    """The eta that a fold tuned, if it did. The end of its grid stands for infinity."""
    gibbs = fitted.weightings.get("gibbs")
    if gibbs is None or gibbs.eta is None or gibbs.eta_curve is None:
        return []
    return [math.inf if gibbs.eta >= gibbs.eta_curve[-1, 0] else gibbs.eta]
