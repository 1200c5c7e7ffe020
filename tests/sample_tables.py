"""Small tables for the reader's tests, and a way to compare what it makes of them."""

import numpy as np
import pandas as pd

from gibbsjax.options import Roles
from gibbsjax.tables.reading import read_forecasts, read_new

DAYS = pd.date_range("2024-01-25", periods=14)


def read(table, **roles):
    return read_forecasts(table, Roles(**roles))


def read_again(table, first, names=None, **options):
    """A new table, as a report on `first` would read it."""
    facts = {"weighed": first.names, "other_columns": first.other_columns}
    return read_new(table, first.reading, names or first.names, **facts, **options)


def written(forecasts, model=0, **options):
    """The output, if one model had all the weight."""
    return forecasts.to_frame(np.arange(len(forecasts.cells)), forecasts.cells[:, model], **options)


def daily():
    """Two weeks of a target and three forecasts, one of which has a gap."""
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(14, 1)) + rng.normal(0, 0.3, (14, 4))).round(4)
    values[4, 2] = np.nan
    frame = pd.DataFrame(values, columns=["y", "é 模型", "b", "c"])
    frame.insert(0, "day", DAYS)
    return frame


def probabilities(labels, count, skills=(3.0, 1.5, 0.0)):
    """By name, the class probabilities of models that are this sure of the right class."""
    rng = np.random.default_rng(0)
    logits = [rng.normal(size=(len(labels), count)) + x * np.eye(count)[labels] for x in skills]
    return {
        f"m{chr(97 + i)}": np.exp(x) / np.exp(x).sum(1, keepdims=True) for i, x in enumerate(logits)
    }


def contents(forecasts):
    """What the engine is given, with rows in order of time and none that is wholly empty."""
    rows = np.flatnonzero(~np.isnan(forecasts.cells).reshape(len(forecasts.cells), -1).all(1))
    if forecasts.times is not None:
        rows = rows[forecasts.times[rows].argsort(stable=True)]
    arrays = {
        name: getattr(forecasts, name)
        for name in ("cells", "targets", "times", "known", "row_weights")
    }
    labels = {name: getattr(forecasts, name) for name in ("clusters", "groups", "series")}
    return {
        "reading": forecasts.reading,
        "names": forecasts.names,
        "set_aside": forecasts.set_aside,
        **{name: None if x is None else repr(x[rows].tolist()) for name, x in arrays.items()},
        **{name: x and [x.names[code] for code in x.codes[rows]] for name, x in labels.items()},
    }
