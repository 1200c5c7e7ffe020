"""Hubs' tables and folders, and their target data."""

from itertools import product

import numpy as np
import pandas as pd
import public_tables
import pytest
from sample_tables import contents, read, read_again, written

ROUNDS = pd.date_range("2025-01-04", periods=3, freq="7D")
WEEK = pd.Timedelta(days=7)


def hub(output_type="quantile", parts=(0.1, 0.5, 0.9), target="cases"):
    """A forecast is 100 * its horizon + 10 * its model + its part."""
    rows = [
        (
            model,
            str(day.date()),
            target,
            horizon,
            place,
            str((day + horizon * WEEK).date()),
            output_type,
            part,
            100.0 * horizon + 10 * m + k,
        )
        for (m, model), day, horizon, place, (k, part) in product(
            enumerate(["a-x", "b-y"]), ROUNDS, (0, 1), ("01", "US"), enumerate(parts)
        )
    ]
    tasks = ["reference_date", "target", "horizon", "location", "target_end_date"]
    return pd.DataFrame(
        rows, columns=["model_id", *tasks, "output_type", "output_type_id", "value"]
    )


HUB = hub()
TASKS = HUB.drop_duplicates(["reference_date", "horizon", "location"])
ORACLE = pd.DataFrame(
    [
        (place, str(day.date()), "cases", 10 * day.day + i)
        for day in ROUNDS
        for i, place in enumerate(["01", "US"])
    ],
    columns=["location", "target_end_date", "target", "oracle_value"],
)
OUTCOMES = TASKS.merge(ORACLE, how="left").oracle_value


def test_a_hub_needs_only_its_outcomes():
    forecasts = read(HUB, target=ORACLE)
    assert (forecasts.names, forecasts.reading.levels) == (["a-x", "b-y"], (0.1, 0.5, 0.9))
    want = 100 * TASKS.horizon.to_numpy()[:, None, None] + np.array([[0, 1, 2], [10, 11, 12]])
    np.testing.assert_array_equal(forecasts.cells, want)
    np.testing.assert_array_equal(forecasts.targets, OUTCOMES)
    np.testing.assert_array_equal(forecasts.times, np.repeat(range(3), 4))
    np.testing.assert_array_equal(forecasts.known - forecasts.times, TASKS.horizon)
    assert (forecasts.groups.names, forecasts.groups_are_unrelated) == (["cases"], True)
    assert forecasts.series is None


TARGET_DATA = {
    "typed dates": ORACLE.assign(target_end_date=pd.to_datetime(ORACLE.target_end_date)),
    "empty columns": ORACLE.assign(output_type="quantile", output_type_id=None, horizon="NA"),
    "a time series": ORACLE.rename(
        columns={"target_end_date": "date", "oracle_value": "observation"}
    ).assign(rate=0.5),
    "versions": pd.concat(
        [ORACLE.assign(as_of="2025-03-01"), ORACLE.assign(as_of="2025-02-01", oracle_value=0)]
    ),
    "several types": pd.concat(
        [
            ORACLE.assign(output_type=x, oracle_value=ORACLE.oracle_value * (x != "cdf"))
            for x in ("mean", "cdf", "sample")
        ]
    ),
    "another target by horizon": pd.concat(
        [ORACLE, ORACLE.assign(target="trend", horizon=1, oracle_value=0)]
    ),
}


@pytest.mark.parametrize("form", TARGET_DATA)
def test_target_data_in_its_published_forms(form):
    np.testing.assert_array_equal(read(HUB, target=TARGET_DATA[form]).targets, OUTCOMES)


def test_a_location_that_lost_its_zero_still_matches():
    outcomes = ORACLE[ORACLE.location == "01"].astype({"location": int})
    np.testing.assert_array_equal(read(HUB, target=outcomes).targets[::2], OUTCOMES[::2])


def test_the_output_is_a_submission():
    table = HUB.drop(index=[0, 1, 2])
    forecasts = read(table, target=ORACLE, models=["a-x", "b-y"])
    want = (
        table[table.model_id == "a-x"].assign(model_id="gibbsjax-ensemble").reset_index(drop=True)
    )
    for own in (forecasts, read_again(table, forecasts)):
        pd.testing.assert_frame_equal(written(own), want, check_dtype=False)


def test_a_folder_of_files_that_differ_in_form(tmp_path):
    for (model, day), part in HUB.groupby(["model_id", "reference_date"]):
        (folder := tmp_path / "model-output" / model).mkdir(parents=True, exist_ok=True)
        part, stem = part.drop(columns="model_id"), folder / f"{day}-{model}"
        if model == "a-x":
            part.to_csv(f"{stem}.csv", index=False, quoting=1)
        else:
            part.iloc[:, ::-1].to_parquet(f"{stem}.parquet")
    (tmp_path / "model-output" / "README.md").write_text("Submissions")
    with pytest.raises(ValueError, match="need their outcomes"):
        read(tmp_path)
    (tmp_path / "target-data").mkdir()
    ORACLE.to_csv(tmp_path / "target-data" / "oracle-output.csv", index=False)
    for path in (tmp_path, tmp_path / "model-output"):
        assert contents(read(path)) == contents(read(HUB, target=ORACLE))
    assert written(read(tmp_path)).location[0] == "01"
    HUB[:2].assign(value=["1.5", "?"]).drop(columns="model_id").to_csv(
        folder / "late.csv", index=False
    )
    with pytest.raises(ValueError, match=r"late.csv, data row 2 has '\?'"):
        read(tmp_path)


def test_one_output_type_is_read():
    table = pd.concat([HUB, hub("mean", [None]), hub("median", [None]), hub("sample", [1, 2])])
    mean, median = (read(table, target=ORACLE, output_type=x) for x in ("mean", "median"))
    assert (mean.reading.kind, median.reading.levels) == ("point", (0.5,))
    for forecasts in (mean, median):
        frame = written(read_again(table, forecasts))
        assert (list(frame), frame.value.tolist()) == (list(HUB), [0, 0, 100, 100] * 3)
        assert frame.output_type_id.isna().all()
    for output_type, message in [
        (None, "Pick one"),
        ("sample", "must be one of"),
        ("pmf", "has only"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(table, target=ORACLE, output_type=output_type)


def test_each_target_keeps_its_own_classes():
    trend, peak = (
        hub("pmf", ["up", "down"], "trend"),
        hub("pmf", ["jan", "feb", "mar", "apr"], "peak"),
    )
    table = pd.concat([trend.assign(value=0.5), peak.assign(value=0.25)])
    oracle = pd.concat(
        ORACLE.assign(
            target="trend", output_type="pmf", output_type_id=x, oracle_value=int(x == "up")
        )
        for x in ("up", "down")
    )
    forecasts = read(table, target=oracle)
    assert set(forecasts.reading.labels(forecasts.targets)) == {"up", None}
    frame = written(forecasts)
    assert frame.groupby("target").output_type_id.agg(set).to_dict() == {
        "trend": {"up", "down"},
        "peak": {"jan", "feb", "mar", "apr"},
    }


def test_a_horizon_with_no_end_date_still_delays_the_outcome():
    forecasts = read(HUB.merge(ORACLE, how="left").drop(columns="target_end_date"))
    np.testing.assert_array_equal(forecasts.targets, OUTCOMES)
    np.testing.assert_array_equal(forecasts.known - forecasts.times, TASKS.horizon)


@pytest.mark.parametrize(
    ("output_type", "tasks", "scored"), [("quantile", 70, 48), ("pmf", 60, 48)]
)
def test_a_real_folder(output_type, tasks, scored):
    forecasts = read(public_tables.path("hubs/sample"), output_type=output_type)
    assert (forecasts.cells.shape[:2], np.isfinite(forecasts.targets).sum()) == ((tasks, 3), scored)


def test_a_real_season_gives_the_published_score_of_its_ensemble():
    outcomes = public_tables.path("hubs/covid-2024-25-oracle-output.csv")
    forecasts = read(
        public_tables.path("hubs/covid-2024-25.parquet"),
        target=outcomes,
        models="CovidHub-ensemble",
    )
    errors = forecasts.targets[:, None] - forecasts.cells[:, 0]
    levels = np.array(forecasts.reading.levels)
    assert 2 * np.nanmean(errors * (levels - (errors < 0))) == pytest.approx(28.035, abs=1e-3)


def test_each_target_keeps_its_own_levels():
    table = pd.concat([HUB, hub(parts=[0.1, 0.9], target="deaths")], ignore_index=True)
    forecasts = read(table, target=ORACLE)
    assert forecasts.cells[-1].tolist() == [[100, 100.5, 101], [110, 110.5, 111]]
    want = table[table.model_id == "a-x"].assign(model_id="gibbsjax-ensemble")
    pd.testing.assert_frame_equal(written(forecasts), want.reset_index(drop=True))
    assert written(read_again(table[72:], forecasts)).value.tolist() == want.value[36:].tolist()
