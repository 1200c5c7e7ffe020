"""A row for each case, and a column for each candidate."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gibbsjax.options import VALUES, Roles
from gibbsjax.tables import guards
from gibbsjax.tables.cases import Writer, assemble, columns_with_roles, roles_for_new
from gibbsjax.tables.cells.flat import find_flat_models, find_parts, gather
from gibbsjax.tables.cells.meaning import check_roles, read_cells, read_new_cells
from gibbsjax.tables.forecasts import Forecasts, Reading
from gibbsjax.tables.frames import Output
from gibbsjax.tables.layouts import Layout, Wanted
from gibbsjax.tables.names import choose_models, find, is_unnamed, listed
from gibbsjax.tables.outcomes import Target, read_target
from gibbsjax.tables.sources.sheets import Sheet
from gibbsjax.tables.values.columns import Column, from_numpy, from_texts, is_nested, take
from gibbsjax.tables.values.labels import spelled

# Makes a writer from the columns that hold no forecasts, and from how the table was read.
WriterMaker = Callable[[Sheet, Reading], Writer]


def read(sheet: Sheet, roles: Roles, writer: WriterMaker | None = None) -> Forecasts:
    """Every column that has no other role and can hold forecasts is a candidate."""
    check_roles(roles)
    guards.refuse_summary_labels(sheet)
    has_names = sheet.origin in ("file", "frame", "dict")
    target = (
        Target(None) if roles.target is None else read_target(sheet, roles.target, roles.encoding)
    )
    taken = {*columns_with_roles(sheet, roles), *target.joined_on, target.name}
    spare = [name for name in sheet.columns if name not in taken and not sheet.is_index(name)]
    flat, roles = find_flat_models(sheet, spare if has_names else [], target.column, roles)

    owners = {column: model for model, own in flat.items() for column in own}
    models = {model: flat.get(model, [model]) for model in (owners.get(x, x) for x in spare)}
    chosen, ignored = choose_models(models, sheet.columns, roles)
    columns = sheet.columns | gather(sheet, {name: flat[name] for name in chosen if name in flat})
    own = read_cells(
        {name: columns[name] for name in chosen}, target.column, roles, sheet, sheet.place
    )
    own = own.noting(*target.notes)

    used = {column for name in own.names for column in models[name]}
    not_labels = {*used, *ignored, target.name}
    labels = sorted((name for name in sheet.columns if name not in not_labels), key=sheet.is_index)
    keys = []
    if has_names and own.cells.ndim == 2 and own.reading.kind != "votes":
        guards.refuse_summary_numbers(sheet, own.cells)
        if roles.models is None:
            guards.refuse_long_table(own, sheet.select(x for x in labels if not is_unnamed(x)))
            own, keys = guards.find_numeric_labels(own)
    if unused := [name for name in chosen if name not in used and name not in flat]:
        own = own.noting(f"Not weighed, since they hold labels or dates: {listed(unused)}.")

    used -= {*keys, *own.set_aside}
    kept = sheet.select(name for name in sheet.columns if name not in used)
    write = (writer or _writer)(_without_lists(kept), own.reading)
    forecasts = assemble(own, kept, roles, labels, kept.place, write)
    return replace(forecasts, other_columns=tuple(sorted(kept.columns)))


def read_new(sheet: Sheet, wanted: Wanted, writer: WriterMaker | None = None) -> Forecasts:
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
    write = (writer or _writer)(_without_lists(kept), own.reading)
    return assemble(own, kept, roles_for_new(kept, reading.by), [], kept.place, write)


def spread(title: str, combined: np.ndarray, reading: Reading) -> dict[str, Column]:
    """The combination as columns. If there are several, their names end in the class or level."""
    if reading.kind == "votes":
        labels = reading.labels(np.arange(len(reading.classes), dtype=float))
        column = from_texts(labels.tolist()) if labels.dtype.kind == "U" else from_numpy(labels)
        return {title: take(column, np.nan_to_num(combined, nan=-1).astype(int))}
    if combined.ndim == 1 or len(reading.levels) == 1:
        return {title: combined.reshape(-1)}
    columns = combined.reshape(len(combined), int(np.prod(combined.shape[1:]))).T
    endings = reading.classes or spelled(reading.levels) or range(len(columns))
    return {f"{title}_{ending}": own for ending, own in zip(endings, columns, strict=True)}


def _without_lists(sheet: Sheet) -> Sheet:
    return sheet.select(name for name, column in sheet.columns.items() if not is_nested(column))


def _writer(keys: Sheet, reading: Reading) -> Writer:
    """Writes the columns that hold no forecasts, then the combination."""

    def write(rows: np.ndarray, combined: np.ndarray) -> Output:
        title = reading.kind if reading.kind in VALUES else "prediction"
        while not (columns := spread(title, combined, reading)).keys().isdisjoint(keys.columns):
            title = f"combined {title}"
        return Output(keys.take(rows), dict.fromkeys(keys.columns) | columns)

    return write


LAYOUT = Layout("wide", lambda sheet, roles: True, read, read_new)
