"""What Nixtla's libraries give from `cross_validation`, and from `predict`."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from gibbsjax.options import Roles
from gibbsjax.tables.cases import Writer
from gibbsjax.tables.cells.flat import gather
from gibbsjax.tables.forecasts import Forecasts, Reading
from gibbsjax.tables.frames import Output
from gibbsjax.tables.layouts import Layout, Wanted, wide
from gibbsjax.tables.names import choose_models, listed
from gibbsjax.tables.sources.sheets import Sheet
from gibbsjax.tables.times import read_moments
from gibbsjax.tables.values.labels import is_blank, number_rows, read_keys, read_labels
from gibbsjax.tables.values.numbers import read_numbers

_KEYS = ("unique_id", "ds", "cutoff")
_NOT_MODELS = (*_KEYS, "y")
_QUANTILE = re.compile(r"(?P<model>.+)-(median|(?P<side>lo|hi)-(?P<width>\d\d?(\.\d+)?))")
_NAME = "gibbsjax"


def recognises(sheet: Sheet, roles: Roles) -> bool:
    """By its names. If a target is given, it takes `cutoff` or intervals to tell."""
    names = sheet.columns
    if roles.values is not None or not {"unique_id", "ds"} <= names.keys():
        return False
    if roles.target is None:
        return "y" in names
    return "cutoff" in names or any(map(_QUANTILE.fullmatch, names))


def read(sheet: Sheet, roles: Roles) -> Forecasts:
    """Intervals if most models have them and no loss is given, and otherwise points."""
    _refuse_repeats(sheet)
    models = _models(sheet)
    spare = [x for x in sheet.columns if x not in _NOT_MODELS and not sheet.is_index(x)]
    names = [name for name in spare if not _QUANTILE.fullmatch(name)]
    chosen, ignored = choose_models(dict.fromkeys([*names, *models], ()), sheet.columns, roles)
    bounded = {name: own for name, own in models.items() if name in chosen and own.keys() - {0.5}}
    others = sheet.select(name for name in chosen if name not in models).columns
    count = len(models.keys() & chosen) + len(read_numbers(others, sheet.place, sheet.separator))
    has_intervals = roles.loss is None and 2 * len(bounded) > count
    levels = _shared_levels(bounded, ignored) if has_intervals else []

    by_model, timed = _by_model(sheet, models, levels), _with_times(sheet, roles)
    settled = replace(
        timed,
        target="y" if roles.target is None else roles.target,
        loss=None if levels else roles.loss or "squared",
        quantiles=levels or None,
        models=None if roles.models is None else chosen,
        ignore=[name for name in (*ignored, *_NOT_MODELS) if name in by_model.columns],
    )
    forecasts = wide.read(by_model, settled, partial(_writer, set(sheet.columns)))
    if timed.known is not roles.known and forecasts.known is not None:
        # An outcome dated at the cutoff itself is known by then.
        forecasts = replace(forecasts, known=forecasts.known - 0.5, ordered_by="column 'cutoff'")
    if levels:
        why = 'it has no intervals. To weigh points, set loss to "squared"'
        forecasts = replace(forecasts, set_aside=dict.fromkeys(forecasts.set_aside, why))
    elif bounded and roles.loss is None:
        note = (
            f"Points were weighed, since too few models share the intervals of {listed(bounded)}."
        )
        forecasts = replace(forecasts, notes=[*forecasts.notes, note])
    reading, series = replace(forecasts.reading, layout="nixtla"), sheet.columns["unique_id"]
    return replace(forecasts, reading=reading, series=read_labels(series))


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


def _shared_levels(models: dict[str, dict[float, str]], ignored: set[str]) -> list[float]:
    """Those that all the models have, unless that is no interval."""
    own = [{x for x, name in columns.items() if name not in ignored} for columns in models.values()]
    levels = sorted(set.intersection(*own))
    return levels if len(levels) > 1 else []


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
            f"both for {keys.describe(row, keys.columns)}. Keep one of them"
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
    keys = keys.select(name for name in keys.columns if name in original)
    endings = [_ending(level) for level in reading.levels] or [""]
    has_median = bool(reading.levels) and any(name.endswith("-median") for name in original)

    def write(rows: np.ndarray, combined: np.ndarray) -> Output:
        columns = dict(zip(endings, combined.reshape(len(rows), len(endings)).T, strict=True))
        if "" in columns:  # The point comes first, as in Nixtla's own frames.
            columns = dict.fromkeys(["", "-median"] if has_median else [""], columns[""]) | columns
        added = {_NAME + ending: column for ending, column in columns.items()}
        return Output(keys.take(rows), dict.fromkeys(keys.columns) | added)

    return write


LAYOUT = Layout("nixtla", recognises, read, read_new)
