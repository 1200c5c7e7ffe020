"""The frames of Nixtla's `cross_validation` and `predict`."""

import numpy as np
import pandas as pd
import public_tables
import pytest
from sample_tables import read, read_again, written

DAYS = pd.date_range("2024-01-01", periods=7)
POINTS = pd.DataFrame(
    [
        (name, DAYS[cutoff + step], DAYS[cutoff])
        for name in (3, 8)
        for cutoff in (0, 2, 4)
        for step in (1, 2)
    ],
    columns=["unique_id", "ds", "cutoff"],
).assign(y=np.arange(12) ** 1.5, A=np.arange(12) + 0.5, B=np.arange(12) + 1.5)
BOUNDS = {
    f"{m}-{side}-90": POINTS[m] + step for m in "AB" for side, step in (("lo", -2), ("hi", 2))
}
INTERVALS = POINTS.assign(**BOUNDS)


@pytest.mark.parametrize("table", [POINTS, POINTS.set_index("unique_id")])
def test_an_outcome_trains_the_cutoffs_from_its_own_date_on(table):
    forecasts = read(table)
    assert (forecasts.names, forecasts.series.names) == (["A", "B"], ["3", "8"])
    trains = np.maximum(forecasts.times, forecasts.known)[:, None] < forecasts.times
    np.testing.assert_array_equal(trains, POINTS.ds.to_numpy()[:, None] <= POINTS.cutoff.to_numpy())
    pd.testing.assert_frame_equal(
        written(forecasts), table.drop(columns="B").rename(columns={"A": "gibbsjax"})
    )


def test_intervals_belong_to_their_model():
    forecasts = read(INTERVALS)
    assert (forecasts.names, forecasts.reading.levels) == (["A", "B"], (0.05, 0.5, 0.95))
    assert forecasts.cells[0].tolist() == [[-1.5, 0.5, 2.5], [-0.5, 1.5, 3.5]]
    new = INTERVALS.drop(columns=["cutoff", "y"])
    frame = written(read_again(new, forecasts, ["B"]))
    want = new[["unique_id", "ds", "B", "B-lo-90", "B-hi-90"]]
    pd.testing.assert_frame_equal(frame, want.rename(columns=lambda x: x.replace("B", "gibbsjax")))
    with pytest.raises(ValueError, match="lacks the columns 'B-hi-90'"):
        read_again(new.drop(columns="B-hi-90"), forecasts)


def test_points_are_weighed_if_a_loss_is_given_or_few_models_have_intervals():
    for forecasts in (read(INTERVALS, loss="squared"), read(INTERVALS.iloc[:, :-2])):
        np.testing.assert_array_equal(forecasts.cells, POINTS[["A", "B"]])
        assert list(written(read_again(INTERVALS, forecasts))) == [*POINTS.columns[:4], "gibbsjax"]
    assert "no intervals" in read(INTERVALS.assign(C=POINTS.A)).set_aside["C"]


def test_a_model_is_left_out_with_all_its_columns():
    for roles in ({"ignore": "A"}, {"ignore": "A*"}, {"models": "B"}):
        forecasts = read(INTERVALS, **roles)
        assert (forecasts.names, len(forecasts.reading.levels)) == (["B"], 3)


def test_forecasts_with_no_cutoff_come_after_all_others():
    today = POINTS[:1].assign(ds=DAYS[-1] + pd.Timedelta(days=1)).drop(columns=["cutoff", "y"])
    forecasts = read(pd.concat([POINTS, today]))
    assert (forecasts.known[:-1] < forecasts.times[-1]).all()
    assert forecasts.since(DAYS[-1]).tolist() == [False] * 12 + [True]


def test_a_repeated_key_is_refused():
    with pytest.raises(ValueError, match="row 0 and row 12 are both for unique_id '3'"):
        read(pd.concat([POINTS, POINTS[:1]], ignore_index=True))


def test_real_frames_whose_quantiles_cross():
    forecasts = read(public_tables.path("nixtla/cv_df.csv"))
    new = read_again(public_tables.path("nixtla/fcst_df.csv"), forecasts)
    assert forecasts.names == ["AutoNHITS", "AutoTFT", "AutoDeepAR"]
    endings = ["-lo-90", "-lo-80", "", "-median", "-hi-80", "-hi-90"]
    assert (np.diff(written(new)[[f"gibbsjax{x}" for x in endings]]) >= 0).all()
