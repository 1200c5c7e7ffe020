"""A row for each case and model, and perhaps for each level, class or draw."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gibbsjax.options import Roles
from gibbsjax.tables.cases import ROW_ROLES, Writer, assemble, by_columns, roles_for_new
from gibbsjax.tables.cells import Cells, checked, checked_levels
from gibbsjax.tables.classes import checked_numbers, given_classes, observe, type_of
from gibbsjax.tables.columns import Column, Place, from_texts, is_nested, take
from gibbsjax.tables.containers import named_or_given
from gibbsjax.tables.forecasts import Forecasts, Labels, Reading
from gibbsjax.tables.frames import Output
from gibbsjax.tables.labels import is_blank, read_keys, read_labels, spelled
from gibbsjax.tables.layouts import Layout, Wanted, wide
from gibbsjax.tables.limits import check_size
from gibbsjax.tables.meaning import check_roles, read_cells, read_new_cells
from gibbsjax.tables.names import choose_models, listed, require
from gibbsjax.tables.numbers import read_numbers, require_numbers
from gibbsjax.tables.outcomes import Target, describe_row, join_outcomes, outcome_table
from gibbsjax.tables.parts import GATHERERS, Parts
from gibbsjax.tables.pivot import Pivot, pivot
from gibbsjax.tables.sheets import Sheet
from gibbsjax.tables.times import changing_dates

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
    given = {role: getattr(roles, role) for role in ROW_ROLES}
    given["by"] = None if by_columns(sheet, roles.by) else roles.by
    given["target"] = roles.target if outcomes is None else None
    found = {k: named_or_given(sheet, k, value) for k, value in given.items() if value is not None}

    models = read_labels(sheet.columns[reading.long[0]], "the column of models")
    everyone = {name: () for name in models.names if name}
    names, ignored = choose_models(everyone, sheet.columns, roles)
    extra = {
        *reading.extra_columns,
        *ignored,
        *(found[role][0] for role in ("target", "row_weights") if role in found),
    }
    reading = replace(reading, extra_columns=tuple(sorted(extra - {None, *everyone})))
    table, rows = _pivot(sheet, reading, models, names)

    by_case = {
        role: table.by_case(column if rows is None else take(column, rows), f"values of {role}")
        for role, (name, column) in found.items()
        if name not in table.keys
    }
    cases = table.sheet.select(table.keys).take(table.firsts)
    target, notes = by_case.pop("target", None), ()
    if outcomes is not None:
        target, _, _, notes = dialect.join(cases, outcomes)
    roles, timing = _with_times(cases, replace(roles, **by_case))
    place = _place(cases)

    columns, parts = _columns(table, reading)
    if parts is not None and reading.kind == "classes" and target is not None:
        own = _class_cells(table, parts, target, reading, place)
    else:
        if parts is not None and reading.kind == "quantiles":
            roles = replace(roles, quantiles=parts.names)
        own = read_cells(columns, target, roles, cases, place)
        fields = {
            name: getattr(reading, name)
            for name in ("layout", "long", "extra_columns", "output_type")
        }
        own = replace(own, reading=replace(own.reading, **fields))
    own = own.noting(*notes, *timing, *(parts.notes if parts else ()))

    kept = _with_extra_columns(table, reading, dialect)
    write = _writer(kept, list(sheet.columns), own.reading, parts, dialect)
    forecasts = assemble(own, cases, roles, table.keys, place, write)
    return replace(forecasts, other_columns=tuple(sorted({*sheet.columns} - {*reading.long})))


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
    table = _pivot(sheet, reading, models, [name for name in models.names if name])[0]
    columns, parts = _columns(table, reading)
    if parts is not None and reading.kind == "classes":
        reading = replace(reading, classes=tuple(parts.names))
    cases = _with_extra_columns(table, reading, dialect)
    place = _place(cases.select(table.keys))
    own = read_new_cells({name: columns.get(name) for name in wanted.names}, reading, cases, place)
    write = _writer(cases, list(sheet.columns), own.reading, parts, dialect)
    return assemble(own, cases, roles_for_new(cases, reading.by), [], place, write)


def _with_extra_columns(table: Pivot, reading: Reading, dialect: Dialect) -> Sheet:
    """The cases, with those of the other columns that say the same for all their models."""
    names, columns = list(table.keys), table.sheet.columns
    for name in () if dialect.is_submission else reading.extra_columns:
        if name in columns and not is_nested(columns[name]):
            codes = read_keys(columns[name]).codes
            names += [name] * bool((codes == codes[table.firsts][table.cases]).all())
    return table.sheet.select(names).take(table.firsts)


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


def _pivot(
    sheet: Sheet, reading: Reading, models: Labels, names: list[str]
) -> tuple[Pivot, np.ndarray | None]:
    """The rows of these models, and which those are unless they are all."""
    if not names:
        raise ValueError("the table has no models left to weigh")
    unowned = np.flatnonzero(is_blank(models))  # scoringutils lists outcomes with no forecast so.
    if len(unowned) and any(read_keys(take(sheet.columns[reading.long[1]], unowned)).names):
        raise ValueError(f"column {reading.long[0]!r} is empty in {sheet.place(int(unowned[0]))}")
    rows = None
    if names != models.names:
        numbers = {name: number for number, name in enumerate(names)}
        codes = np.array([numbers.get(name, -1) for name in models.names])[models.codes]
        rows = np.flatnonzero(codes >= 0)
        sheet, models = sheet.take(rows), Labels(codes[rows], names)
    keys = [name for name in sheet.columns if name not in (*reading.long, *reading.extra_columns)]
    return pivot(sheet, models, keys), rows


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


def _class_cells(
    table: Pivot, parts: Parts, target: Column, reading: Reading, place: Place
) -> Cells:
    """Each probability names its class, so there is no order to settle."""
    observed = observe(target, parts.names, is_typed=table.sheet.separator is None)
    class_type = "str" if observed.class_type == "str" else type_of(parts.names)
    reading = replace(reading, classes=tuple(parts.names), class_type=class_type)
    targets = checked_numbers(observed.labels, parts.names, "the target", place)
    return checked(Cells(reading, table.models.names, parts.cells, targets), place)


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


def _place(cases: Sheet) -> Place:
    return lambda row: f"the case of {describe_row(cases, row) or cases.place(row)}"


def _writer(
    cases: Sheet, order: list[str], reading: Reading, parts: Parts | None, dialect: Dialect
) -> Writer:
    """Writes the combination as one more model."""
    model, value, *part = reading.long
    labels, offered = (None, None) if parts is None else (parts.column, parts.offered)

    def write(rows: np.ndarray, combined: np.ndarray) -> Output:
        if dialect.is_submission:
            forecast = ~np.isnan(combined).any(tuple(range(1, combined.ndim)))
            rows, combined = rows[forecast], combined[forecast]
        if labels is None:
            added = wide.spread(value, combined, reading)
        else:
            if offered is not None:
                combined = combined / combined.sum(1, where=offered[rows], keepdims=True)
            written = np.ones(combined.shape, bool) if offered is None else offered[rows]
            places, numbers = np.nonzero(written)
            rows, added = rows[places], {part[0]: take(labels, numbers), value: combined[written]}
        added[model] = take(from_texts([dialect.model]), np.zeros(len(rows), int))
        columns = {
            name: added.get(name) for name in order if name in added or name in cases.columns
        }
        return Output(cases.take(rows), columns | added, True, dialect.is_submission)

    return write


LAYOUT = Layout("long", lambda sheet, roles: roles.long is not None, read, read_new)
