"""The roles of a wide table's columns, and the kinds of its cells."""

import numpy as np
import pandas as pd
import pytest
from sample_tables import DAYS, contents, daily, read, read_again, written

FRAME = daily()
PLAIN = FRAME.drop(columns="day")


@pytest.mark.parametrize(
    ("roles", "names"),
    [
        ({"models": "b*"}, ["b", "b[1]", "b1"]),
        ({"models": ["b[1]", "C"]}, ["c", "b[1]"]),
        ({"ignore": "b?"}, ["é 模型", "b", "c", "b[1]"]),
        ({"models": "b*", "ignore": ["b"]}, ["b[1]", "b1"]),
    ],
)
def test_models_and_ignore_are_names_or_else_patterns(roles, names):
    table = FRAME.assign(**{"b[1]": FRAME.c, "b1": FRAME.c})
    assert read(table, target="y", **roles).names == names


def test_columns_with_a_role_are_no_candidates():
    table = PLAIN.assign(w=np.arange(14.0), site=[7, 3] * 7, size=["s"] * 7 + ["l"] * 7, h=1)
    forecasts = read(table, target="y", row_weights="w", clusters="site", by=["size", "h"])
    assert (forecasts.names, forecasts.reading.by) == (["é 模型", "b", "c"], ("size", "h"))
    assert forecasts.row_weights.tolist() == list(range(14))
    assert (forecasts.clusters.codes.tolist(), forecasts.clusters.names) == ([0, 1] * 7, ["7", "3"])
    assert forecasts.groups.names == ["s, 1", "l, 1"]
    assert read_again(table[7:], forecasts).groups.names == ["l, 1"]
    assert read_again(PLAIN, forecasts).groups is None
    assert read(PLAIN, target="y", by=list(table["size"])).groups.names == ["s", "l"]


@pytest.mark.parametrize("label", [range(1, 15), range(45300, 45398, 7), range(20240101, 20240115)])
def test_a_counter_or_a_numeric_date_is_set_aside_and_passed_through(label):
    forecasts = read(PLAIN.assign(n=label), target="y")
    assert list(forecasts.set_aside) == ["n"]
    assert np.isnan(forecasts.cells[:, -1]).all()
    for own in (forecasts, read_again(PLAIN.assign(n=label), forecasts, ["c"])):
        assert written(own).n.tolist() == list(label)
    with pytest.raises(ValueError, match=r"'n' .* looks like a label"):
        read(PLAIN.assign(n=label), values="loss")


def test_a_name_matters_only_if_there_is_no_target():
    table = (10 * PLAIN).round().rename(columns={"c": "last_week"})
    forecasts = read(table, target="y")
    assert (forecasts.set_aside, forecasts.other_columns) == ({}, ("y",))
    assert (
        read({"y": range(9), "exact": range(9), "off": np.arange(9) + 0.5}, target="y").set_aside
        == {}
    )
    with pytest.raises(ValueError, match="list it in models"):
        read(table, values="loss")
    assert "last_week" in read(table, values="loss", models="*").names


def test_codes_are_labels():
    assert read(PLAIN.assign(state=["01", "06"] * 6 + ["US"] * 2), target="y").names[-1] == "c"


@pytest.mark.parametrize("case", [list("abcdefghijklmn"), range(14), DAYS])
def test_a_long_table_is_not_one_candidate(case):
    with pytest.raises(ValueError, match=r"long=\('model', 'value'\)"):
        read(PLAIN.assign(case=case).melt(["case", "y"], var_name="model"), target="y")
    assert (
        read(PLAIN[["y", "c"]].assign(case=case, shop=["a", "b"] * 7), target="y").names[0] == "c"
    )


def test_repeats_of_cross_validation_are_not_a_long_table():
    table = pd.concat([PLAIN.assign(run=name, c=PLAIN.c + i) for i, name in enumerate("xyz")])
    assert read(table, target="y").names == ["é 模型", "b", "c"]


def test_the_target_may_be_a_table_or_a_file(tmp_path):
    outcomes = pd.DataFrame({"day": DAYS.strftime("%d %b %Y"), "load": FRAME.y})[::-1]
    outcomes.to_csv(tmp_path / "outcomes.csv")
    for target in (outcomes, outcomes.to_dict("list"), str(tmp_path / "outcomes.csv")):
        assert contents(read(FRAME.drop(columns="y"), target=target)) == contents(
            read(FRAME, target="y")
        )
    forecasts = read(FRAME.drop(columns="y")[2:], target=outcomes[1:])
    assert np.isnan(forecasts.targets).tolist() == [False] * 11 + [True]
    assert "2 of 13" in forecasts.notes[0]


def test_quantiles_are_put_in_order():
    cells = np.array([[[3, 1, 2], [1, 3, 2]], [[3, np.nan, 2], [6, 4, 5]]])
    cells.flags.writeable = False
    forecasts = read(cells, target=[1, 2], quantiles=[0.9, 0.1, 0.5])
    want = [[[1, 2, 3], [1, 2, 3]], [[np.nan] * 3, [4, 5, 6]]]
    assert forecasts.reading.levels == (0.1, 0.5, 0.9)
    np.testing.assert_array_equal(forecasts.cells, want)
    np.testing.assert_array_equal(read_again(cells, forecasts).cells, want)
    assert ["lack a level" in forecasts.notes[0], "crossed" in forecasts.notes[1]] == [True, True]
    assert list(written(forecasts)) == ["prediction_0.1", "prediction_0.5", "prediction_0.9"]


def test_quantiles_may_have_a_column_each():
    table = {"y": [1, 2], "a_0.1": [0, 1], "a_0.9": [2, 3], "b_0.9": [4, 5], "b_0.1": [1, 1]}
    forecasts = read(table, target="y", quantiles=[0.1, 0.9])
    assert (forecasts.names, forecasts.notes) == (["a", "b"], [])
    assert read_again(table, forecasts).cells.tolist() == [[[0, 2], [1, 4]], [[1, 3], [1, 5]]]


def test_samples_and_a_loss_function_take_cells_unlike_the_target():
    cells = np.random.default_rng(0).normal(size=(5, 2, 7))
    assert read(cells, target=np.zeros(5), loss="crps").reading.kind == "samples"
    assert read(cells, target=np.zeros(5), loss=max).reading.kind == "point"


def test_a_new_table_needs_only_the_columns_that_have_weight():
    first = read(FRAME, target="y")
    new = read_again(FRAME[["c", "day"]].assign(B=None), first, ["b", "c"])
    np.testing.assert_array_equal(new.cells, np.c_[np.full(14, np.nan), FRAME.c])
    assert list(written(new)) == ["day", "prediction"]
    with pytest.raises(ValueError, match="lacks the columns 'b'"):
        read_again(FRAME[["c"]], first, ["b", "c"])
    with pytest.raises(ValueError, match="'c' must hold numbers"):
        read_again(FRAME.assign(c="x"), first)


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({}, "say what the cells are"),
        ({"values": "density", "target": "a"}, "not both"),
        ({"values": "density"}, "'a' has -1.0 in row 0, .* log densities"),
        ({"values": "log-density", "loss": "absolute"}, "needs a target"),
        ({"values": "loss", "quantiles": [0.5]}, "need a target"),
        ({"target": "a", "ignore": ["b"]}, "no columns of numbers"),
        ({"target": "a", "models": "z*"}, "models names 'z\\*'"),
        ({"target": "a", "clusters": [1, np.nan]}, "no label in row 1"),
        ({"target": "a", "row_weights": [1, -1]}, "row_weights has -1.0 in row 1"),
        ({"target": "a", "row_weights": [0, 0]}, "all 0"),
        ({"target": "a", "by": "c"}, "by names 'c'"),
        ({"target": "a", "time": ["x", "y"]}, "must hold dates or numbers"),
        ({"target": "a", "loss": "crps"}, "needs samples"),
        ({"target": "a", "quantiles": [0.1, 0.9]}, "each of 2 levels"),
        ({"target": "a", "quantiles": [10, 90]}, "between 0 and 1"),
        ({"target": "a", "output_type": "mean"}, "needs a hub's table"),
        ({"target": [1, 2, 3]}, "target has 3 rows"),
        ({"target": [1, np.inf]}, "infinite in row 1"),
        ({"target": [[1, 2], [3, 4]]}, "but each target"),
        ({"target": ["x", "y"], "loss": "squared"}, "must hold numbers"),
        ({"target": [0, 1], "loss": "log"}, "probabilities from 0 to 1"),
        ({"target": {"z": [1], "y": [2]}}, "cannot be matched"),
    ],
)
def test_a_wrong_argument_is_named(roles, message):
    with pytest.raises(ValueError, match=message):
        read({"a": [-1, 0.5], "b": [0.2, 0.3]}, **roles)
