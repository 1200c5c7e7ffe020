"""What in a wide table is no forecast, in ways that its losses would not show."""

import re
from dataclasses import replace

import numpy as np

from gibbsjax.tables.cells.checks import Cells
from gibbsjax.tables.sources.sheets import Sheet
from gibbsjax.tables.values.columns import is_nested, is_text, matches, to_arrow
from gibbsjax.tables.values.labels import number_rows, read_labels
from gibbsjax.tables.values.numbers import is_whole

_LABEL_NAME = re.compile(
    r"(?i)(.*[_ .])?(id|idx|index|key|row|rowid|obs|fold|year|quarter|month|week|day|hour|date"
    r"|datetime|time|timestamp|horizon)|count|cluster|group|split|seed|no\.?|nr\.?|#"
)
_TIME_NAME = re.compile(r"(?i)year|date|datetime|time|timestamp")
_SUMMARY = r"^((grand|sub) ?)?(totals?|sum|summe|gesamt|mean|average|avg|median|overall)\b ?:?$"

# Years, spreadsheets' serial days, days as 20241231, and Unix time.
_DATE_RANGES = ((1800, 2200), (20_000, 60_000), (18_000_000, 22_000_000), (5e8, 5e18))

# Fewer rows than this fall into the pattern of a counter or a total by chance.
_TELLING_ROWS = 6


def find_numeric_labels(own: Cells) -> tuple[Cells, list[str]]:
    """Set aside counters and numeric dates that do not follow the target.

    Also gives the columns of whole numbers that are far from it, which may be keys.
    """
    if own.targets is None:
        _refuse_numeric_labels(own)
    if own.targets is None or own.targets.ndim > 1 or own.reading.kind != "point":
        return own, []
    whole, known = _whole_columns(own), np.isfinite(own.targets)
    truth, distances = own.targets[known], {}
    for name, column in whole.items():
        errors = abs(column[known] - truth)
        if np.isfinite(errors).any() and np.nanmean(errors) > truth.std():
            distances[name] = np.nanmean(errors)
    counters = [name for name in distances if _counts_or_dates(whole[name])]
    if len(distances) == len(own.names):
        return own, []
    for name in counters:
        whole[name][:] = np.nan
    why = "it counts the rows or holds dates. If it is their time, name it as that"
    # A poor forecast is seldom off by three times the spread of what it forecasts.
    keys = [name for name, distance in distances.items() if distance > 3 * truth.std()]
    return replace(own, set_aside=own.set_aside | dict.fromkeys(counters, why)), keys


def refuse_summary_labels(sheet: Sheet) -> None:
    """Refuse a row at either end whose label says that it sums up the others."""
    ends = sorted({0, *range(max(sheet.rows - 4, 0), sheet.rows)})
    for column in [own for own in sheet.columns.values() if is_text(own)][:8]:
        for row in ends:
            label = column[row].as_py() or ""
            summary = re.match(_SUMMARY, label.strip(), re.IGNORECASE)
            # A label that recurs names a series, such as the total over regions.
            if summary and matches(to_arrow(column), f"^{summary[0]}$").sum() == 1:
                raise ValueError(
                    f"{sheet.place(row)} is labelled {label!r}, so it looks like a summary of the "
                    "other rows. Remove it"
                )


def refuse_summary_numbers(sheet: Sheet, table: np.ndarray) -> None:
    """Refuse a last row that holds the sums or the means of the others."""
    fitting, telling = {"sums", "means"}, 0
    for column in table.T[:8] if len(table) >= _TELLING_ROWS else ():
        rest, last = column[:-1][np.isfinite(column[:-1])], column[-1]
        if not len(rest) or not np.isfinite(last) or rest.min() == rest.max():
            continue
        total, mean, telling = rest.sum(), rest.mean(), telling + 1
        # Sums and means agree to the three or four digits that a summary is rounded to.
        if abs(last - total) > 1e-3 * abs(total):
            fitting.discard("sums")
        if abs(last - mean) > 1e-4 * abs(rest - mean).mean():
            fitting.discard("means")
        if not fitting or (rest == last).any():  # A value seen before is no sign of a summary.
            return
    if telling > 1:
        place = sheet.place(len(table) - 1)
        raise ValueError(f"{place} holds the {max(fitting)} of the others. Remove it")


def refuse_long_table(own: Cells, sheet: Sheet) -> None:
    """Refuse a table in which each case comes back under each label of one column."""
    rows, labels = len(own.cells), {k: x for k, x in sheet.columns.items() if not is_nested(x)}
    # A long table has one column of forecasts, and perhaps a few numeric keys.
    if rows < _TELLING_ROWS or len(own.names) > 4 or not any(map(is_text, labels.values())):
        return
    # With two models it has half as many cases as rows, or a few more if there are gaps.
    most_cases = 0.6 * rows
    targets = [] if own.targets is None or own.targets.ndim > 1 else [own.targets]
    if any(len(np.unique(column)) > most_cases for column in targets):
        return
    whole = _whole_columns(own)
    values = [name for name in own.names if name not in whole] or own.names
    if len(values) > 1:
        return
    keys = {name: read_labels(x) for name, x in (labels | whole).items() if name != values[0]}
    outcomes = [read_labels(column) for column in targets]
    if len(number_rows([*keys.values(), *outcomes], rows)[1]) < rows:
        return
    for name in sorted(
        filter(lambda x: is_text(labels[x]), labels), key=lambda x: len(keys[x].names)
    ):
        others = [key for other, key in keys.items() if other != name] + outcomes
        if 1 < len(number_rows(others, rows)[1]) <= most_cases:
            raise ValueError(
                f"the table seems to be long, with a row for each case and each {name!r}. Give "
                f"long=({name!r}, {values[0]!r}), or list the candidates in models"
            )


def _refuse_numeric_labels(own: Cells) -> None:
    """With no target to test it against, a column that looks like a label is refused."""
    counters = {name for name, column in _whole_columns(own).items() if _counts_or_dates(column)}
    for name, column in zip(own.names, own.cells.T, strict=True):
        named = _LABEL_NAME.fullmatch(name) and (
            is_whole(column) or (_TIME_NAME.fullmatch(name) and _is_monotone(column))
        )
        if named or (name in counters and len(counters) < len(own.names)):
            raise ValueError(
                f"column {name!r} ({', '.join(f'{x:.12g}' for x in column[:3])}, ...) looks like "
                "a label, not a candidate. Ignore it, or name it as the clusters or the time. If "
                "it is a candidate, list it in models"
            )


def _whole_columns(own: Cells) -> dict[str, np.ndarray]:
    start = own.cells[:9]
    places = np.flatnonzero((np.floor(start) == start).any(0) & ~(np.floor(start) < start).any(0))
    return {own.names[i]: own.cells[:, i] for i in places if is_whole(own.cells[:, i])}


def _is_monotone(column: np.ndarray) -> bool:
    return bool((column[1:] >= column[:-1]).all() or (column[1:] <= column[:-1]).all())


def _counts_or_dates(column: np.ndarray) -> bool:
    column = column[np.isfinite(column)]
    if len(column) < _TELLING_ROWS:
        return False
    least, most = float(column.min()), float(column.max())
    if most - least == len(column) - 1 and len(np.unique(column)) == len(column):
        return True
    dated = any(low <= least < most <= high for low, high in _DATE_RANGES)
    return dated and _is_monotone(column)
