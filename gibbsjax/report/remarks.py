"""The sentences in which a report says what it found and what it assumed."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from gibbsjax.ensemble.assessment import Assessment
from gibbsjax.ensemble.folds import clusters_span_time
from gibbsjax.ensemble.suspicions import dominant_part, equal_to_the_target, loss_shares
from gibbsjax.ensemble.verdict import FEWEST_GROUPS
from gibbsjax.options import Settings
from gibbsjax.tables.forecasts import Forecasts
from gibbsjax.tables.names import listed

# Only so many rows are looked up by name, since no sentence lists more.
NAMED_ROWS = 6
LINE = 100


@dataclass(frozen=True)
class Remarks:
    """What there is to remark on."""

    forecasts: Forecasts
    settings: Settings
    assessment: Assessment
    rows: np.ndarray
    """For each row that was used, its index in the table."""
    left_out: dict[str, np.ndarray]
    set_aside: list[str]

    def warnings(self) -> list[str]:
        """What the reader should know before trusting the verdict."""
        return [
            *self._on_columns(),
            *self._on_wild_values(),
            *self._on_the_loss(),
            *self.forecasts.warnings,
        ]

    def notes(self) -> list[str]:
        """How it was reached."""
        return [
            *self._on_validation(),
            *self.forecasts.notes,
            *on_rows_left_out(self.forecasts, self.left_out),
            *self._on_cells(),
            *self._on_the_fit(),
        ]

    def _on_columns(self) -> Iterator[str]:
        problem, names, unreadable = (
            self.assessment.problem,
            self.forecasts.names,
            self.forecasts.set_aside,
        )
        if far := [name for name in self.set_aside if name not in unreadable]:
            yield (
                f"Set aside as no forecasts of the target: {listed(far)}. Their errors are far "
                "larger than those of the best model and of the target's mean."
            )
        for cause in dict.fromkeys(unreadable.values()):
            own = [name for name, why in unreadable.items() if why == cause]
            yield f"Set aside: {listed(own)}. {cause[0].upper()}{cause[1:].rstrip('.')}."
        if equal := [names[column] for column in equal_to_the_target(problem)]:
            yield (
                f"Equal to the target on every row: {listed(equal)}. Unless that is a perfect "
                "forecast, the outcome has leaked into the table: ignore the column."
            )

    def _on_wild_values(self) -> Iterator[str]:
        fit, names = self.assessment.fit, self.forecasts.names
        if len(cells := fit.whole.wild_cells):
            places = [
                f"{names[column]!r} in {self._place(row)}" for row, column in cells[:NAMED_ROWS]
            ]
            yield (
                f"Wild cells, far from the other forecasts on their row: "
                f"{_some(places, len(cells))}. They were pulled back for every method, but not "
                "for the leaderboard."
            )
        if len(rows := self.assessment.wild_targets):
            places = [self._place(row) for row in rows[:NAMED_ROWS]]
            yield (
                f"Wild targets, far beyond the others and foreseen by nobody: "
                f"{_some(places, len(rows))}. Except in the leaderboard, they count no more than "
                "the next largest miss."
            )

    def _on_the_loss(self) -> Iterator[str]:
        problem, forecasts = self.assessment.problem, self.forecasts
        best, rival = next(iter(self.assessment.standings)), self.assessment.verdict_best
        has_series = problem.series is not None
        if self.assessment.verdict.comparison and rival is not None:
            why = "each series counts equally" if has_series else "wild values are pulled back"
            name = forecasts.names[rival]
            yield f"The verdict's best single model is {name!r}, which leads once {why}."
        if not has_series:
            yield from islice(self._on_concentration(best), 1)
        if self.assessment.loses_to_a_constant:
            yield "The combination does worse than a constant, the same forecast on every row."

    def _on_concentration(self, best: int) -> Iterator[str]:
        problem, forecasts = self.assessment.problem, self.forecasts
        losses, shares = loss_shares(problem, best), problem.shares
        if found := dominant_part(losses, shares, np.arange(len(losses))):
            row, share = found
            yield f"One row makes up {share:.0%} of the best model's loss: {self._place(row)}."
        series = {"cluster": forecasts.clusters} | forecasts.labels()
        for title, labels in series.items():
            if labels and (found := dominant_part(losses, shares, labels.codes[self.rows])):
                yield (
                    f"The rows with {title} {labels.names[found[0]]!r} make up {found[1]:.0%} of "
                    "the best model's loss, and so decide the weights. With by, each series counts "
                    "equally."
                )

    def _on_validation(self) -> Iterator[str]:
        problem, verdict, gap = self.assessment.problem, self.assessment.verdict, self.settings.gap
        if not verdict.fits:
            if self.settings.folds:
                yield "There are too few rows, dates or clusters to hold any out."
            return
        if problem.times is not None:
            between = f", with a gap of {gap:,}" if gap else ""
            yield (
                f"Rows are ordered in time by {self.forecasts.ordered_by}. Each of {verdict.fits} "
                f"fits trained on earlier outcomes only{between}, and standard errors come from "
                "blocks of rows."
            )
        elif verdict.serial:
            yield (
                "Neighbouring rows are alike, so standard errors come from blocks of rows. The "
                "folds were still shuffled: set ordered if the rows are in order of time, or give "
                "clusters."
            )
        elif problem.clusters is None:
            yield (
                f"Rows are assumed independent, and were shuffled into folds for {verdict.fits} "
                "fits. If they are not, set ordered or give clusters."
            )
        if problem.clusters is not None:
            what = (
                "repeated cases, whose targets tie," if self.assessment.has_repeats else "clusters"
            )
            uses = "" if clusters_span_time(problem) else "the folds, "
            yield (
                f"The rows of each of {len(np.unique(problem.clusters)):,} {what} stay together in "
                f"{uses}the bootstrap and the standard errors."
            )
        if verdict.is_sampled:
            yield f"The folds were made from a random {verdict.sampled_rows:,} of the rows."
        if verdict.rows_without_best:
            yield (
                "The verdict leaves out the rows on which the best model has no forecast "
                f"({verdict.rows_without_best:,})."
            )
        if verdict.independent_groups < FEWEST_GROUPS:
            yield (
                f"Standard errors need {FEWEST_GROUPS} independent rows, blocks or clusters, and "
                f"this table has {verdict.independent_groups}."
            )

    def _on_cells(self) -> Iterator[str]:
        problem, names = self.assessment.problem, self.forecasts.names

        def counted(counts: np.ndarray) -> str:
            worst = f"{counts.max():,} in {names[counts.argmax()]!r}"
            return f"{counts.sum():,} in {np.count_nonzero(counts):,} of the candidates ({worst})"

        if problem.kind.is_smoothed and (zeros := np.isinf(problem.losses()).sum(0)).any():
            smoothed = self.settings.smoothing
            effect = "Smoothing keeps a zero from ruling" if smoothed else "One zero rules"
            yield f"Zero densities: {counted(zeros)}. {effect} a candidate out of Gibbs weights."
        missing = (len(problem) - problem.present.sum(0)) * ~np.isin(names, self.set_aside)
        if missing.any():
            yield (
                f"Missing cells: {counted(missing)}. Weight earned while absent goes to the "
                "candidates that were present."
            )

    def _on_the_fit(self) -> Iterator[str]:
        weightings = self.assessment.fit.weightings
        if self.assessment.fit.guard.scales is not None:
            yield "Each series counts in units of its own errors, except in the leaderboard."
        if "gibbs" not in weightings:
            yield "Every candidate has an infinite loss somewhere, so only stacking applies."
        if not all(own.converged for own in weightings.values()):
            yield "Stacking stopped short of a certified optimum."

    def _place(self, row: int) -> str:
        return self.forecasts.place(int(self.rows[row]))


def on_rows_left_out(forecasts: Forecasts, left_out: dict[str, np.ndarray]) -> Iterator[str]:
    """A sentence for each cause."""
    for cause, flags in left_out.items():
        if len(rows := np.flatnonzero(flags)):
            places = [forecasts.place(row) for row in rows[:NAMED_ROWS].tolist()]
            yield f"Left out for having {cause}: {_some(places, len(rows))}."


def _some(places: list[str], count: int) -> str:
    """As many of the places as fit on about a line."""
    lengths = np.cumsum([len(place) for place in places])
    places = places[: max(1, np.count_nonzero(lengths <= LINE))]
    return "; ".join(places) + f" and {count - len(places):,} more" * (count > len(places))
