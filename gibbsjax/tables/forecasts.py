"""What reading a table gives, whatever its container and its layout."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How a table was read, which a report keeps so that it reads new tables in the same way.

    Its fields are plain numbers, text, tuples and dicts, since they are stored as JSON.
    """

    layout: str = "wide"
    """"wide", "long", "hubverse", "nixtla", "scoringutils" or "arviz"."""
    kind: str
    """What a cell is: "log-density", "density", "loss", "point", "classes", "votes",
    "quantiles" or "samples"."""
    classes: tuple[str, ...] = ()
    """In the order of the probabilities, or of the numbers that stand for votes."""
    levels: tuple[float, ...] = ()
    """Of quantiles, in the order of the cells."""
    by: tuple[str, ...] = ()
    """The columns whose groups have weights of their own."""


@dataclass(frozen=True)
class Labels:
    """A label for each row."""

    codes: np.ndarray
    """Numbered from 0, by first appearance."""
    names: list[str]


@dataclass(frozen=True, kw_only=True)
class Forecasts:
    """A table as arrays. Every array has a row for each case, in the table's own order."""

    reading: Reading
    names: list[str]
    cells: np.ndarray
    """float64 of shape (n, M, ...), with NaN where one is missing. It may be the user's own
    array, so nothing writes to it. Classes are (n, M, C), or (n, M) for the last of two. A vote
    is the number of its class."""
    targets: np.ndarray | None = None
    """float64 of shape (n, ...), with NaN where unknown. A class is given by its number."""
    row_weights: np.ndarray | None = None
    clusters: Labels | None = None
    times: np.ndarray | None = None
    """Numbers that grow with the time at which each forecast was made, if the rows have one."""
    known: np.ndarray | None = None
    """On the same scale. A row may train a forecast made at t if times < t and known < t."""
    ordered_by: str | None = None
    """Where the times came from, such as "column 'date'" or "position"."""
    groups: Labels | None = None
    """Those of `by`."""
    groups_are_unrelated: bool = False
    """Whether a group with no outcomes gets the prior, and not the overall weights."""
    series: Labels | None = None
    """Rows that share their units, if the table says so and `groups` do not."""
    place: Callable[[int], str]
    """A row, as its owner would look for it."""
    other_columns: tuple[str, ...] = ()
    set_aside: dict[str, str] = field(default_factory=dict)
    """Among `names`, columns that cannot be cells of this kind, with why. Their cells are NaN."""
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)
    """By name, figures that came with the table: ArviZ's "elpd", "p_loo" and "high_pareto_k"."""
    warnings: list[str] = field(default_factory=list)
    """Sentences that belong under the verdict."""
    notes: list[str] = field(default_factory=list)
    to_frame: Callable[[np.ndarray, np.ndarray], Any]
    """`to_frame(rows, combined)` is the combination on the rows with these indices, as a frame in
    the table's own layout and library. `combined` has a cell for each of those rows."""
