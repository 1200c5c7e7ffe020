"""ArviZ's results, as objects with the attributes that it documents."""

from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from sample_tables import read

TABLE = -np.random.default_rng(0).random((12, 2))
A, B = (xr.DataArray(x.reshape(4, 3), {"school": list("abcd"), "year": [1, 2, 3]}) for x in TABLE.T)


def result(**attributes):
    return SimpleNamespace(**{"scale": "log", "warning": False} | attributes)


def test_results_are_aligned_by_their_coordinates_and_keep_their_figures():
    first = result(elpd_i=A, p=2.5, pareto_k=np.array([0.6, 0.4, 1.2]), good_k=0.5)
    second = result(loo_i=-2 * B[::-1].T, scale="deviance", warning=True, p_loo=3.0)
    forecasts = read({"a": first, "b": second}, clusters="school")
    np.testing.assert_array_equal(forecasts.cells, TABLE)
    assert (forecasts.reading.kind, forecasts.times) == ("log-density", None)
    assert forecasts.clusters.names == list("abcd")
    assert forecasts.metrics == {
        "a": {"elpd": pytest.approx(A.sum().item()), "p_loo": 2.5, "high_pareto_k": 2},
        "b": {"elpd": pytest.approx(B.sum().item()), "p_loo": 3.0},
    }
    assert "estimates for 'b'" in forecasts.warnings[0]


@pytest.mark.parametrize("other", [B[:3], B.assign_coords(year=[1, 2, 4]), B.rename(year="term")])
def test_results_on_other_rows_are_refused(other):
    with pytest.raises(ValueError, match="'b'"):
        read({"a": result(elpd_i=A), "b": result(elpd_i=other)})


def test_the_error_says_what_to_call():
    fit = xr.DataTree.from_dict({"posterior": xr.Dataset({"mu": ("draw", [0.0, 1.0])})})
    summary, subsample = result(elpd=-3.0, elpd_i=None), result(elpd_i=A, subsample_size=4)
    for table in (fit, summary, {"a": fit}, {"a": summary}, {"a": subsample}):
        with pytest.raises(ValueError, match=r"loo\(.*pointwise=True"):
            read(table)
    with pytest.raises(ValueError, match="hold log densities"):
        read({"a": result(elpd_i=A)}, values="loss")


def test_leave_future_out_results_are_ordered_and_share_a_horizon():
    def future(horizon):
        return result(elpd_i=xr.DataArray(TABLE[:, 0], dims="time"), forecast_horizon=horizon)

    forecasts = read({"a": future(3), "b": future(3)})
    assert (forecasts.times.tolist(), forecasts.known[0]) == (list(range(12)), 2)
    for other in (future(1), future(None)):
        with pytest.raises(ValueError, match="same forecast_horizon"):
            read({"a": future(3), "b": other})
