"""Frames, dicts and arrays: the same forecasts from each, and each library's own frame back."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sample_tables import DAYS, contents, daily, probabilities, read, read_again, written

FRAME = daily()
PLAIN = FRAME.drop(columns="day")

CONTAINERS = {
    "an index of dates": lambda: FRAME.set_index("day")[::-1],
    "an index with a zone": lambda: PLAIN.set_index(DAYS.tz_localize("Europe/Paris")),
    "a level of an index": lambda: FRAME.assign(county=range(14)).set_index(["county", "day"]),
    "nullable types": FRAME.convert_dtypes,
    "Arrow's types": lambda: FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda: FRAME.astype(object),
    "decimals": lambda: FRAME.assign(c=FRAME.c.astype(str).map(Decimal)),
    "text": lambda: FRAME.astype(str),
    "a duration": lambda: FRAME.assign(lead=pd.to_timedelta(range(14), "h")),
    "lists of labels": lambda: FRAME.assign(tags=[["a"], ["b", "c"]] * 7),
    "intervals": lambda: FRAME.assign(band=pd.cut(FRAME.y, 3)),
    "polars": lambda: pl.from_pandas(FRAME),
    "lazy polars": lambda: pl.from_pandas(FRAME).lazy(),
    "Arrow": lambda: pa.Table.from_pandas(FRAME),
    "lists": lambda: FRAME.to_dict("list"),
    "lists with None": lambda: pa.Table.from_pandas(FRAME).to_pydict(),
    "series of polars": lambda: pl.from_pandas(FRAME).to_dict(),
    "records": lambda: FRAME.to_records(index=False),
}


@pytest.mark.parametrize("form", CONTAINERS)
def test_every_container_gives_the_same_forecasts(form):
    assert contents(read(CONTAINERS[form](), target="y")) == contents(read(FRAME, target="y"))


@st.composite
def frames(draw):
    """A table with a target of numbers or classes, labels of several types, and gaps."""
    rows, rng = draw(st.integers(8, 30)), np.random.default_rng(draw(st.integers(0, 99)))
    labels = np.arange(rows) % 3
    classes = np.array(draw(st.sampled_from([["a b", "none", "é"], [1, 2, 3], [0.5, 1.5, 10]])))
    kind = draw(st.sampled_from(["point", "classes", "votes"]))
    if kind == "point":
        table = dict(
            zip("yab", rng.normal(size=(3, rows)) * 10.0 ** draw(st.integers(-20, 20)), strict=True)
        )
    elif kind == "votes":
        table = {"y": classes[labels], **{m: rng.choice(classes, rows) for m in "ab"}}
    else:
        cells = probabilities(labels, 3, (3, 2))
        table = {f"{m}_{c}": x[:, i] for m, x in cells.items() for i, c in enumerate(classes)}
        table["y"] = classes[labels]
    frame = pd.DataFrame(table)
    for name in draw(st.sets(st.sampled_from(list(frame)))):
        frame[name] = frame[name].mask(frame.index == draw(st.integers(0, rows - 1)))
    groups = draw(
        st.sampled_from([["01", "NA"], [True, False], [2**60, 2**60 + 1], [1.0, 2.5], DAYS[:2]])
    )
    frame["group"] = [groups[i % 2] for i in range(rows)]
    frame["when"] = pd.date_range(
        "2024-03-30", periods=rows, freq="7h", tz=draw(st.sampled_from([None, "CET"]))
    )[::-1]
    frame["share"] = rng.random(rows)
    roles = {"target": "y", "by": "group", "time": "when", "row_weights": "share"}
    return frame, roles | {"loss": "zero-one" if kind == "votes" else None}


@given(frames(), st.booleans())
def test_a_frame_its_csv_and_its_parquet_file_are_read_alike(tmp_path_factory, example, index):
    (frame, roles), folder = example, tmp_path_factory.getbasetemp()
    frame = frame.set_index("when") if index else frame
    frame.to_csv(folder / "alike.csv", index=index)
    frame.to_parquet(folder / "alike.parquet")
    want = contents(read(frame, **roles))
    for name in ("alike.csv", "alike.parquet"):
        assert contents(read(folder / name, **roles)) == want


@pytest.mark.parametrize("shape", [(9, 3), (9, 3, 4, 2)])
def test_an_array_is_not_copied(shape):
    cells = np.random.default_rng(0).normal(size=shape)
    cells.flags.writeable = False
    forecasts = read(cells, target=cells[:, 0])
    assert forecasts.cells is cells
    assert read_again(cells, forecasts).cells is cells
    np.testing.assert_array_equal(read_again(cells, forecasts, ["2", "0"]).cells, cells[:, [2, 0]])
    with pytest.raises(ValueError, match="more than were weighed"):
        read_again(np.concatenate([cells, cells], 1), forecasts)


def test_a_masked_cell_is_missing():
    cells = np.ma.masked_equal([[1, 2], [3, 9]], 9)
    np.testing.assert_array_equal(read(cells, values="loss").cells, [[1, 2], [3, np.nan]])


def test_a_data_array_keeps_its_names_and_its_dates():
    coordinates = {"day": DAYS, "model": list(FRAME)[2:]}
    forecasts = read(xr.DataArray(FRAME.iloc[:, 2:], coordinates), target=FRAME.y.to_numpy())
    assert contents(forecasts) == contents(read(FRAME, target="y"))


def test_rows_are_matched_by_label():
    shuffled, want = PLAIN.sample(frac=1, random_state=0), contents(read(PLAIN, target="y"))
    for target in (shuffled["y"], shuffled[["y"]]):
        assert contents(read(PLAIN.drop(columns="y"), target=target)) == want
    columns = {"y": PLAIN["y"]} | {name: shuffled[name] for name in PLAIN.columns[1:]}
    assert contents(read(columns, target="y")) == want
    with pytest.raises(ValueError, match="only one has the label 14"):
        read(PLAIN.drop(columns="y"), target=PLAIN["y"].set_axis(range(1, 15)))


def test_a_frame_with_no_keys_is_a_target_of_several_columns():
    cells = np.random.default_rng(0).normal(size=(9, 2, 3))
    np.testing.assert_array_equal(
        read(cells, target=pd.DataFrame(cells[:, 0])).targets, cells[:, 0]
    )


def test_a_null_among_lists_is_a_missing_cell():
    columns = {"a": [[0.2, 0.8], None, [0.6, 0.4]], "b": [[0.5, 0.5]] * 3}
    for table in (columns, pd.DataFrame(columns), pa.table(columns), pl.DataFrame(columns)):
        cells = read(table, target=[1, 1, 0], loss="log").cells
        np.testing.assert_array_equal(cells[:, 0], [[0.2, 0.8], [np.nan] * 2, [0.6, 0.4]])
    with pytest.raises(ValueError, match="differ in length"):
        read(pa.table({"a": [[0.2, 0.8], [1.0]]}), target=[1, 0], loss="log")


@pytest.mark.parametrize("shape", [(2, 25_001), (10**9, 3), (10**6, 10, 1000)])
def test_a_table_past_the_limits_is_refused_before_it_is_copied(shape):
    with pytest.raises(ValueError, match="limit"):
        read(np.broadcast_to(np.float32(0), shape), values="loss")


def test_pandas_gets_its_index_and_its_types_back():
    labels = {"town": pd.Categorical(list("ab") * 7), "order": pd.array([2**60 + 1, None] * 7)}
    table = FRAME.assign(**labels).set_index("day")
    frame = read(table, target="y", ignore="order").to_frame(
        np.array([3, 0]), np.array([1.0, np.nan])
    )
    want = table[["y", "town", "order"]].iloc[[3, 0]].assign(prediction=[1, np.nan])
    pd.testing.assert_frame_equal(frame, want)


def test_other_libraries_get_their_own_frames_back(tmp_path):
    table = pl.from_pandas(FRAME).with_columns(town=pl.lit("a", pl.Enum(["b", "a"])))
    want = table.select("day", "y", "town", prediction="é 模型")
    assert written(read(table, target="y")).equals(want)
    assert written(read(table, target="y")).schema == want.schema
    assert written(read(table.to_arrow(), target="y")).to_pydict() == want.to_dict(as_series=False)
    FRAME.assign(code="007").to_csv(tmp_path / "t.csv", index=False)
    frame = written(read(tmp_path / "t.csv", target="y", ignore="code"))
    assert (frame.y.tolist(), frame.code[0]) == (FRAME.y.tolist(), "007")


def test_the_combination_takes_no_name_that_is_in_use():
    frame = written(read(PLAIN.assign(prediction="x"), target="y"))
    assert list(frame) == ["y", "prediction", "combined prediction"]
