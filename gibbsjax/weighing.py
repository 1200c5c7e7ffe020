"""`weigh` and `combine`: read, fit, report."""

import sys
import time as clock
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from gibbsjax.ensemble import assessment, backtest
from gibbsjax.ensemble.copies import fingerprints, merge_copies
from gibbsjax.ensemble.problem import Problem
from gibbsjax.options import Roles, Settings
from gibbsjax.report.building import build_report
from gibbsjax.report.remarks import on_rows_left_out
from gibbsjax.report.report import Report
from gibbsjax.tables.candidates import recipe_for
from gibbsjax.tables.problem import as_problem, in_order, scorable
from gibbsjax.tables.reading import read_forecasts

# Progress is shown once the work has taken this many seconds, and again after each as many.
QUIET_SECONDS = 2.0

# Below this many cells, products are too small to share out. On a busy machine, waiting for a
# second thread would take many times as long as the work.
THREADED_CELLS = 3_000_000


def weigh(
    table: Any,
    *,
    values: str | None = None,
    target: Any = None,
    loss: str | Callable | None = None,
    models: str | Iterable[str] | None = None,
    ignore: str | Iterable[str] = (),
    row_weights: Any = None,
    classes: Sequence | None = None,
    quantiles: Sequence[float] | None = None,
    method: str = "auto",
    eta: float | None = None,
    smoothing: float = 1.0,
    prior: str | Mapping = "diversity",
    families: Mapping | None = None,
    max_models: int | None = None,
    robust: bool = True,
    folds: int = 5,
    ordered: bool | None = None,
    gap: int = 0,
    clusters: Any = None,
    long: Sequence[str] | None = None,
    output_type: str | None = None,
    time: Any = None,
    known: Any = None,
    by: Any = None,
    encoding: str = "utf-8",
    seed: int = 0,
) -> Report:
    """Weigh the models in a table, and say whether combining them beats the best one.

    In a wide table each row is a case and each column a candidate, and every cell must be out of
    sample. An empty cell is a missing forecast. Columns of text or dates are labels. It computes
    in float64 on the CPU, and changes no JAX setting.

    Args:
        table: A pandas, polars or Arrow frame, a dict of arrays, an array of shape (n, M, ...), a
            dict of ArviZ `loo` results, or the path of a text file, Parquet or a hub's folder.
        values: What the cells are: "log-density", "density" or "loss".
        target: Instead of `values`, what the cells predict: a column's name or an array, or a
            table or file to join. A published layout needs neither.
        loss: "squared", which is the default for numbers, "absolute", "log" for class
            probabilities, "zero-one" for labels, "crps" for samples, or a function
            `loss(prediction, target)`.
        models: The candidates, as names or glob patterns. By default, all.
        ignore: Those to leave out, in the same form.
        row_weights: A column's name or an array. Their scale does not matter.
        classes: The classes, in the order of the probabilities. By default, sorted.
        quantiles: The levels of cells of shape (n, M, K), under the weighted interval score.
        method: "gibbs", "bootstrap", "stacking", their mean "blend", "shrunk" for stacking that is
            pulled towards the Gibbs weights, "online" for ordered rows, or "auto", which is
            "shrunk" unless one of the first three is clearly better.
        eta: The inverse temperature. By default it is tuned for "gibbs", and 1 for "bootstrap".
        smoothing: How many rows' worth of pull the prior has.
        prior: "diversity", under which near copies share their mass; "balanced", under which
            exact ones do; "uniform"; or a mass for each name.
        families: A label for some names. Each family gets the same prior mass.
        max_models: The most candidates that may have weight.
        robust: Whether to set aside columns that are no forecasts, and pull back wild values.
        folds: Folds for the verdict, or 0 to skip it.
        ordered: Whether to train on earlier rows only. By default, if there are dates.
        gap: How many more rows to leave between ordered training and test rows.
        clusters: A column's name or an array, for rows that are not independent of each other.
        long: For a long table, its column of models and its column of values.
        output_type: Which of a hub's output types to weigh, if it has several.
        time: The column that says when each forecast was made.
        known: The column that says after when its outcome was known. By default, `time`.
        by: Columns whose groups get weights of their own, and count equally whatever their units.
        encoding: That of a text file.
        seed: Seeds the folds and the bootstrap.

    Examples:
        >>> table = {"a": [0.8, 0.8, 0.2], "a again": [0.8, 0.8, 0.2], "b": [0.2, 0.2, 0.8]}
        >>> report = weigh(table, values="density", method="stacking", smoothing=0)
        >>> print({name: round(weight, 3) for name, weight in report.weights.items()})
        {'a': 0.389, 'a again': 0.389, 'b': 0.222}
    """
    keywords = {name: value for name, value in locals().items() if name != "table"}
    return _weigh(table, *_options(keywords))


def combine(table: Any, *, since: Any = None, **keywords: Any) -> Any:
    """The combined forecast for each row, from the outcomes that were known at its time.

    It is both the backtest and the daily job, and keeps no state: append today's forecasts with no
    outcome, and ask for the rows since today. Recent outcomes count most. By default the weights
    are the mean of Gibbs weights, stacking and an online rule, and before any outcome is known
    they are the balanced prior.

    Args:
        table: As for `weigh`. Its rows need dates, `time` or `ordered=True`.
        since: The first time to forecast. By default, the table's first.
        **keywords: Those of `weigh`.

    Returns:
        A frame in the table's own layout and library. For a hub, it is a submission.

    Examples:
        >>> table = {"y": [1.0, 2.0, None], "good": [1.0, 2.0, 3.0], "poor": [3.0, 4.0, 5.0]}
        >>> print(combine(table, target="y", ordered=True)["prediction"].to_numpy().round(1))
        [2. 2. 3.]
    """
    return combined_frame(table, since, *_options(keywords))


@np.errstate(all="ignore")
def combined_frame(
    table: Any, since: Any, roles: Roles, settings: Settings, arrow: bool = False
) -> Any:
    """`combine`, whose result may be asked for as an Arrow table."""
    forecasts = read_forecasts(table, roles)
    problem, recipe = (
        as_problem(forecasts, roles.loss),
        recipe_for(forecasts, settings, backtest.PARTS),
    )
    if problem.times is None:
        raise ValueError(
            "combine needs to know when each forecast was made: add a column of dates, name one as "
            "time, or set ordered if the rows are in order of time"
        )
    _check_method(problem, settings)
    teaches, _ = scorable(problem, forecasts, recipe.masses)
    wanted = np.ones(len(problem), bool) if since is None else forecasts.since(since)
    if not wanted.any():
        raise ValueError(f"the table has no forecast since {since}")
    cells = np.full(problem.cells.shape[:2], np.nan)
    problem, rows = in_order(problem, forecasts, problem.present.any(1))
    with _threads(problem):
        flags = teaches[rows], wanted[rows]
        cells[rows] = backtest.backtest(
            problem, recipe, settings.method, *flags, settings.gap, _progress("round")
        )
    cells = cells[wanted].reshape(-1, *forecasts.cells.shape[2:])
    return forecasts.to_frame(np.flatnonzero(wanted), cells, arrow=arrow)


@np.errstate(all="ignore")
def _weigh(table: Any, roles: Roles, settings: Settings) -> Report:
    forecasts = read_forecasts(table, roles)
    problem, recipe = (
        as_problem(forecasts, roles.loss),
        recipe_for(forecasts, settings, assessment.PARTS),
    )
    _check_method(problem, settings)
    usable, left_out = scorable(problem, forecasts, recipe.masses)
    if not usable.any():
        raise ValueError(f"no row can be scored. {' '.join(on_rows_left_out(forecasts, left_out))}")
    problem, rows = in_order(problem, forecasts, usable)
    # A column that is wholly empty gets no prior mass, and so changes nothing.
    recipe = recipe._replace(masses=recipe.masses * problem.present.any(0))
    merged = merge_copies(recipe, fingerprints(problem.cells))
    with _threads(problem):
        found = assessment.assess(problem, merged, settings, _progress("fit"))
    return build_report(forecasts, settings, merged, found, rows, left_out)


def _options(keywords: dict[str, Any]) -> tuple[Roles, Settings]:
    roles = {each.name: keywords.pop(each.name) for each in fields(Roles) if each.name in keywords}
    if unknown := keywords.keys() - {each.name for each in fields(Settings)}:
        raise TypeError(f"weigh and combine have no keyword {min(unknown)!r}")
    return Roles(**roles), Settings(**keywords)


def _check_method(problem: Problem, settings: Settings) -> None:
    if settings.method in ("stacking", "shrunk") and not problem.kind.stacks:
        raise ValueError("stacking needs densities, or predictions under a loss that has a name")
    if problem.times is not None:
        return
    if settings.gap or settings.method == "online":
        who = "gap" if settings.gap else 'method "online"'
        raise ValueError(
            f"{who} needs rows in order of time: set ordered, or add a column of dates"
        )
    if not problem.kind.has_mixture and settings.eta is None:
        raise ValueError(
            "bare losses cannot tune eta on rows in no order. Give eta (1 is a usual choice), "
            "set ordered if the rows are in order of time, or give predictions and their target"
        )


def _threads(problem: Problem) -> threadpool_limits:
    return threadpool_limits(1 if problem.cells.size < THREADED_CELLS else None, "blas")


def _progress(noun: str) -> Callable[[list], Iterator]:
    """A count on standard error, which a terminal keeps on one line and then clears."""

    def counted(items: list) -> Iterator:
        shown, terminal = clock.monotonic(), sys.stderr is not None and sys.stderr.isatty()
        for number, item in enumerate(items, 1):
            if clock.monotonic() - shown >= QUIET_SECONDS:
                shown = clock.monotonic()
                line = f"gibbsjax: {noun} {number:,} of {len(items):,}"
                print(line, end="\r" if terminal else "\n", file=sys.stderr, flush=True)
            yield item
        if terminal:
            print(end=" " * 48 + "\r", file=sys.stderr, flush=True)

    return counted
