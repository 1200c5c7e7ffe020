"""A column of log densities, in the form that ArviZ compares."""

import xarray
from arviz_stats.utils import ELPDDataLOO


def loo_result(column):
    pointwise = xarray.DataArray(column, dims="row")
    return ELPDDataLOO(
        elpd=column.sum(),
        se=column.std() * len(column) ** 0.5,
        p=0.0,
        n_samples=1000,
        n_data_points=len(column),
        scale="log",
        warning=False,
        good_k=0.7,
        elpd_i=pointwise,
        pareto_k=0 * pointwise,
    )
