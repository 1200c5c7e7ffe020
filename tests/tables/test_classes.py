"""Class probabilities and hard labels: never averaged as numbers, and never in the wrong order."""

import numpy as np
import pandas as pd
import pytest
from sample_tables import probabilities, read, read_again, written

from gibbsjax.tables.forecasts import Reading
from gibbsjax.tables.reading import read_new

LABELS = np.arange(120) % 3
CELLS = probabilities(LABELS, 3)
HALVES = np.arange(120) % 2
SINGLE = {name: x[:, 1] for name, x in probabilities(HALVES, 2).items()}
LEVELS = ["low", "mid", "high"]


def flat(cells, classes, joiner="_"):
    return pd.DataFrame(
        {f"{m}{joiner}{c}": x[:, i] for m, x in cells.items() for i, c in enumerate(classes)}
    )


@pytest.mark.parametrize(
    ("target", "roles", "classes"),
    [
        (LABELS, {}, "0 1 2"),
        (LABELS + 1.0, {}, "1 2 3"),
        (np.array([2, 10, 30])[LABELS], {}, "2 10 30"),
        (np.array(["10", "2", "30"])[LABELS], {}, "10 2 30"),
        (np.array(["mild", "none", "severe"])[LABELS], {}, "mild none severe"),
        (np.array(["NA", "EU", "AS"])[LABELS], {"classes": ["NA", "EU", "AS"]}, "NA EU AS"),
        (pd.Categorical.from_codes(LABELS, LEVELS), {}, "low mid high"),
        (pd.Categorical(np.sort(LEVELS)[LABELS], LEVELS), {}, "high low mid"),
    ],
)
@pytest.mark.parametrize("loss", ["log", None])
def test_the_order_of_the_classes(target, roles, classes, loss):
    forecasts = read(CELLS, target=target, loss=loss, **roles)
    assert (forecasts.reading.kind, forecasts.reading.classes) == (
        "classes",
        tuple(classes.split()),
    )
    np.testing.assert_array_equal(forecasts.targets, LABELS)


@pytest.mark.parametrize(("unseen", "start"), [(0, 0), (3, 1)])
def test_labels_that_could_start_at_0_or_1_are_scored_both_ways(unseen, start):
    labels = LABELS + (unseen == 0)
    forecasts = read(probabilities(labels, 4), target=labels + start, loss="log")
    np.testing.assert_array_equal(forecasts.targets, labels)
    assert "clearly best" in forecasts.notes[0]
    with pytest.raises(ValueError, match="neither fits clearly better"):
        read(probabilities(labels, 4, [0, 0]), target=labels + start, loss="log")


def test_a_sorted_order_that_is_clearly_wrong_is_refused():
    with pytest.raises(ValueError, match="but do in the order 'low', 'mid', 'high'"):
        read(CELLS, target=np.array(LEVELS)[LABELS])


@pytest.mark.parametrize(
    "target", [HALVES, HALVES == 1, HALVES + 1, np.array(["no", "yes"])[HALVES]]
)
def test_a_single_probability_is_that_of_the_last_class(target):
    forecasts = read(SINGLE, target=target, loss="log")
    np.testing.assert_array_equal(forecasts.reading.labels(forecasts.targets), target)
    np.testing.assert_array_equal(forecasts.targets, HALVES)
    flipped = {name: 1 - column for name, column in SINGLE.items()}
    with pytest.raises(ValueError, match="clearly higher where the class is"):
        read(flipped, target=target, loss="log")
    assert read(flipped, target=target, classes=target[1::-1]).targets[0] == 1


def test_poor_probabilities_are_no_reason_to_refuse():
    rng = np.random.default_rng(0)
    left_out_mean = (HALVES.sum() - HALVES) / 119
    for cells in (SINGLE["ma"][:, None] ** 9 / 5, left_out_mean[:, None], rng.random((120, 500))):
        assert read(cells, target=HALVES, loss="log").reading.classes == ("0", "1")


def test_a_missing_label_stays_missing(tmp_path):
    target = pd.Categorical.from_codes(np.where(np.arange(120) < 60, HALVES, -1), ["no", "yes"])
    table = pd.DataFrame(SINGLE).assign(y=target)
    table.to_parquet(tmp_path / "t.parquet")
    table.to_csv(tmp_path / "t.csv", na_rep="None")
    for source in (table, tmp_path / "t.parquet", tmp_path / "t.csv"):
        assert np.isnan(read(source, target="y").targets).sum() == 60


@pytest.mark.parametrize("classes", [["cat", "dog", "wild_cat"], [0, 1, 10], [0.0, 1.0, 2.0]])
@pytest.mark.parametrize("joiner", ["_", ".", ""])
def test_flat_columns_need_no_keyword(classes, joiner):
    table = (
        flat(CELLS, classes, joiner)
        .iloc[:, ::-1]
        .assign(y=np.array(classes)[LABELS], fold=LABELS % 2)
    )
    forecasts = read(table, target="y")
    assert (forecasts.names, list(forecasts.set_aside)) == (["mc", "mb", "ma", "fold"], ["fold"])
    np.testing.assert_array_equal(forecasts.cells[:, 2], CELLS["ma"])
    np.testing.assert_array_equal(forecasts.targets, LABELS)
    frame = written(read_again(table.drop(columns="y"), forecasts, ["ma"]))
    assert list(frame) == ["fold", *(f"prediction_{c}".removesuffix(".0") for c in classes)]
    np.testing.assert_array_equal(frame.iloc[:, 1:], CELLS["ma"])


def test_flat_columns_may_have_a_class_that_never_occurred():
    table = flat(probabilities(2 * HALVES, 3), "abc").assign(y=np.array(list("ac"))[HALVES])
    forecasts = read(table, target="y", ignore="mb")
    assert (forecasts.reading.classes, forecasts.names) == (("a", "b", "c"), ["ma", "mc"])


def test_models_that_are_only_named_like_classes_stay_apart():
    table = {"m_0": SINGLE["ma"], "m_1": SINGLE["mb"], "y": HALVES}
    assert read(table, target="y", loss="log").names == ["m_0", "m_1"]


def test_a_column_that_is_no_probability_is_set_aside_but_a_slip_is_named():
    table = pd.DataFrame(SINGLE).assign(id=range(120), fold=LABELS, y=HALVES)
    forecasts = read(table, target="y", loss="log")
    assert list(forecasts.set_aside) == ["id", "fold"]
    assert np.isnan(forecasts.cells[:, 3:]).all()
    table.loc[[7, 9], "mb"] = 55.0
    with pytest.raises(ValueError, match=r"'mb' has 55.0 in row 7, .* from 0 to 1"):
        read(table, target="y", loss="log")


def voters(count=3):
    rng = np.random.default_rng(0)
    truth = np.arange(240) % count
    wrong = rng.integers(count, size=(2, 240))
    return truth, np.where(rng.random((2, 240)) < [[0.8], [0.6]], truth, wrong)


@pytest.mark.parametrize("classes", [LEVELS, [5, 10, 20], [False, True], [0.5, 1.5]])
def test_votes_go_in_and_come_out_as_labels(classes):
    truth, votes = voters(len(classes))
    names = np.array(classes)
    table = pd.DataFrame({"y": names[truth], "a": names[votes[0]], "b": names[votes[1]]})
    table = table.assign(id=range(100, 340), town="Nice", size=np.linspace(0, 1, 240))
    forecasts = read(table, target="y", loss="zero-one")
    assert (forecasts.names, list(forecasts.set_aside)) == (
        ["a", "b", "id", "size"],
        ["id", "size"],
    )
    labels = forecasts.reading.labels(forecasts.cells[:, 1])
    assert (labels.tolist(), labels.dtype.kind) == (table.b.tolist(), names.dtype.kind)
    assert written(forecasts).prediction.tolist() == table.a.tolist()
    assert pd.isna(forecasts.reading.labels(np.array([np.nan, 0]))).tolist() == [True, False]


def test_words_vote_with_no_keyword_and_may_name_a_new_class():
    truth, votes = voters()
    table = {"y": np.array(LEVELS)[truth], "a": np.array(LEVELS)[votes[0]]}
    new = read_again({"a": ["mid", "NA", "vast"]}, read(table, target="y"))
    assert new.reading.labels(new.cells[:, 0]).tolist() == ["mid", None, "vast"]
    with pytest.raises(ValueError, match=r"'a' has 'mid' in row 1, .* not among the classes"):
        read({"a": ["low", "mid"] + ["high"] * 20}, target=["high"] * 22, classes=["low", "high"])


@pytest.mark.parametrize("count", [3, 60])
def test_whole_numbers_that_could_be_classes_need_a_loss(count):
    truth, votes = voters(count)
    table = {"a": votes[0], "b": votes[1], "id": np.arange(240) ** 2}
    with pytest.raises(ValueError, match="classes or ratings"):
        read(table, target=truth)
    assert read(table, target=truth, loss="squared").reading.kind == "point"


def test_other_whole_numbers_are_points():
    rng = np.random.default_rng(0)
    (two, halves), (ratings, _) = voters(2), voters(5)
    counts = rng.poisson(40, (240, 3))
    for cells, target in [
        (halves.T, two),
        (counts[:, 1:], counts[:, 0]),
        (rng.normal(ratings, 0.3, (2, 240)).T, ratings),
    ]:
        assert read(cells, target=target).reading.kind == "point"


def test_an_old_report_knows_no_classes():
    new = read_new(CELLS, Reading(kind="classes"), ["mb"], weighed=CELLS, other_columns=())
    assert list(written(new)) == ["prediction_0", "prediction_1", "prediction_2"]


@pytest.mark.parametrize(
    ("table", "roles", "message"),
    [
        (CELLS, {"classes": [0, 1]}, "classes lists 2, but .* 3"),
        (CELLS, {"classes": [0, 1, 5]}, "the target has '2' in row 2"),
        (CELLS, {"classes": [0, 0, 1]}, "different classes"),
        (CELLS, {"classes": [0, 1, 2], "loss": "squared"}, "classes are scored by"),
        (CELLS, {"loss": "zero-one"}, "no column holds the target's classes"),
        (SINGLE, {"loss": "log"}, "target has the classes '0', '1', '2', but"),
        ({"a": CELLS["ma"] / 2}, {"loss": "log"}, "must sum to 1"),
        (flat(CELLS, [0, 1, 2]), {"loss": "squared"}, "hold class probabilities"),
    ],
)
def test_classes_that_do_not_fit_are_named(table, roles, message):
    with pytest.raises(ValueError, match=message):
        read(table, target=LABELS, **roles)
