"""A forecast hub's model output, as one table or as the hub's own folder. See hubverse.io."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gibbsjax.options import Roles
from gibbsjax.tables.cases import by_columns
from gibbsjax.tables.forecasts import Forecasts, Reading
from gibbsjax.tables.layouts import Layout, Wanted, long
from gibbsjax.tables.names import listed
from gibbsjax.tables.outcomes import Target, join_outcomes
from gibbsjax.tables.sources.hub_folder import read_hub_folder
from gibbsjax.tables.sources.sheets import Sheet
from gibbsjax.tables.values.dates import read_dates
from gibbsjax.tables.values.labels import number_rows, read_keys, read_labels
from gibbsjax.tables.values.numbers import read_numbers, require_numbers

_COLUMNS = ("model_id", "value", "output_type_id", "output_type")
# The kind of cell of each output type that can be combined. A median is the quantile at 0.5.
_KINDS = {"quantile": "quantiles", "pmf": "classes", "mean": "point", "median": "quantiles"}
# What hubs call the columns of when a forecast was made, of its outcome's date, and of outcomes.
_TIMES = ("reference_date", "origin_date", "forecast_date")
_KNOWN = ("target_end_date", "target_date")
_OUTCOMES = ("oracle_value", "observation")
# In `target-data`, in order of preference. Each may be a file or a folder of Parquet files.
_OUTCOME_FILES = ("oracle-output", "time-series")


def open_folder(table: Any, roles: Roles) -> Sheet | None:
    """A hub's folder, or its `model-output`."""
    if not isinstance(table, str | os.PathLike):
        return None
    folder = Path(table).expanduser().absolute()
    hub = folder.parent if folder.name == "model-output" else folder
    if not (hub / "model-output").is_dir():
        return None
    output_types = _KINDS if roles.output_type is None else [_checked_type(roles.output_type)]
    return read_hub_folder(hub, output_types, roles.encoding)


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
        loss = None if roles.loss == "absolute" else roles.loss
        roles = replace(roles, loss=loss, quantiles=[0.5])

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


def _checked_type(output_type: str) -> str:
    if output_type not in _KINDS:
        raise ValueError(f"output_type must be one of {listed(_KINDS)}, got {output_type!r}")
    return output_type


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
    chosen = _checked_type(wanted or next(iter(usable), types.names[0]))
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
    if "output_type" in outcomes.columns:
        types = read_keys(outcomes.columns["output_type"])
        alike = ["pmf"] if output_type == "pmf" else [*_KINDS.keys() - {"pmf"}, "sample"]
        rows = np.isin(types.names, [*alike, ""])[types.codes]
        if not rows.any():
            raise ValueError(f"the outcomes are for {listed(types.names)}, not {output_type!r}")
        outcomes = outcomes.take(np.flatnonzero(rows))
    columns = outcomes.columns
    if output_type == "pmf" and {"output_type_id", "oracle_value"} <= columns.keys():
        # An oracle gives the class that occurred a probability of 1.
        chances = require_numbers("oracle_value", columns["oracle_value"], outcomes.place, None)
        outcomes = replace(outcomes, columns=columns | {"oracle_value": columns["output_type_id"]})
        outcomes = outcomes.take(np.flatnonzero(chances == 1))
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
