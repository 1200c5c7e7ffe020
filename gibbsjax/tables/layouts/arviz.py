"""A dict of ArviZ's pointwise results, from `loo`, `loo_kfold` or `lfo_cv`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gibbsjax.options import Roles
from gibbsjax.tables.forecasts import Forecasts
from gibbsjax.tables.layouts import Layout, wide
from gibbsjax.tables.names import listed
from gibbsjax.tables.sources.containers import read_sheet
from gibbsjax.tables.sources.sheets import Sheet

# By ArviZ's name for a scale, what it multiplies log densities by.
_SCALES = {"log": 1, "negative_log": -1, "deviance": -2}
# What a result's pointwise values are called, since ArviZ 1.0 and before it.
_POINTWISE = ("elpd_i", "loo_i", "waic_i")
# ArviZ's limit on Pareto k, for results too old to carry their own.
_GOOD_K = 0.7


def open_results(table: Any, roles: Roles) -> Sheet | None:
    """The pointwise log densities, aligned by their coordinates."""
    if _is_fit(table) or _is_result(table):
        raise ValueError("give a dict with a result of az.loo(fit, pointwise=True) for each model")
    if not isinstance(table, Mapping):
        return None
    for name, value in table.items():
        if _is_fit(value):
            raise ValueError(
                f"{name!r} is a fit. Give az.loo(fit, pointwise=True) for each model, which needs "
                "the fit's log_likelihood group"
            )
    if not any(map(_is_result, table.values())):
        return None
    _check_horizons(table)
    columns, dimensions = {}, None
    for name, result in table.items():
        pointwise = _first(result, *_POINTWISE)
        if pointwise is None or getattr(result, "subsample_size", None):
            call = "lfo_cv" if _horizon(result) else "loo"
            raise ValueError(
                f"{name!r} must be the result of {call}(..., pointwise=True) on all rows"
            )
        dimensions = dimensions or pointwise.dims
        if set(pointwise.dims) != set(dimensions):
            raise ValueError(f"{name!r} has dimensions {pointwise.dims}, but others {dimensions}")
        columns[name] = pointwise.transpose(*dimensions).to_series() / _SCALES[result.scale]
    results = {str(name).strip(): result for name, result in table.items()}
    return replace(read_sheet(columns), origin="arviz", source=results)


def read(sheet: Sheet, roles: Roles) -> Forecasts:
    """Leave-future-out results are in order of time, and each row's outcomes end later."""
    if roles.values not in (None, "log-density") or roles.target is not None:
        raise ValueError(
            'ArviZ results hold log densities, so values must be "log-density", with no target'
        )
    roles = replace(roles, values="log-density")
    horizon = _horizon(next(iter(sheet.source.values())))
    if horizon and roles.ordered is None:
        roles = replace(roles, ordered=True)
    forecasts = wide.read(sheet, roles)
    results = {name: sheet.source[name] for name in forecasts.names}
    doubtful = [name for name, result in results.items() if result.warning]
    warning = f"ArviZ warned that its estimates for {listed(doubtful)} may be unreliable."
    if horizon and forecasts.times is not None and forecasts.known is None:
        forecasts = replace(forecasts, known=forecasts.times + horizon - 1)
    totals = np.nansum(forecasts.cells, 0).tolist()
    return replace(
        forecasts,
        reading=replace(forecasts.reading, layout="arviz"),
        metrics={name: _metrics(results[name], x) for name, x in zip(results, totals, strict=True)},
        warnings=[warning] if doubtful else [],
    )


def _is_fit(value: Any) -> bool:
    return type(value).__name__ in ("DataTree", "InferenceData")


def _is_result(value: Any) -> bool:
    is_series = hasattr(value, "dtype") and type(value).__name__ != "ELPDData"
    return not is_series and hasattr(value, "scale") and hasattr(value, "warning")


def _first(result: Any, *names: str) -> Any:
    return next((x for name in names if (x := getattr(result, name, None)) is not None), None)


def _horizon(result: Any) -> int | None:
    return getattr(result, "forecast_horizon", None)


def _check_horizons(results: Mapping) -> None:
    kinds = {_horizon(result): name for name, result in results.items()}
    if len(kinds) > 1:
        shown = [f"{name!r} has {horizon or 'none'}" for horizon, name in kinds.items()]
        raise ValueError(
            "leave-future-out results can be weighed only with others of the same "
            f"forecast_horizon, but {' and '.join(shown)}"
        )


def _metrics(result: Any, elpd: float) -> dict[str, float]:
    metrics = {"elpd": elpd}
    if (parameters := _first(result, "p_loo", "p_waic", "p")) is not None:
        metrics["p_loo"] = float(parameters)
    if (pareto_k := _first(result, "pareto_k")) is not None:
        limit = _first(result, "good_k") or _GOOD_K
        metrics["high_pareto_k"] = float((np.asarray(pareto_k) > limit).sum())
    return metrics


LAYOUT = Layout(
    "arviz", lambda sheet, roles: sheet.origin == "arviz", read, wide.read_new, open_results
)
