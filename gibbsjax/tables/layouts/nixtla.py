"""What Nixtla's libraries give from `cross_validation`, and from `predict`."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from gibbsjax.options import Roles
from gibbsjax.tables.cases import Writer
from gibbsjax.tables.columns import is_nested
from gibbsjax.tables.flat import gather
from gibbsjax.tables.forecasts import Forecasts, Reading
from gibbsjax.tables.frames import Output
from gibbsjax.tables.labels import is_blank, number_rows, read_keys, read_labels
from gibbsjax.tables.layouts import Layout, Wanted, wide
from gibbsjax.tables.names import choose_models, listed
from gibbsjax.tables.numbers import read_numbers
from gibbsjax.tables.outcomes import describe_row
from gibbsjax.tables.sheets import Sheet
from gibbsjax.tables.times import read_moments

_KEYS = ("unique_id", "ds", "cutoff")
_QUANTILE = re.compile(r"(?P<model>.+)-(median|(?P<side>lo|hi)-(?P<width>\d\d?(\.\d+)?))")
_NAME = "gibbsjax"


def recognises(sheet: Sheet, roles: Roles) -> bool:
    """By its names. Without `cutoff` or intervals, only if no target says what the table is."""
    names = sheet.columns
    if roles.values is not None or not {"unique_id", "ds"} <= names.keys():
        return False
    if roles.target is None:
        return "y" in names
    return "cutoff" in names or any(map(_QUANTILE.fullmatch, names))


def read(sheet: Sheet, roles: Roles) -> Forecasts:
    """Intervals if most models have them and no loss is given, and otherwise points."""
    _refuse_repeats(sheet)
    roles = replace(roles, target="y" if roles.target is None else roles.target)
    models = _models(sheet)
    spare = [x for x in sheet.columns if x not in (*_KEYS, "y") and not sheet.is_index(x)]
    units = {x: [x] for x in spare if not _QUANTILE.fullmatch(x)}
    chosen, ignored = choose_models(units | {name: [] for name in models}, sheet.columns, roles)
    bounded = {
        name: {level for level, column in own.items() if column not in ignored or level == 0.5}
        for name, own in models.items()
        if name in chosen and own.keys() - {0.5}
    }
    levels = sorted(set.intersection(*bounded.values())) if bounded else []
    has_intervals = len(levels) > 1 and 2 * len(bounded) > len(_numeric(sheet, chosen))
    levels = levels if has_intervals and roles.loss is None else []
    by_model, timed = _by_model(sheet, models, levels), _with_times(sheet, roles)
    timed = replace(
        timed,
        quantiles=levels or None,
        models=None if roles.models is None else chosen,
        ignore=[name for name in (*ignored, *_KEYS) if name in by_model.columns],
    )
    forecasts = wide.read(by_model, timed, partial(_writer, set(sheet.columns)))

    notes = list(forecasts.notes)
    if bounded and not levels and roles.loss is None:
        notes.append(f"Points were weighed, since only {listed(bounded)} have intervals.")
    why = 'it has no intervals. To weigh points, set loss to "squared"'
    if timed.known is not roles.known and forecasts.known is not None:
        # An outcome dated at the cutoff itself is known by then.
        forecasts = replace(forecasts, known=forecasts.known - 0.5, ordered_by="column 'cutoff'")
    return replace(
        forecasts,
        reading=replace(forecasts.reading, layout="nixtla"),
        series=read_labels(sheet.columns["unique_id"]),
        set_aside=dict.fromkeys(forecasts.set_aside, why) if levels else forecasts.set_aside,
        notes=notes,
    )


def read_new(sheet: Sheet, wanted: Wanted) -> Forecasts:
    """A model's columns must include those that were weighed."""
    models, levels = _models(sheet), list(wanted.reading.levels)
    for name in wanted.names:
        if absent := [_ending(x) for x in levels if x not in models.get(name, {})]:
            raise ValueError(f"the table lacks the columns {listed(name + x for x in absent)}")
    by_model = _by_model(sheet, models, levels)
    by_model = by_model.select(
        x for x in by_model.columns if x in wanted.weighed or x not in models
    )
    forecasts = wide.read_new(by_model, wanted, partial(_writer, set(sheet.columns)))
    series = read_labels(sheet.columns["unique_id"]) if "unique_id" in sheet.columns else None
    return replace(forecasts, series=series)


def _models(sheet: Sheet) -> dict[str, dict[float, str]]:
    """For each model that has quantiles, its column at each level. Its point may be the median."""
    models = {}
    for name in sheet.columns:
        if found := _QUANTILE.fullmatch(name):
            width = float(found["width"] or 0) * (-1 if found["side"] == "lo" else 1)
            point = {0.5: found["model"]} if found["model"] in sheet.columns else {}
            models.setdefault(found["model"], point)[round(0.5 + width / 200, 6)] = name
    return models


def _ending(level: float) -> str:
    width = round(abs(level - 0.5) * 200, 4)
    return f"-{'lo' if level < 0.5 else 'hi'}-{width:g}" if width else ""


def _numeric(sheet: Sheet, names: list[str]) -> list[str]:
    columns = {name: sheet.columns[name] for name in names if name in sheet.columns}
    numbers = read_numbers(columns, sheet.place, sheet.separator)
    return [name for name in names if name in numbers or name not in columns]


def _by_model(sheet: Sheet, models: dict[str, dict[float, str]], levels: list[float]) -> Sheet:
    """The sheet with one column for each model: its quantiles at these levels, or its point."""
    whole = {name: own for name, own in models.items() if levels and own.keys() >= set(levels)}
    gathered = gather(sheet, {name: [own[x] for x in levels] for name, own in whole.items()})
    columns = {}
    for name, column in sheet.columns.items():
        found = _QUANTILE.fullmatch(name)
        model = found["model"] if found else name
        if model in gathered:
            columns[model] = gathered[model]
        elif not found or (not found["side"] and model not in sheet.columns):
            columns[model] = column
    return replace(sheet, columns=columns)


def _refuse_repeats(sheet: Sheet) -> None:
    keys = sheet.select(name for name in _KEYS if name in sheet.columns)
    cases, firsts = number_rows(map(read_keys, keys.columns.values()), sheet.rows)
    if len(firsts) < sheet.rows:
        row = int((firsts[cases] != np.arange(sheet.rows)).argmax())
        raise ValueError(
            f"a key is repeated: {sheet.place(int(firsts[cases[row]]))} and {sheet.place(row)} are "
            f"both for {describe_row(keys, row)}. Keep one of them"
        )


def _with_times(sheet: Sheet, roles: Roles) -> Roles:
    """Forecasts with no cutoff, as `predict` gives, count as made just before their first date."""
    if roles.ordered is False or roles.time is not None:
        return roles
    if "cutoff" not in sheet.columns:
        return replace(roles, time="ds")
    time, blank = "cutoff", is_blank(read_keys(sheet.columns["cutoff"]))
    if blank.any() and not blank.all():
        cutoffs, dates = (read_moments(x, sheet.columns[x], sheet.place) for x in ("cutoff", "ds"))
        earlier = dates[dates < np.fmin.reduce(dates[blank])]
        time = np.where(blank, earlier.max(), cutoffs) if len(earlier) else time
    return replace(roles, time=time, known="ds" if roles.known is None else roles.known)


def _writer(original: set[str], keys: Sheet, reading: Reading) -> Writer:
    """Writes the combination as one more model."""
    flat = [name for name, column in keys.columns.items() if not is_nested(column)]
    keys = keys.select(name for name in flat if name in original)
    endings = [_ending(level) for level in reading.levels] or [""]
    has_median = bool(reading.levels) and any(name.endswith("-median") for name in original)

    def write(rows: np.ndarray, combined: np.ndarray) -> Output:
        columns = dict(zip(endings, combined.reshape(len(rows), len(endings)).T, strict=True))
        centres = ("", "-median")[: 1 + has_median] if "" in columns else ()
        columns = dict.fromkeys(centres, columns[""]) | columns
        added = {_NAME + ending: column for ending, column in columns.items()}
        return Output(keys.take(rows), dict.fromkeys(keys.columns) | added)

    return write


LAYOUT = Layout("nixtla", recognises, read, read_new)
