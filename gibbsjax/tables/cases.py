"""What every layout ends with: its cells, joined by what the arguments say about each case."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gibbsjax.options import Roles
from gibbsjax.tables.cells.checks import Cells
from gibbsjax.tables.forecasts import Forecasts, Labels
from gibbsjax.tables.frames import Output, make_frame
from gibbsjax.tables.names import find, require
from gibbsjax.tables.sources.containers import named_or_given
from gibbsjax.tables.sources.sheets import Sheet
from gibbsjax.tables.times import read_times
from gibbsjax.tables.values.columns import Place, is_text, take
from gibbsjax.tables.values.labels import is_blank, joint_labels, read_labels
from gibbsjax.tables.values.numbers import require_numbers

# The arguments that give something for each case, as a column's name or as an array.
ROW_ROLES = ("row_weights", "clusters", "time", "known", "by")

# Enough to tell a column of series from one of ids.
_SAMPLE_ROWS = 2000

Writer = Callable[[np.ndarray, np.ndarray], Output]


def columns_with_roles(sheet: Sheet, roles: Roles) -> set[str]:
    """The columns that those arguments name."""
    named = {role: getattr(roles, role) for role in ROW_ROLES}
    return {
        require(name, sheet.columns, role)
        for role, value in named.items()
        for name in (by_columns(sheet, value) if role == "by" else [value])
        if isinstance(name, str | int)
    }


def by_columns(sheet: Sheet, by: Any) -> list[str]:
    """The columns that `by` names. A list as long as the table may instead be its labels."""
    if isinstance(by, str | int):
        return [require(by, sheet.columns, "by")]
    if not isinstance(by, list | tuple):
        return []
    if len(by) == sheet.rows and not all(find(str(name), sheet.columns) for name in by):
        return []
    return [require(name, sheet.columns, "by") for name in by]


def roles_for_new(sheet: Sheet, by: Iterable[str]) -> Roles:
    """All that matters about the cases of a new table: their groups, if it gives them."""
    found = [find(name, sheet.columns) for name in by]
    return Roles(ordered=False, by=found if found and None not in found else None)


def assemble(
    own: Cells, cases: Sheet, roles: Roles, labels: list[str], place: Place, write: Writer
) -> Forecasts:
    """`cases` has a row for each case, and any of its `labels` may hold their dates."""
    by, groups = by_columns(cases, roles.by), None
    if by:
        groups = joint_labels([read_labels(cases.columns[name], "by") for name in by])
    elif roles.by is not None and len(roles.by):
        groups = read_labels(named_or_given(cases, "by", roles.by)[1], "by")

    def to_frame(rows: np.ndarray, combined: np.ndarray, *, arrow: bool = False) -> Any:
        return make_frame(write(np.asarray(rows, int), np.asarray(combined, float)), arrow)

    return Forecasts(
        reading=replace(own.reading, by=tuple(by) or own.reading.by),
        names=own.names,
        cells=own.cells,
        targets=own.targets,
        row_weights=_row_weights(own, cases, roles.row_weights, place),
        clusters=_clusters(own, cases, roles.clusters, place),
        **read_times(cases, roles, labels, place)._asdict(),
        groups=groups,
        labels=partial(_recurring_labels, cases, labels),
        place=place,
        set_aside=own.set_aside,
        notes=own.notes,
        to_frame=to_frame,
    )


def _recurring_labels(cases: Sheet, names: list[str]) -> dict[str, Labels]:
    """A column whose labels seldom recur in a sample holds ids, and is not read in full."""
    sample, found = cases.sample_rows(_SAMPLE_ROWS), {}
    for name, column in cases.columns.items():
        is_label = name in names and is_text(column)
        if is_label and 2 * len(read_labels(take(column, sample)).names) <= len(sample):
            found[name] = read_labels(column)
    return found


def _first_scored(own: Cells, flags: np.ndarray) -> int | None:
    """The first flagged row that has a forecast and a target."""
    rows = np.flatnonzero(flags)
    scored = ~np.isnan(own.cells[rows]).all(tuple(range(1, own.cells.ndim)))
    if own.targets is not None:
        scored &= ~np.isnan(own.targets[rows]).any(tuple(range(1, own.targets.ndim)))
    return int(rows[scored][0]) if scored.any() else None


def _row_weights(own: Cells, cases: Sheet, given: Any, place: Place) -> np.ndarray | None:
    if given is None:
        return None
    column = named_or_given(cases, "row_weights", given)[1]
    weights = require_numbers("row_weights", column, place, cases.separator)
    if weights.ndim > 1:
        raise ValueError(f"row_weights must be one number for each row, got shape {weights.shape}")
    wrong = ~((weights >= 0) & (weights < np.inf))
    if (row := _first_scored(own, wrong)) is not None:
        raise ValueError(
            f"row_weights has {weights[row]} in {place(row)}, but must be finite and 0 or more"
        )
    weights = np.where(wrong, 0, weights)
    if not weights.any():
        raise ValueError("row_weights are all 0")
    return weights


def _clusters(own: Cells, cases: Sheet, given: Any, place: Place) -> Labels | None:
    if given is None:
        return None
    labels = read_labels(named_or_given(cases, "clusters", given)[1], "clusters")
    if (row := _first_scored(own, is_blank(labels))) is not None:
        raise ValueError(f"clusters has no label in {place(row)}")
    return labels
