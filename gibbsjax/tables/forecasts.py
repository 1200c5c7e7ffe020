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
    class_type: str = "str"
    """What the target's labels were: "str", "int", "float" or "bool"."""
    levels: tuple[float, ...] = ()
    """Of quantiles, in the order of the cells, which is ascending."""
    given_levels: tuple[float, ...] = ()
    """The same in the order of the table, if that is another."""
    by: tuple[str, ...] = ()
    """The columns whose groups have weights of their own."""
    long: tuple[str, ...] = ()
    """A long table's columns of models and of values, then that of levels, draws or classes."""
    extra_columns: tuple[str, ...] = ()
    """A long table's other columns that do not identify a case, such as the target."""
    output_type: str | None = None
    """Which of a hub's forecasts were read."""

    def labels(self, numbers: np.ndarray) -> np.ndarray:
        """The classes that these numbers stand for, in the target's own type.

        NaN stands for no class. It stays NaN among numbers, and is None among other labels.
        """
        absent, labels = np.isnan(numbers), np.array(self.classes)
        labels = labels == "True" if self.class_type == "bool" else labels.astype(self.class_type)
        chosen = labels[np.where(absent, 0, numbers).astype(int)]
        if not absent.any():
            return chosen
        blank: Any = np.nan if self.class_type in ("int", "float") else None
        return np.where(absent, blank, chosen)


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
    since: Callable[[Any], np.ndarray]
    """`since(value)` flags the rows whose time is at or after a date, or a number."""
    groups: Labels | None = None
    """Those of `by`."""
    groups_are_unrelated: bool = False
    """Whether a group with no outcomes gets the prior, and not the overall weights."""
    series: Labels | None = None
    """Rows that share their units, if the table says so and `groups` do not."""
    labels: Callable[[], dict[str, Labels]] = dict
    """Reads the columns of text that could name series, by their titles."""
    place: Callable[[int], str]
    """A row, as its owner would look for it."""
    other_columns: tuple[str, ...] = ()
    """Those that hold no forecasts, and pass through to the output even if among `names`."""
    set_aside: dict[str, str] = field(default_factory=dict)
    """Among `names`, columns that cannot be cells of this kind, with why. Their cells are NaN."""
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)
    """By name, figures that came with the table: ArviZ's "elpd", "p_loo" and "high_pareto_k"."""
    warnings: list[str] = field(default_factory=list)
    """Sentences that belong under the verdict."""
    notes: list[str] = field(default_factory=list)
    to_frame: Callable[..., Any]
    """`to_frame(rows, combined)` is the combination on the rows with these indices, as a frame in
    the table's own layout and library. `combined` has a cell for each of those rows. With
    `arrow=True` it is an Arrow table, whose keys are as they were typed."""

    @property
    def units(self) -> Labels | None:
        """The rows that share a scale: each series, or else each group."""
        return self.series or self.groups
