"""A row for each case, and a column for each candidate."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gibbsjax.options import VALUES, Roles
from gibbsjax.tables import guards
from gibbsjax.tables.cases import Writer, assemble, columns_with_roles, roles_for_new
from gibbsjax.tables.cells import checked_levels
from gibbsjax.tables.classes import given_classes, observe
from gibbsjax.tables.columns import Column, from_numpy, from_texts, is_nested, take
from gibbsjax.tables.flat import Parts, find_class_parts, find_parts, gather
from gibbsjax.tables.forecasts import Forecasts, Reading
from gibbsjax.tables.frames import Output
from gibbsjax.tables.labels import spelled
from gibbsjax.tables.layouts import Layout, Wanted
from gibbsjax.tables.meaning import check_roles, read_cells, read_new_cells
from gibbsjax.tables.names import choose_models, find, listed
from gibbsjax.tables.outcomes import read_target
from gibbsjax.tables.sheets import Sheet


def _writer(keys: Sheet, reading: Reading) -> Writer:
    """Writes the columns that hold no forecasts, then the combination."""
    keys = keys.select(name for name, column in keys.columns.items() if not is_nested(column))

    def write(rows: np.ndarray, combined: np.ndarray) -> Output:
        title = reading.kind if reading.kind in VALUES else "prediction"
        while not (columns := spread(title, combined, reading)).keys().isdisjoint(keys.columns):
            title = f"combined {title}"
        return Output(keys.take(rows), dict.fromkeys(keys.columns) | columns)

    return write


def read(
    sheet: Sheet, roles: Roles, writer: Callable[[Sheet, Reading], Writer] = _writer
) -> Forecasts:
    """Every column that has no other role and can hold forecasts is a candidate."""
    check_roles(roles)
    has_names = sheet.origin in ("file", "frame", "dict")
    guards.refuse_summary_labels(sheet)
    taken, target, name, notes = columns_with_roles(sheet, roles), None, None, ()
    if roles.target is not None:
        target, name, joined_on, notes = read_target(sheet, roles.target, roles.encoding)
        taken |= {*joined_on, *([] if name is None else [name])}
    spare = [own for own in sheet.columns if own not in taken and not sheet.is_index(own)]
    parts, roles = _flat_models(sheet, spare, target, roles) if has_names else ({}, roles)

    owners = {column: model for model, own in parts.items() for column in own}
    units = {owners.get(own, own): parts.get(owners.get(own, own), [own]) for own in spare}
    chosen, ignored = choose_models(units, sheet.columns, roles)
    gathered = gather(sheet, {model: parts[model] for model in chosen if model in parts})
    columns = {own: gathered[own] if own in parts else sheet.columns[own] for own in chosen}
    own = read_cells(columns, target, roles, sheet, sheet.place).noting(*notes)

    used = {column for model in own.names for column in units[model]}
    not_labels = {*used, *ignored, name}
    labels = sorted((x for x in sheet.columns if x not in not_labels), key=sheet.is_index)
    keys = []
    if has_names and own.cells.ndim == 2:
        if roles.models is None and own.reading.kind != "votes":
            guards.refuse_long_table(
                own, {x: sheet.columns[x] for x in labels if not sheet.is_index(x)}
            )
            if target is None:
                guards.refuse_numeric_labels(own)
            elif own.reading.kind == "point":
                own, keys = guards.set_numeric_labels_aside(own)
        guards.refuse_summary_numbers(sheet, own.cells)
    if unused := [x for x in chosen if x not in used and x not in parts]:
        own = own.noting(f"Not weighed, since they hold labels or dates: {listed(unused)}.")

    passed = used - {*keys, *own.set_aside}
    others = [x for x in sheet.columns if x not in passed]
    kept = sheet.select(others)
    forecasts = assemble(own, kept, roles, labels, kept.place, writer(kept, own.reading))
    return replace(forecasts, other_columns=tuple(sorted(others)))


def read_new(
    sheet: Sheet, wanted: Wanted, writer: Callable[[Sheet, Reading], Writer] = _writer
) -> Forecasts:
    """The candidates' columns are found by name, and each must be there."""
    reading, names = wanted.reading, wanted.names
    endings = reading.classes or spelled(reading.given_levels or reading.levels)
    parts = find_parts(sheet.columns, endings) if endings and reading.kind != "votes" else {}
    parts = {k: own for k, own in parts.items() if k in wanted.weighed and k not in sheet.columns}
    # A column that bears one candidate's name exactly cannot stand for another's.
    spare = {own for own in sheet.columns if own not in wanted.weighed}
    found = {k: k if k in sheet.columns else find(k, spare) for k in wanted.weighed - parts.keys()}
    if absent := [name for name in names if name not in parts and found.get(name) is None]:
        raise ValueError(
            f"the table lacks the columns {listed(absent, 20)}. To predict without a candidate, "
            "give it an empty column"
        )
    if sheet.origin == "array" and spare - {*wanted.other_columns, *sheet.index_columns}:
        raise ValueError(f"the array has {len(sheet.columns)} columns, more than were weighed")
    gathered = gather(sheet, {name: parts[name] for name in names if name in parts})
    columns = {k: gathered[k] if k in parts else sheet.columns[str(found[k])] for k in names}
    own = read_new_cells(columns, reading, sheet, sheet.place)

    used = {column for name, column in found.items() if name not in wanted.other_columns}
    used.update(*parts.values())
    kept = sheet.select(name for name in sheet.columns if name not in used)
    roles = roles_for_new(kept, reading.by)
    return assemble(own, kept, roles, [], kept.place, writer(kept, own.reading))


def spread(title: str, combined: np.ndarray, reading: Reading) -> dict[str, Column]:
    """The combination as columns. If there are several, their names end in the class or level."""
    if reading.kind == "votes":
        labels = reading.labels(np.arange(len(reading.classes), dtype=float))
        column = from_texts(labels.tolist()) if labels.dtype.kind == "U" else from_numpy(labels)
        return {title: take(column, np.nan_to_num(combined, nan=-1).astype(int))}
    if combined.ndim == 1:
        return {title: combined}
    columns = combined.reshape(len(combined), int(np.prod(combined.shape[1:]))).T
    endings = reading.classes or spelled(reading.levels) or range(len(columns))
    return {f"{title}_{ending}": own for ending, own in zip(endings, columns, strict=True)}


def _flat_models(
    sheet: Sheet, names: list[str], target: Column | None, roles: Roles
) -> tuple[Parts, Roles]:
    """The models that have a column for each level or class, and the roles that follow."""
    if roles.quantiles is not None:
        return find_parts(names, spelled(checked_levels(roles.quantiles))), roles
    if target is None or (is_nested(target) and np.shape(target)[1:] != (1,)):
        return {}, roles
    given = given_classes(roles.classes)
    # Most targets are numbers, whose first few show that no columns are named after them.
    first = [
        name for name in observe(target[:50], given, is_typed=True).seen if name.lower() != "none"
    ]
    if first and not find_parts(names, first):
        return {}, roles
    seen = given or observe(target, given, is_typed=True).seen
    for classes in (seen, [name for name in seen if name.lower() != "none"]):
        parts, classes = (
            find_class_parts(sheet, names, classes, closed=bool(given)) if classes else ({}, [])
        )
        if parts and len(classes) > 1:
            if roles.loss not in (None, "log"):
                raise ValueError(
                    f"columns such as {listed(next(iter(parts.values())), 3)} hold class "
                    'probabilities, which are scored by the loss "log"'
                )
            return parts, replace(roles, classes=classes, loss="log")
    return {}, roles


LAYOUT = Layout("wide", lambda sheet, roles: True, read, read_new)
