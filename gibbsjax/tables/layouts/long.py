"""A row for each case and model, and perhaps for each level, class or draw."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gibbsjax.options import Roles
from gibbsjax.tables.cases import ROW_ROLES, Writer, assemble, by_columns, roles_for_new
from gibbsjax.tables.cells.checks import Cells, checked, checked_levels
from gibbsjax.tables.cells.classes import given_classes, observe
from gibbsjax.tables.cells.meaning import check_roles, read_cells, read_new_cells
from gibbsjax.tables.cells.parts import GATHERERS, Parts
from gibbsjax.tables.cells.pivot import Pivot, pivot
from gibbsjax.tables.forecasts import Forecasts, Labels, Reading
from gibbsjax.tables.frames import Output
from gibbsjax.tables.layouts import Layout, Wanted, wide
from gibbsjax.tables.limits import check_size
from gibbsjax.tables.names import choose_models, listed, require
from gibbsjax.tables.outcomes import Target, join_outcomes, outcome_table
from gibbsjax.tables.sources.containers import named_or_given
from gibbsjax.tables.sources.sheets import Sheet
from gibbsjax.tables.times import changing_dates
from gibbsjax.tables.values.columns import Column, Place, from_texts, is_nested, take
from gibbsjax.tables.values.labels import is_blank, read_keys, read_labels, spelled
from gibbsjax.tables.values.numbers import read_numbers, require_numbers

# The kind of cell that has a row for each value in a column of this name.
PART_COLUMNS = {
    "quantile_level": "quantiles",
    "quantile": "quantiles",
    "sample_id": "samples",
    "predicted_label": "classes",
}


class Dialect(NamedTuple):
    """Where a published layout departs from any long table."""

    model: str = "gibbsjax"
    """What the combination is called."""
    join: Callable[[Sheet, Sheet], Target] = join_outcomes
    is_submission: bool = False
    """Whether keys stay text, and a case with no forecast is not written."""


PLAIN = Dialect()


def read(sheet: Sheet, roles: Roles) -> Forecasts:
    """The table that `long` describes."""
    if isinstance(roles.long, str) or len(names := list(roles.long or ())) != 2:
        raise ValueError(f"long must name the columns of models and of values, got {roles.long!r}")
    model, value = (require(name, sheet.columns, "long") for name in names)
    return read_long(sheet, roles, describe(sheet, roles, "long", model, value), PLAIN)


def describe(sheet: Sheet, roles: Roles, layout: str, model: str, value: str) -> Reading:
    """How to read a long table, with its column of levels, classes or draws if it has one."""
    if isinstance(roles.quantiles, str):
        parts = {require(roles.quantiles, sheet.columns, "quantiles"): "quantiles"}
    elif roles.values is None and not is_nested(sheet.columns[value]):
        parts = {k: kind for k, kind in PART_COLUMNS.items() if k in sheet.columns}
        if roles.quantiles is not None and not parts:
            parts = _columns_of_levels(sheet, spelled(checked_levels(roles.quantiles)))
    else:
        parts = {}
    filled = {k: kind for k, kind in parts.items() if any(read_keys(sheet.columns[k]).names)}
    if len(filled) > 1:
        raise ValueError(f"a long table can have only one of the columns {listed(filled)}")
    kind = next(iter(filled.values()), "point")
    return Reading(layout=layout, kind=kind, long=(model, value, *filled))


def read_long(sheet: Sheet, roles: Roles, reading: Reading, dialect: Dialect) -> Forecasts:
    """A long table whose columns the `reading` names. Its kind is that of any parts."""
    reading, roles = _with_parts(reading, roles)
    check_roles(roles)
    outcomes = None if roles.target is None else outcome_table(sheet, roles.target, roles.encoding)
    given = _given_by_row(sheet, roles if outcomes is None else replace(roles, target=None))
    models = read_labels(sheet.columns[reading.long[0]], "the column of models")
    everyone = dict.fromkeys(filter(None, models.names), ())
    names, ignored = choose_models(everyone, sheet.columns, roles)
    measures = [name for role, (name, _) in given.items() if role in ("target", "row_weights")]
    extra = {*reading.extra_columns, *(ignored - everyone.keys()), *filter(None, measures)}
    reading = replace(reading, extra_columns=tuple(sorted(extra)))

    table = _pivot(sheet, reading, models, names)
    cases = table.keys
    by_case = {
        role: table.by_case(column, f"values of {role}")
        for role, (name, column) in given.items()
        if name not in cases.columns
    }
    target = Target(by_case.pop("target", None))
    if outcomes is not None:
        target = dialect.join(cases, outcomes)
    roles, notes = _with_times(cases, replace(roles, **by_case))
    own, parts = _cells(table, target.column, roles, reading)
    own = own.noting(*target.notes, *notes)
    write = _writer(table, list(sheet.columns), own.reading, parts, dialect)
    forecasts = assemble(own, cases, roles, list(cases.columns), _place(table), write)
    return replace(forecasts, other_columns=tuple(sorted(sheet.columns.keys() - reading.long)))


def read_new(sheet: Sheet, wanted: Wanted, dialect: Dialect = PLAIN) -> Forecasts:
    """A model that has no rows is missing. The new table may also be a wide one."""
    reading = wanted.reading
    if absent := [name for name in reading.long if name not in sheet.columns]:
        if wanted.weighed.isdisjoint(sheet.columns):
            raise ValueError(f"the table lacks the columns {listed(absent)}")
        return wide.read_new(sheet, wanted)
    models = read_labels(sheet.columns[reading.long[0]], "the column of models")
    if set(wanted.names).isdisjoint(models.names):
        raise ValueError(f"the table has no forecasts from the models {listed(wanted.names)}")
    # Models with no weight stay, so that a case which only they forecast keeps its row.
    table = _pivot(sheet, reading, models, [name for name in models.names if name])
    columns, parts = _columns(table, reading)
    if parts is not None and reading.kind == "classes":
        reading = replace(reading, classes=tuple(parts.names))
    columns, place = {name: columns.get(name) for name in wanted.names}, _place(table)
    own = read_new_cells(columns, reading, table.keys, place)
    write = _writer(table, list(sheet.columns), own.reading, parts, dialect)
    return assemble(own, table.keys, roles_for_new(table.keys, reading.by), [], place, write)


def _given_by_row(sheet: Sheet, roles: Roles) -> dict[str, tuple[str | None, Column]]:
    """By role, the column or array that an argument gives, and its name if it has one."""
    given = {role: getattr(roles, role) for role in ("target", *ROW_ROLES)}
    if by_columns(sheet, roles.by):  # Those are keys, which the cases have anyway.
        del given["by"]
    return {role: named_or_given(sheet, role, x) for role, x in given.items() if x is not None}


def _columns_of_levels(sheet: Sheet, levels: list[str]) -> dict[str, str]:
    flat = {name: column for name, column in sheet.columns.items() if not is_nested(column)}
    found = [name for name, column in flat.items() if set(levels) <= set(read_keys(column).names)]
    if not found and len(levels) > 1:
        raise ValueError(f"no column holds the levels {listed(levels, quoted=False)}")
    return dict.fromkeys(found, "quantiles")


def _with_parts(reading: Reading, roles: Roles) -> tuple[Reading, Roles]:
    """Both, with what the column of parts and the arguments say of each other."""
    if len(reading.long) < 3:
        return reading, roles
    loss = {"samples": "crps", "classes": "log"}.get(reading.kind)
    if roles.values is not None or roles.loss not in (None, loss):
        scored = f'the loss "{loss}"' if loss else "the interval score"
        raise ValueError(
            f"column {reading.long[2]!r} makes these {reading.kind}, which are scored by {scored} "
            "against a target. Give neither values nor another loss"
        )
    chosen = roles.quantiles is not None and not isinstance(roles.quantiles, str)
    levels = tuple(sorted(checked_levels(roles.quantiles))) if chosen else ()
    classes = tuple(given_classes(roles.classes))
    return replace(reading, levels=levels, classes=classes), replace(roles, loss=loss)


def _pivot(sheet: Sheet, reading: Reading, models: Labels, names: list[str]) -> Pivot:
    if not names:
        raise ValueError("the table has no models left to weigh")
    unowned = np.flatnonzero(is_blank(models))  # scoringutils lists outcomes with no forecast so.
    if len(unowned) and any(read_keys(take(sheet.columns[reading.long[1]], unowned)).names):
        raise ValueError(f"column {reading.long[0]!r} is empty in {sheet.place(int(unowned[0]))}")
    keys = [name for name in sheet.columns if name not in (*reading.long, *reading.extra_columns)]
    others = sheet.select(name for name in sheet.columns if name != reading.long[0])
    return pivot(others, keys, models, names)


def _columns(table: Pivot, reading: Reading) -> tuple[dict[str, Column], Parts | None]:
    """A column for each model, as a wide table would have."""
    sheet, names, (_, name, *part) = table.sheet, table.models.names, reading.long
    values = sheet.columns[name]
    if part:
        numbers = require_numbers(name, values, sheet.place, sheet.separator)
        parts = GATHERERS[reading.kind](table, numbers, part[0], reading)
        return dict(zip(names, parts.cells.swapaxes(0, 1), strict=True)), parts
    values = read_numbers({name: values}, sheet.place, sheet.separator).get(name, values)
    rows = table.rows(values)[..., 0]
    check_size(rows.size * (values[0].size if isinstance(values, np.ndarray) else 1))
    return {model: take(values, own) for model, own in zip(names, rows.T, strict=True)}, None


def _cells(
    table: Pivot, target: Column | None, roles: Roles, reading: Reading
) -> tuple[Cells, Parts | None]:
    (columns, parts), cases, place = _columns(table, reading), table.keys, _place(table)
    if parts is not None and reading.kind == "classes":
        # Each probability names its class, so there is no order to settle.
        observed = observe(target, parts.names, is_typed=cases.separator is None)
        own = checked(Cells(reading, list(columns), parts.cells), place)
        return observed.apply_to(own.noting(*parts.notes), parts.names, place), parts
    if parts is not None and reading.kind == "quantiles":
        roles = replace(roles, quantiles=parts.names)
    own = read_cells(columns, target, roles, cases, place)
    of_cells = ("kind", "classes", "class_type", "levels", "given_levels")
    reading = replace(reading, **{name: getattr(own.reading, name) for name in of_cells})
    return replace(own, reading=reading).noting(*(parts.notes if parts else ())), parts


def _with_times(cases: Sheet, roles: Roles) -> tuple[Roles, list[str]]:
    """Of several columns of dates, the earliest is the time, and the latest when it was known."""
    if roles.ordered is False or roles.time is not None:
        return roles, []
    dates = {name: changing_dates(cases, name) for name in cases.columns}
    means = {k: x[~np.isnat(x)].astype(float).mean() for k, x in dates.items() if x is not None}
    if len(means) < 2:
        return roles, []
    time, *_, latest = sorted(means, key=means.__getitem__)
    if roles.known is not None:
        return replace(roles, time=time), []
    note = f"Forecasts are taken to be made at {time!r}, and their outcomes known after {latest!r}."
    return replace(roles, time=time, known=latest), [note]


def _place(table: Pivot) -> Place:
    keys = table.keys  # The rest of a long table is large, and need not be kept.
    return lambda case: f"the case of {keys.describe(case, keys.columns)}"


def _writer(
    table: Pivot, order: list[str], reading: Reading, parts: Parts | None, dialect: Dialect
) -> Writer:
    """Writes the combination as one more model."""
    cases = table.keys_with(() if dialect.is_submission else reading.extra_columns)
    model, value, *part = reading.long
    labels, offered = (None, None) if parts is None else (parts.column, parts.offered)

    def write(rows: np.ndarray, combined: np.ndarray) -> Output:
        if dialect.is_submission:
            forecast = ~np.isnan(combined).any(tuple(range(1, combined.ndim)))
            rows, combined = rows[forecast], combined[forecast]
        if labels is None:
            added = wide.spread(value, combined, reading)
        else:
            if offered is not None and reading.kind == "classes":
                combined = combined / combined.sum(1, where=offered[rows], keepdims=True)
            written = np.ones(combined.shape, bool) if offered is None else offered[rows]
            places, numbers = np.nonzero(written)
            rows, added = rows[places], {part[0]: take(labels, numbers), value: combined[written]}
        added[model] = take(from_texts([dialect.model]), np.zeros(len(rows), int))
        columns = dict.fromkeys(name for name in order if name in added or name in cases.columns)
        return Output(
            cases.take(rows),
            columns | added,
            repeats_rows=True,
            keys_are_text=dialect.is_submission,
        )

    return write


LAYOUT = Layout("long", lambda sheet, roles: roles.long is not None, read, read_new)
