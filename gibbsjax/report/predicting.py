"""A report's weights, applied to a new table."""

from typing import Any

import numpy as np

from gibbsjax.ensemble.combination import Guard, combined
from gibbsjax.ensemble.copies import first_alike
from gibbsjax.report.record import Record
from gibbsjax.tables.forecasts import Forecasts
from gibbsjax.tables.problem import as_problem
from gibbsjax.tables.reading import read_new


def predict(record: Record, table: Any, encoding: str) -> np.ndarray:
    """The combination on each row. Votes come out as labels."""
    cells = _combination(record, forecasts := _read(record, table, encoding))
    return forecasts.reading.labels(cells) if record.reading.kind == "votes" else cells


def predict_frame(record: Record, table: Any, encoding: str, arrow: bool = False) -> Any:
    """The same, in the table's own layout, and in its own library or else in Arrow."""
    forecasts = _read(record, table, encoding)
    cells = _combination(record, forecasts)
    return forecasts.to_frame(np.arange(len(cells)), cells, arrow=arrow)


def _read(record: Record, table: Any, encoding: str) -> Forecasts:
    return read_new(
        table,
        record.reading,
        [name for name, log_weight in record.log_weights.items() if log_weight > -np.inf],
        weighed=record.weights,
        other_columns=(*record.other_columns, *record.set_aside),
        encoding=encoding,
    )


@np.errstate(all="ignore")
def _combination(record: Record, forecasts: Forecasts) -> np.ndarray:
    problem, names = as_problem(forecasts), forecasts.names

    def by_name(values: dict[str, Any]) -> np.ndarray:
        return np.array([values[name] for name in names])

    prior, overall = by_name(record.prior), by_name(record.log_weights)
    unseen = np.log(prior) if forecasts.groups_are_unrelated and record.weights_by else overall
    by_group = record.log_weights_by
    groups = forecasts.groups.names if forecasts.groups else []
    log_weights = [by_name(by_group[group]) if group in by_group else unseen for group in groups]

    cells = problem.cells
    if record.clip is not None:
        widths = by_name(dict(zip(record.weights, record.clip.widths, strict=True)))
        guard, series = Guard(record.clip._replace(widths=tuple(widths)), prior, None), None
        if record.scales:
            labels = forecasts.units
            scales = [record.scales.get(name, np.nan) for name in (labels.names if labels else [])]
            guard = guard._replace(scales=np.array(scales))
            series = labels.codes if labels else np.zeros(len(cells), int)
        cells = guard.apply(cells, series, first_alike(by_name(record.copies)))
    result = combined(problem.kind, cells, np.array([*log_weights, overall]), problem.groups)
    return result.reshape(len(result), *forecasts.cells.shape[2:])
