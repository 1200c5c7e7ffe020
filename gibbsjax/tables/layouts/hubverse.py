"""A forecast hub's model output, as one table or as the hub's own folder. See hubverse.io."""

import csv
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gibbsjax.options import Roles
from gibbsjax.tables.cases import by_columns
from gibbsjax.tables.dates import read_dates
from gibbsjax.tables.delimited import in_utf8
from gibbsjax.tables.files import (
    arrow_sheet,
    naming_errors,
    read_parquet,
    stack_tables,
    with_constant,
)
from gibbsjax.tables.forecasts import Forecasts, Reading
from gibbsjax.tables.labels import number_rows, read_keys, read_labels
from gibbsjax.tables.layouts import Layout, Wanted, long
from gibbsjax.tables.limits import check_bytes, check_size
from gibbsjax.tables.names import listed
from gibbsjax.tables.numbers import read_numbers, require_numbers
from gibbsjax.tables.outcomes import Target, join_outcomes
from gibbsjax.tables.sheets import Sheet

_COLUMNS = ("model_id", "value", "output_type_id", "output_type")
# The kind of cell of each output type that can be combined. A median is the quantile at 0.5.
_KINDS = {"quantile": "quantiles", "pmf": "classes", "mean": "point", "median": "quantiles"}
_TIMES = ("reference_date", "origin_date", "forecast_date")
_KNOWN = ("target_end_date", "target_date")
_OUTCOMES = ("oracle_value", "observation")
# In `target-data`, in order of preference. Each may be a file or a folder of Parquet files.
_OUTCOME_FILES = ("oracle-output", "time-series")


def open_folder(table: Any, roles: Roles) -> Sheet | None:
    """Every submission in a hub's folder, or in its `model-output`."""
    if not isinstance(table, str | os.PathLike):
        return None
    folder = Path(table).expanduser().absolute()
    hub = folder.parent if folder.name == "model-output" else folder
    if not (hub / "model-output").is_dir():
        return None
    paths = sorted((hub / "model-output").glob("*/[!.]*"))
    paths = [path for path in paths if path.suffix in (".csv", ".parquet", ".arrow")]
    if not paths:
        raise ValueError(f"{str(hub / 'model-output')!r} has no folders of CSV or Parquet files")
    tables, cells = [], 0
    for path in paths:
        with naming_errors(path.name, roles.encoding):
            table = _read_submission(path, roles)
        check_size(cells := cells + table.num_rows * table.num_columns)
        tables.append(with_constant(table, "model_id", path.parent.name))
    with naming_errors(hub.name, roles.encoding):
        sheet = arrow_sheet(stack_tables(tables), "file", source=hub)
    ends = np.cumsum([len(table) for table in tables])

    def place(row: int) -> str:
        number = int(np.searchsorted(ends, row, "right"))
        return f"{paths[number].name}, data row {row + 1 - (ends[number - 1] if number else 0)}"

    return replace(sheet, source_place=place)


def recognises(sheet: Sheet, roles: Roles) -> bool:
    """By its names."""
    return all(name in sheet.columns for name in _COLUMNS[1:])


def read(sheet: Sheet, roles: Roles) -> Forecasts:
    """One output type's forecasts, with the weights of each target apart."""
    sheet, output_type, notes = _of_one_type(sheet, roles.output_type)
    outcomes = tuple(name for name in _OUTCOMES if name in sheet.columns)
    if roles.target is None:
        roles = replace(roles, target=outcomes[0] if outcomes else _outcome_file(sheet))
    if roles.ordered is not False:
        roles = _with_times(sheet, roles)
    by_target = "target" in sheet.columns and roles.by is None
    if by_target or (by_columns(sheet, roles.by) and _has_several_targets(sheet)):
        roles = replace(roles, by=list(dict.fromkeys(["target", *by_columns(sheet, roles.by)])))
    if output_type == "mean" and roles.loss is None:
        roles = replace(roles, loss="squared")
    if output_type == "median":
        roles = replace(
            roles, loss=None if roles.loss == "absolute" else roles.loss, quantiles=[0.5]
        )

    has_parts = output_type in ("quantile", "pmf")
    reading = Reading(
        layout="hubverse",
        kind=_KINDS[output_type],
        long=_COLUMNS[: 3 if has_parts else 2],
        extra_columns=_OUTCOMES,
        output_type=output_type,
    )
    forecasts = long.read_long(sheet, roles, reading, _dialect(output_type))
    return replace(forecasts, groups_are_unrelated=by_target, notes=[*notes, *forecasts.notes])


def read_new(sheet: Sheet, wanted: Wanted) -> Forecasts:
    """The same output type as was weighed."""
    output_type = str(wanted.reading.output_type)
    if recognises(sheet, Roles()):
        sheet = _of_one_type(sheet, output_type)[0]
    forecasts = long.read_new(sheet, wanted, _dialect(output_type))
    return replace(forecasts, groups_are_unrelated=wanted.reading.by == ("target",))


def _read_submission(path: Path, roles: Roles) -> pa.Table:
    """Hubs check each file on arrival, so a CSV file has commas and a header on its first line."""
    check_bytes(path.stat().st_size)
    if path.suffix == ".parquet":
        table = read_parquet(path)
    elif path.suffix == ".arrow":
        table = pa.ipc.open_file(path).read_all()
    else:
        source = in_utf8(path, roles.encoding)
        with pa.input_stream(source) as stream:
            header = stream.read(2**12).splitlines()[:1]
        names = [name for row in csv.reader(x.decode("utf-8-sig") for x in header) for name in row]
        types = dict.fromkeys(names, pa.string())
        options = pyarrow.csv.ConvertOptions(column_types=types)
        table = pyarrow.csv.read_csv(pa.input_stream(source), convert_options=options)
    if absent := [name for name in _COLUMNS[1:] if name not in table.column_names]:
        raise ValueError(f"{path.name} lacks the columns {listed(absent)}")
    return table.replace_schema_metadata()


def _of_one_type(sheet: Sheet, wanted: str | None) -> tuple[Sheet, str, list[str]]:
    """The rows of one output type, that type, and a note on any others."""
    if "model_id" not in sheet.columns:
        raise ValueError(
            "a hub's table needs the column model_id. Add it, or give the hub's folder"
        )
    types = read_labels(sheet.columns["output_type"])
    usable = [name for name in types.names if name in _KINDS]
    if wanted is None and len(usable) > 1:
        raise ValueError(
            f"the table has the output types {listed(usable)}. Pick one as output_type"
        )
    if (chosen := wanted or next(iter(usable), types.names[0])) not in _KINDS:
        raise ValueError(f"output_type must be one of {listed(_KINDS)}, got {chosen!r}")
    if chosen not in types.names:
        raise ValueError(f"output_type is {chosen!r}, but the table has only {listed(types.names)}")
    if len(types.names) == 1:
        return sheet, chosen, []
    notes = [] if wanted else [f"Only the output type {chosen!r} was read."]
    return sheet.take(np.flatnonzero(types.codes == types.names.index(chosen))), chosen, notes


def _has_several_targets(sheet: Sheet) -> bool:
    return "target" in sheet.columns and len(read_labels(sheet.columns["target"]).names) > 1


def _outcome_file(sheet: Sheet) -> Path:
    for stem in _OUTCOME_FILES if isinstance(sheet.source, Path) else ():
        for path in sorted((sheet.source / "target-data").glob(f"{stem}*")):
            if path.name.partition(".")[0] == stem:
                return path
    raise ValueError(
        "a hub's forecasts need their outcomes. Give target, a table or a file with the column "
        "oracle_value or observation, or give a hub's folder that has target-data/oracle-output.csv"
    )


def _with_times(sheet: Sheet, roles: Roles) -> Roles:
    time = next((name for name in _TIMES if name in sheet.columns), None)
    known = next((name for name in _KNOWN if name in sheet.columns), None)
    if roles.known is None and time and not known and "horizon" in sheet.columns:
        known = _ends_of_horizons(sheet, time)
    time = time if roles.time is None else roles.time
    known = known if roles.known is None else roles.known
    return roles if time is None else replace(roles, time=time, known=known)


def _ends_of_horizons(sheet: Sheet, time: str) -> np.ndarray | None:
    """With no date for an outcome, each step of the horizon is taken to be one round long."""
    dates = read_dates(time, sheet.columns[time], sheet.place, exact=True)
    steps = read_numbers(sheet.select(["horizon"]).columns, sheet.place).get("horizon")
    if dates is None or steps is None or len(rounds := np.unique(dates[~np.isnat(dates)])) < 2:
        return None
    return dates + np.median(np.diff(rounds)) * steps


def _dialect(output_type: str) -> long.Dialect:
    def join(cases: Sheet, outcomes: Sheet) -> Target:
        return join_outcomes(cases, _observations(cases, outcomes, output_type), "target")

    return long.Dialect("gibbsjax-ensemble", join, is_submission=True)


def _observations(cases: Sheet, outcomes: Sheet, output_type: str) -> Sheet:
    """From a hub's target data, the latest version of what happened, one row for each."""
    end = next((name for name in _KNOWN if name in cases.columns), None)
    if end is not None and end not in outcomes.columns and "date" not in cases.columns:
        renamed = {end if name == "date" else name: x for name, x in outcomes.columns.items()}
        outcomes = replace(outcomes, columns=renamed)
    if "as_of" in outcomes.columns:
        outcomes = _latest_versions(cases, outcomes)
    columns = outcomes.columns
    if "output_type" in columns:
        types = read_keys(columns["output_type"])
        alike = ["pmf"] if output_type == "pmf" else [*_KINDS.keys() - {"pmf"}, "sample"]
        rows = np.isin(types.names, [*alike, ""])[types.codes]
        if not rows.any():
            raise ValueError(f"the outcomes are for {listed(types.names)}, not {output_type!r}")
        outcomes = outcomes.take(np.flatnonzero(rows))
    if output_type == "pmf" and {"output_type_id", "oracle_value"} <= columns.keys():
        # An oracle gives the class that occurred a probability of 1.
        chances = require_numbers(
            "oracle_value", outcomes.columns["oracle_value"], outcomes.place, None
        )
        outcomes = outcomes.take(np.flatnonzero(chances == 1))
        outcomes = replace(
            outcomes,
            columns=outcomes.columns | {"oracle_value": outcomes.columns["output_type_id"]},
        )
    columns = {k: x for k, x in outcomes.columns.items() if k not in ("as_of", *_COLUMNS[2:])}
    return replace(outcomes, columns=columns)


def _latest_versions(cases: Sheet, outcomes: Sheet) -> Sheet:
    versions = read_dates("as_of", outcomes.columns["as_of"], outcomes.place)
    if versions is None:
        return outcomes
    names = [name for name in outcomes.columns if name in (*cases.columns, *_COLUMNS[2:])]
    keys = [read_keys(outcomes.columns[name]) for name in names]
    units, firsts = number_rows(keys, outcomes.rows)
    latest = versions[firsts]
    np.fmax.at(latest, units, versions)
    return outcomes.take(np.flatnonzero(~(versions < latest[units])))


LAYOUT = Layout("hubverse", recognises, read, read_new, open_folder)
