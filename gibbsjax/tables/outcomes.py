"""The target of each case: a column, an array, or a table of outcomes that is joined to them."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gibbsjax.tables.forecasts import Labels
from gibbsjax.tables.names import find, is_unnamed, listed
from gibbsjax.tables.sources.containers import is_frame, named_or_given, read_sheet
from gibbsjax.tables.sources.sheets import Sheet
from gibbsjax.tables.values.columns import Column, is_nested, take
from gibbsjax.tables.values.dates import has_zone, read_dates
from gibbsjax.tables.values.labels import comparable, is_blank, number_rows, read_keys, renamed
from gibbsjax.tables.values.numbers import read_numbers

# What the published layouts call an outcome, in order of preference.
_OUTCOME_NAMES = ("oracle_value", "observation", "observed", "y")


class Target(NamedTuple):
    """A value for each case, and where it came from."""

    column: Column
    name: str | None = None
    """That of the table's own column, if it is one."""
    joined_on: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def read_target(cases: Sheet, target: Any, encoding: str) -> Target:
    """Whatever `target` may be."""
    outcomes = outcome_table(cases, target, encoding)
    if outcomes is not None:
        return join_outcomes(cases, outcomes)
    name, column = named_or_given(cases, "target", target)
    return Target(column, name)


def outcome_table(sheet: Sheet, target: Any, encoding: str) -> Sheet | None:
    """The table that `target` is or names, unless it is a column or an array."""
    if isinstance(target, str):
        is_path = os.path.exists(os.path.expanduser(target)) or target.endswith(
            (".csv", ".parquet")
        )
        is_table = (is_path or target == "-") and find(target, sheet.columns) is None
        return read_sheet(target, encoding) if is_table else None
    if isinstance(target, os.PathLike | Mapping):
        return read_sheet(target, encoding)
    if not is_frame(target):
        return None
    # A frame with no keys beside its index is a target of several columns, in the table's rows.
    outcomes = read_sheet(target)
    shared = _shared_columns(sheet, outcomes)
    has_keys = any(not (sheet.is_index(name) and outcomes.is_index(name)) for name in shared)
    has_keys |= bool(shared) and outcomes.rows != sheet.rows
    return outcomes if has_keys and _other_columns(outcomes, shared) else None


def join_outcomes(cases: Sheet, outcomes: Sheet, apart: str | None = None) -> Target:
    """Match outcomes to cases, on the columns that the outcomes share and fill.

    Outcomes with different labels in the column `apart` may fill different columns.
    """
    if not (shared := _shared_columns(cases, outcomes)):
        raise ValueError(
            "the outcomes cannot be matched with the forecasts: they have the columns "
            f"{listed(outcomes.columns)}, and none of those is among {listed(cases.columns)}"
        )
    values = _outcome_column(outcomes, shared)
    keys = {name: _common_labels(name, cases, outcomes) for name in shared}
    labels = None if is_nested(values) else read_keys(values)
    given = np.ones(outcomes.rows, bool) if labels is None else ~is_blank(labels)
    part = keys[apart].codes[cases.rows :] if apart in keys else np.zeros(outcomes.rows, int)

    matched, used, tried = np.full(cases.rows, -1), np.zeros(outcomes.rows, bool), {}
    for number in np.unique(part[given]):
        rows = np.flatnonzero(given & (part == number))
        filled = {k: own for k, own in keys.items() if not is_blank(own)[cases.rows + rows].all()}
        codes, firsts = number_rows(filled.values(), cases.rows + outcomes.rows)
        of_cases, of_outcomes = codes[: cases.rows], codes[cases.rows + rows]
        row_of = np.full(len(firsts), -1)
        row_of[of_outcomes] = rows
        used[rows] = np.isin(of_outcomes, of_cases)
        if labels is not None:
            differs = used[rows] & (labels.codes[rows] != labels.codes[row_of[of_outcomes]])
            if differs.any():
                row = int(rows[differs.argmax()])
                raise ValueError(
                    f"the outcomes give different values for {outcomes.describe(row, filled)}. "
                    "Keep one, or name alike the columns that tell them apart in both tables"
                )
        matched = np.maximum(matched, row_of[of_cases])
        tried |= filled
    if not used.any():
        raise ValueError(
            f"no outcome matches a forecast on the columns {listed(tried or keys, 20)}. The "
            f"forecasts start with {cases.describe(0, keys)}, and the outcomes with "
            f"{outcomes.describe(0, keys)}"
        )
    unused = int((given & ~used).sum())
    notes = (f"Outcomes that match no forecast were not used: {unused:,} of {given.sum():,}.",)
    return Target(take(values, matched), None, tuple(shared), notes if unused else ())


def _shared_columns(cases: Sheet, outcomes: Sheet) -> list[str]:
    keys = cases.index_columns if cases.origin == "array" else cases.columns
    return [name for name in outcomes.columns if name in keys and not is_unnamed(name)]


def _other_columns(outcomes: Sheet, shared: list[str]) -> list[str]:
    return [name for name in outcomes.columns if name not in shared and not outcomes.is_index(name)]


def _outcome_column(outcomes: Sheet, shared: list[str]) -> Column:
    def place(row: int) -> str:
        return f"{outcomes.place(row)} of the outcomes"

    names = _other_columns(outcomes, shared)
    names = [name for name in _OUTCOME_NAMES if name in names][:1] or names
    columns = outcomes.select(names).columns
    numbers = read_numbers(columns, place, outcomes.separator)
    if len(numbers or columns) != 1:
        raise ValueError(
            f"beside the shared columns {listed(shared)}, the outcomes must have just one, but "
            f"have {listed(names) or 'none'}. Keep one, or name it 'observation'"
        )
    return next(iter((numbers or columns).values()))


def _common_labels(name: str, cases: Sheet, outcomes: Sheet) -> Labels:
    """One column's labels on the cases and then on the outcomes, with dates read as dates."""
    sheets = cases, outcomes
    local = not all(has_zone(sheet.columns[name]) for sheet in sheets)
    sides = [read_keys(sheet.columns[name]) for sheet in sheets]
    if not set(sides[0].names) <= set(sides[1].names):
        options = {"exact": True, "local": local}
        dates = [read_dates(name, x.columns[name], x.place, **options) for x in sheets]
        if dates[0] is not None and dates[1] is not None:
            both = np.concatenate([dates[0], dates[1]])
            moments, codes = np.unique(both, return_inverse=True)
            return Labels(codes, ["" if np.isnat(each) else str(each) for each in moments])
    names = [[comparable(label) for label in side.names] for side in sides]
    if any(len(set(own)) < len(own) for own in names):  # Then 01 and 1 are different labels.
        names = [side.names for side in sides]
    codes = np.concatenate([sides[0].codes, sides[1].codes + len(names[0])])
    return renamed(codes, [*names[0], *names[1]])
