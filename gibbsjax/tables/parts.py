"""Cells that a long table gives in parts: a row for each level, class or draw."""

from typing import NamedTuple

import numpy as np

from gibbsjax.tables.cells import SUM_TOLERANCE, checked_levels
from gibbsjax.tables.classes import sort_classes
from gibbsjax.tables.columns import Column, take
from gibbsjax.tables.forecasts import Labels, Reading
from gibbsjax.tables.labels import first_rows, is_blank, read_labels, spelled
from gibbsjax.tables.names import listed
from gibbsjax.tables.numbers import require_numbers
from gibbsjax.tables.pivot import Pivot


class Parts(NamedTuple):
    """Cells of shape (n, M, K), and what it takes to write one out again."""

    cells: np.ndarray
    names: list
    """The K levels or classes."""
    column: Column
    """The same, as the table gave them."""
    offered: np.ndarray | None = None
    """Which of them each case has, if cases differ in that."""
    notes: tuple[str, ...] = ()


def gather_quantiles(table: Pivot, values: np.ndarray, name: str, reading: Reading) -> Parts:
    """At the levels of the `reading`, or else at those that at least half the forecasts give."""
    column, labels, firsts = _labels(table, name)
    sheet = table.sheet.take(firsts)
    numbers = require_numbers(name, sheet.columns[name], sheet.place, sheet.separator)
    # Writers differ in the last digits of a level such as 0.15, the more so in float32.
    levels, places, codes = np.unique(numbers.round(6), return_index=True, return_inverse=True)
    checked_levels(levels.tolist())
    rows = table.rows(values, codes[labels.codes], len(levels))
    counts = (rows >= 0).sum((0, 1))
    wanted = np.round(reading.levels, 6) if reading.levels else levels[2 * counts >= counts.max()]
    if not np.isin(wanted, levels).all():
        absent = listed(spelled(np.setdiff1d(wanted, levels)), quoted=False)
        raise ValueError(f"column {name!r} lacks the levels {absent}")
    kept = np.isin(levels, wanted)
    unused = listed(spelled(levels[~kept]), quoted=False)
    notes = (
        ()
        if kept.all() or reading.levels
        else (f"Few forecasts give the levels {unused}, which were not used.",)
    )
    cells = _values_at(values, rows if kept.all() else rows[..., kept])
    return Parts(cells, levels[kept].tolist(), take(column, firsts[places[kept]]), None, notes)


def gather_classes(table: Pivot, values: np.ndarray, name: str, reading: Reading) -> Parts:
    """A class that a forecast leaves out has no probability, if the others sum to 1."""
    column, labels, firsts = _labels(table, name)
    others = sort_classes([own for own in labels.names if own not in reading.classes])
    classes = [*reading.classes, *others]
    places = np.array([classes.index(own) for own in labels.names])
    rows = table.rows(values, places[labels.codes], len(classes))
    cells = np.nan_to_num(_values_at(values, rows), posinf=np.inf, neginf=-np.inf)
    totals = cells.sum(2)
    short = totals < 1 - SUM_TOLERANCE
    cells[short] = np.nan
    count = int((short & (rows >= 0).any(2)).sum())
    note = f"Forecasts whose probabilities sum to less than 1 count as missing: {count:,}."
    examples = np.full(len(classes), -1)
    examples[places] = firsts
    return Parts(cells, classes, take(column, examples), (rows >= 0).any(1), (note,) * (count > 0))


def gather_samples(table: Pivot, values: np.ndarray, name: str, reading: Reading) -> Parts:
    """A forecast with fewer draws than the most repeats them evenly."""
    labels = _labels(table, name)[1]
    forecasts = table.forecasts
    # Draws may be numbered across the whole table, so number them again within each forecast.
    pairs, codes = np.unique(forecasts * len(labels.names) + labels.codes, return_inverse=True)
    draws = codes - np.searchsorted(pairs, forecasts * len(labels.names))
    cells = _values_at(values, table.rows(values, draws, int(draws.max()) + 1))
    absent, size = np.isnan(cells), cells.shape[2]
    counts = size - absent.sum(2)
    short = (counts > 0) & (counts < size)
    drawn = np.take_along_axis(cells[short], absent[short].argsort(stable=True), 1)
    cells[short] = np.take_along_axis(drawn, np.arange(size) * counts[short][:, None] // size, 1)
    return Parts(cells, [], np.arange(1, size + 1))


GATHERERS = {"quantiles": gather_quantiles, "classes": gather_classes, "samples": gather_samples}


def _labels(table: Pivot, name: str) -> tuple[Column, Labels, np.ndarray]:
    column = table.sheet.columns[name]
    labels = read_labels(column, name)
    if (blank := is_blank(labels)).any():
        raise ValueError(f"column {name!r} is empty in {table.sheet.place(int(blank.argmax()))}")
    return column, labels, first_rows(labels.codes)


def _values_at(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.append(values, np.nan)[rows]
