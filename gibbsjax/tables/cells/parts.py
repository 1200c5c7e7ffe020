"""Cells that a long table gives in parts: a row for each level, class or draw."""

from typing import NamedTuple

import numpy as np

from gibbsjax.tables.cells.checks import SUM_TOLERANCE
from gibbsjax.tables.cells.classes import sort_classes
from gibbsjax.tables.cells.pivot import Pivot
from gibbsjax.tables.forecasts import Labels, Reading
from gibbsjax.tables.names import listed
from gibbsjax.tables.values.columns import Column, take
from gibbsjax.tables.values.labels import first_rows, is_blank, read_labels, spelled
from gibbsjax.tables.values.numbers import require_numbers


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
    """At the levels of the `reading`, or else at those that at least half the forecasts give.

    A hub may ask for fewer levels of one target. Those between are then interpolated for the
    score, and are not written out.
    """
    column, labels, firsts = _labels(table, name)
    sheet = table.sheet.select([name]).take(firsts)
    numbers = require_numbers(name, sheet.columns[name], sheet.place, sheet.separator)
    # Writers differ in the last digits of a level such as 0.15, the more so in float32.
    given = numbers.round(6)
    levels = np.union1d(given, np.round(reading.levels, 6))
    places = np.searchsorted(levels, given)
    cells = _values_at(values, table.rows(values, places[labels.codes], len(levels)))

    targets = _targets(table, reading)
    counts = np.zeros((targets.max() + 1, len(levels)))
    np.add.at(counts, targets, (~np.isnan(cells)).sum(1))
    usual = 2 * counts >= np.maximum(counts.max(1, keepdims=True), 1)
    kept = np.isin(levels, np.round(reading.levels, 6)) if reading.levels else usual.any(0)
    notes = ()
    # A hub's new table may have only a target with fewer levels than the others.
    if (lacking := kept & ~usual.any(0)).any() and (not reading.by or reading.output_type is None):
        absent = listed(spelled(levels[lacking]), quoted=False)
        raise ValueError(f"column {name!r} lacks the levels {absent}")
    if not reading.levels and not kept.all():
        unused = listed(spelled(levels[~kept]), quoted=False)
        notes = (f"Few forecasts give the levels {unused}, which were not used.",)

    cells, usual, examples = cells[..., kept], usual[:, kept], _examples(places, firsts, kept)
    for target in np.flatnonzero(usual.any(1) & ~usual.all(1)):
        rows, own = targets == target, levels[kept][usual[target]]
        shares = [np.interp(levels[kept], own, unit) for unit in np.eye(len(own))]
        cells[rows] = cells[rows][..., usual[target]] @ np.array(shares)
    offered = None if usual.all() else usual[targets]
    return Parts(cells, levels[kept].tolist(), take(column, examples), offered, notes)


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
    examples = take(column, _examples(places, firsts, np.ones(len(classes), bool)))
    return Parts(cells, classes, examples, (rows >= 0).any(1), (note,) if count else ())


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


def _targets(table: Pivot, reading: Reading) -> np.ndarray:
    """The number of each case's target, if this is a hub."""
    if reading.output_type is None or "target" not in table.keys.columns:
        return np.zeros(len(table.firsts), int)
    return read_labels(table.keys.columns["target"]).codes


def _examples(places: np.ndarray, firsts: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """A row that has each of the kept levels or classes, or -1."""
    rows = np.full(len(kept), -1)
    rows[places] = firsts
    return rows[kept]


def _values_at(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.append(values, np.nan)[rows]
