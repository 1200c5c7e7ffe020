"""All that `weigh` computes: the fit on every row, the verdict on it, and the leaderboard."""

from dataclasses import dataclass, field, replace

import numpy as np

from gibbsjax.ensemble.copies import Merged
from gibbsjax.ensemble.fitting import Fit, fit
from gibbsjax.ensemble.folds import splits
from gibbsjax.ensemble.leaderboard import Standing, standings
from gibbsjax.ensemble.methods import METHODS, auto
from gibbsjax.ensemble.problem import Problem, Recipe
from gibbsjax.ensemble.repeats import repeated_cases
from gibbsjax.ensemble.series import known_by_row, on_one_scale, series_scales, typical_losses
from gibbsjax.ensemble.suspicions import loses_to_a_constant
from gibbsjax.ensemble.validation import Progress, auto_losses, cross_validate
from gibbsjax.ensemble.verdict import Comparison
from gibbsjax.ensemble.wild_targets import tamed
from gibbsjax.options import Settings

PARTS = ("gibbs", "bootstrap", "stacking")

# A larger table is cross-validated on a random sample of its rows, which is ample for a verdict.
VALIDATED_ROWS = 200_000
VALIDATED_CELLS = 5_000_000
FEWEST_VALIDATED_ROWS = 5000


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What cross-validation found. It is empty but for the method if nothing was held out."""

    method: str
    """The one whose weights are used."""
    comparison: dict[str, Comparison] = field(default_factory=dict)
    coverage: dict[float, float] = field(default_factory=dict)
    etas: list[float] = field(default_factory=list)
    fits: int = 0
    sampled_rows: int = 0
    """How many rows the folds were made from."""
    is_sampled: bool = False
    rows_without_best: int = 0
    """How many held-out rows did not count, because the best candidate has no cell there."""
    independent_groups: int = 0
    serial: bool = False


@dataclass(frozen=True)
class Assessment:
    """The engine's answer."""

    problem: Problem
    """With any repeated cases as its clusters."""
    fit: Fit
    verdict: Verdict
    wild_targets: np.ndarray
    has_repeats: bool
    loses_to_a_constant: bool
    standings: dict[int, Standing]
    """By candidate, best first. Those that are empty or set aside have none."""

    @property
    def verdict_best(self) -> int | None:
        """The best candidate once guarded and on one scale, if that is not the leaderboard's."""
        fitted = int(self.fit.whole.baselines["best-single"].argmax())
        best = next(iter(self.standings.values()))
        return fitted if self.standings[fitted].difference > 1e-9 * abs(best.loss) else None


def assess(problem: Problem, merged: Merged, settings: Settings, progress: Progress) -> Assessment:
    """Fit, and then cross-validate."""
    recipe, kind = merged.recipe, problem.kind
    first = auto.first_choice(kind) if settings.method == "auto" else settings.method
    repeats = repeated_cases(problem.columns(recipe.masses > 0))
    if repeats is not None:
        problem = replace(problem, clusters=repeats)
    whole = recipe._replace(wants_eta_curve=True)
    fitted = fit(problem, whole, [first, "gibbs"])
    if first not in fitted.log_weights:
        cure = " Use positive smoothing, or stacking" if kind.is_smoothed else ""
        raise ValueError(f"every candidate has an infinite loss on some row.{cure}")

    weighed = fitted.whole.guard.prior > 0
    targets, wild = _tamed_targets(problem.columns(weighed), recipe)
    rows = _sample(problem.present[:, weighed].any(1), problem.cells[0].size, recipe.seed)
    sample = problem.rows(rows)
    judged = replace(sample, targets=targets[rows])
    verdict = _verdict(sample, judged, recipe, fitted, first, settings, progress)
    if verdict.method != first:
        fitted = fit(problem, whole, [first, "gibbs", verdict.method])
    verdict = replace(verdict, is_sampled=rows.dtype != bool)
    loses = loses_to_a_constant(judged, fitted, verdict.method)
    listed = problem.present.any(0) & ~fitted.set_aside[merged.fitted]
    leaders = standings(problem, listed, merged.portions > 0)
    return Assessment(problem, fitted, verdict, wild, repeats is not None, loses, leaders)


def _tamed_targets(problem: Problem, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """The targets on which methods are judged, and the rows on which they are not the given."""
    if not (recipe.robust and problem.kind.has_units):
        return problem.targets, np.zeros(0, int)
    scales = series_scales(problem)
    own, rows = tamed(on_one_scale(problem, scales))
    units = 1 if scales is None else known_by_row(scales, problem.series)[rows, None]
    targets = problem.targets.copy()
    targets[rows] = own.targets[rows] * units
    return targets, rows


def _sample(usable: np.ndarray, cells_in_row: int, seed: int) -> np.ndarray:
    most = np.clip(VALIDATED_CELLS // cells_in_row, FEWEST_VALIDATED_ROWS, VALIDATED_ROWS)
    if usable.sum() <= most:
        return usable
    return np.sort(np.random.default_rng(seed).choice(np.flatnonzero(usable), most, replace=False))


def _verdict(
    problem: Problem,
    judged: Problem,
    recipe: Recipe,
    fitted: Fit,
    first: str,
    settings: Settings,
    progress: Progress,
) -> Verdict:
    if not (made := splits(problem, settings.folds, settings.gap, recipe.seed)):
        return Verdict(method=first)
    best, weighed = fitted.whole.baselines["best-single"], fitted.whole.guard.prior > 0
    methods = list(dict.fromkeys([first, *recipe.parts, "shrunk", "blend"]))
    held_out, rows, etas, coverage = cross_validate(
        problem, judged, recipe, methods, made, best, progress
    )
    if (typical := typical_losses(judged.columns(weighed))) is not None:
        scales = known_by_row(typical, judged.series)
        for losses in held_out.losses.values():
            losses *= (scales.mean() / scales)[:, None]

    used = first
    if settings.method == "auto":
        # Without Gibbs weights on all the rows there is no bootstrap either, whatever a fold had.
        free = problem.kind.has_mixture and "gibbs" in fitted.log_weights
        rivals = [part for part in recipe.parts if free and part in held_out.losses]
        held_out.losses["auto"] = auto_losses(held_out, rows, made, rivals)
        used = auto.choose(held_out.on(rows), rivals)

    # Where the best candidate is absent, beating whoever stands in for it would prove nothing.
    shared = rows & problem.present[:, best.argmax()]
    held_out = held_out.on(shared if shared.any() else rows)
    if problem.times is None:
        held_out = held_out.in_blocks_if_serial(settings.method)
    names = ["auto", *METHODS, "median", "uniform", "best-single"]
    if "gibbs" not in fitted.log_weights:
        names = [name for name in names if name not in ("gibbs", "bootstrap")]
    return Verdict(
        method=used,
        comparison={k: held_out.compare(k, "best-single") for k in names if k in held_out.losses},
        coverage=coverage.get(used, {}),
        etas=etas,
        fits=len(made),
        sampled_rows=len(problem),
        rows_without_best=int(rows.sum()) - len(held_out.problem),
        independent_groups=held_out.independent_groups,
        serial=held_out.serial,
    )
