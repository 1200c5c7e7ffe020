"""From a table that has been read to the engine's problem."""

from collections.abc import Callable

import numpy as np

from gibbsjax.ensemble.kinds import kind_of
from gibbsjax.ensemble.kinds.custom import Custom
from gibbsjax.ensemble.problem import Problem
from gibbsjax.ensemble.sums import blocks
from gibbsjax.tables.forecasts import Forecasts


def as_problem(forecasts: Forecasts, loss: str | Callable | None = None) -> Problem:
    """All its rows, in the table's own order."""
    cells, targets, times = forecasts.cells, forecasts.targets, forecasts.times
    kind = kind_of(forecasts.reading.kind, loss, forecasts.reading.levels)
    if callable(loss) and targets is not None:
        kind = Custom(loss, cells.shape[2:], targets)
    series = forecasts.units
    return Problem(
        kind=kind,
        cells=_wholly_missing(kind.arranged(cells)),
        targets=np.empty((len(cells), 0)) if targets is None else targets.reshape(len(cells), -1),
        row_weights=_or(forecasts.row_weights, np.broadcast_to(1.0, len(cells))),
        times=times,
        known=None if times is None else np.maximum(times, _or(forecasts.known, times)),
        clusters=forecasts.clusters.codes if forecasts.clusters else None,
        groups=forecasts.groups.codes if forecasts.groups else None,
        series=series.codes if series and len(series.names) > 1 else None,
    )


def scorable(
    problem: Problem, forecasts: Forecasts, masses: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Flags for the rows that can be scored, and for each other row under its first cause."""
    has_target = ~np.isnan(problem.targets).any(1)
    offered = problem.present & (masses > 0)
    hopeless = np.zeros(len(problem), bool)
    for block in blocks(len(problem), problem.cells[0].size):
        rows = block.start + np.flatnonzero(has_target[block])
        losses = problem.kind.losses(problem.cells[rows], problem.targets[rows])
        hopeless[rows] = ~((losses < np.inf) & offered[rows]).any(1)
        if (wrong := np.argwhere(~(losses > -np.inf) & offered[rows])).size:
            row, column = int(rows[wrong[0, 0]]), wrong[0, 1]
            raise ValueError(
                f"column {forecasts.names[column]!r} has {forecasts.cells[row, column]} in "
                f"{forecasts.place(row)}, but the loss function gives NaN or -inf there"
            )
    causes = {
        "no target": ~has_target,
        "no forecast": ~offered.any(1),
        "an infinite loss for every candidate": hopeless,
        "a row weight of 0": problem.row_weights == 0,
    }
    left = np.ones(len(problem), bool)
    for flags in causes.values():
        flags &= left
        left &= ~flags
    return left, causes


def in_order(
    problem: Problem, forecasts: Forecasts, chosen: np.ndarray
) -> tuple[Problem, np.ndarray]:
    """The rows with these flags, in order of time if they have one, and their indices."""
    rows = np.flatnonzero(chosen)
    if problem.times is None:
        return problem.rows(chosen), rows
    if np.isnan(times := problem.times[rows]).any():
        place = forecasts.place(int(rows[np.isnan(times).argmax()]))
        raise ValueError(
            f"{forecasts.ordered_by} has no date in {place}. Fill it in, or remove the row"
        )
    if (times[1:] >= times[:-1]).all():
        return problem.rows(chosen), rows
    rows = rows[times.argsort(stable=True)]
    return problem.rows(rows), rows


def _or(given: np.ndarray | None, default: np.ndarray) -> np.ndarray:
    return default if given is None else given


def _wholly_missing(cells: np.ndarray) -> np.ndarray:
    """A cell that lacks any of its numbers is missing."""
    if cells.shape[1] == 1:
        return cells
    lacking = np.isnan(cells)
    missing = lacking.any(1, keepdims=True)
    return cells if (lacking == missing).all() else np.where(missing, np.nan, cells)
