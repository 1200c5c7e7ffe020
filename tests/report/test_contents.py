"""What a report says, as text, as HTML and as a frame."""

import re
from xml.etree import ElementTree

import pytest
from reports import HOSTILE, hostile_report, large_report, made_report

import gibbsjax as gj
from gibbsjax.report.formatting import numbers


def tables(page):
    """Each HTML table, as a dict of rows by their first cell, each a dict by heading."""
    found = []
    for table in ElementTree.fromstring(page._repr_html_()).iter("table"):
        head, *rows = ([cell.text or "" for cell in row] for row in table.iter("tr"))
        found.append({row[0]: dict(zip(head[1:], row[1:], strict=True)) for row in rows})
    return found


def test_the_leaderboard_in_text_and_html():
    report = made_report({"b": 121.0, "a": 100.0}, weights={"b": 0.25, "a": 0.75})
    (board,) = tables(report)
    assert list(board) == ["a", "b"]
    assert board["a"] == {"RMSE": "10.00", "vs best": "", "± s.e.": "", "weight": "75.0%"}
    assert board["b"] == {"RMSE": "11.00", "vs best": "+1.0", "± s.e.": "0.20", "weight": "25.0%"}
    assert re.search(r"^b +11.00 +\+1.0 +0.20 +25.0%$", str(report), re.MULTILINE)


def test_columns_that_only_some_tables_have():
    metrics = {"a": {"accuracy": 0.9, "auc": 0.95}, "b": {"elpd": -31.26, "high_pareto_k": 2.0}}
    board = tables(made_report(metrics=metrics, rows=203))[0]
    assert {"accuracy": "90.0%", "AUC": "0.950", "missing": "3"}.items() <= board["a"].items()
    assert {"accuracy": "", "elpd": "-31.3", "high k": "2"}.items() <= board["b"].items()


def test_the_order_of_the_sections():
    report = made_report(
        single=104.0,
        notes=("Look out.", "By the way."),
        warnings=("Look out.",),
        coverage={"90%": 0.875},
        weights_by={"north": {"a": 0.1, "b": 0.9, "c": 0.0}},
    )
    parts = ["Use the", "Look out.", "Leaderboard", "hindsight", "87.5%", "b 90.0%, a 10.0%\n"]
    places = [str(report).index(part) for part in [*parts, "By the way."]]
    assert places == sorted(places)
    assert str(report).count("Look out.") == 1
    assert "hindsight" not in str(made_report(single=100.0))


@pytest.mark.parametrize(
    ("sizes", "shown"), [([20, 50], ["20%", "50%"]), (range(10, 99, 10), ["50%", "80%", "90%"])]
)
def test_of_many_intervals_the_usual_ones_are_shown(sizes, shown):
    coverage = tables(made_report(coverage={f"{size}%": 0.5 for size in sizes}))[1]
    assert list(coverage["held-out outcomes inside"]) == shown


def test_details_are_kept_out_of_the_summary():
    report = made_report(eta_unit=200.0)
    for detail in "eta = 0.25 is pinned down", "units of 200", "oracle bound", "best-single":
        assert detail in str(report.details())
        assert detail not in str(report)
    assert tables(report.details())[1]["auto (verdict)"]["vs best"] == "-1.0"


@pytest.mark.parametrize(("uniform_mass", "shown"), [(0.8, True), (0.601, False)])
def test_the_audit_is_shown_if_copies_changed_the_weights(uniform_mass, shown):
    copies = {"a": "a", "b": "a", "c": "c"}
    audit = {
        "a": gj.Audit(("a", "b"), 0.5, 0.6, 150.0, 2 / 3, uniform_mass, 140.0),
        "c": gj.Audit(("c",), 0.5, 0.4, 150.0, 1 / 3, 1 - uniform_mass, 160.0),
    }
    report = made_report(copies=copies, groups=copies, audit=audit)
    assert ("would move 20.0% of the Gibbs weight" in " ".join(str(report).split())) == shown
    assert ("Duplicates" in str(report)) == shown


def test_it_is_short_with_many_models_and_still_lists_the_heaviest():
    report = large_report()
    assert len(str(report).splitlines()) < 25
    assert len(str(report.details()).splitlines()) < 55
    board = tables(report)[0]
    assert board["model 5000"]["weight"] == board["19,989 more"]["weight"] == "50.0%"


def test_users_text_stays_text():
    page = hostile_report().details()
    assert "\x1b" not in str(page) + page._repr_html_()
    assert all(f"\n{name} " in str(page) for name in HOSTILE[1:])
    assert set(HOSTILE[1:]) < set(tables(page)[0])
    assert "<script>" not in page._repr_html_()
    assert "模型\u3000می\u200cشود" in str(made_report({"模型\u3000می\u200cشود": 1.0}))


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([0.99999, 12.5], ["1.000", "12.500"]),
        ([0.0, -2.5e-7, float("inf")], ["0", "-2.5e-07", "inf"]),
        ([1.00001, 1.00002], ["1.00001", "1.00002"]),
        ([1.0, 1.0 + 1e-12], ["1.000", "1.000"]),
    ],
)
def test_numbers(values, texts):
    assert numbers(values) == texts


@pytest.mark.parametrize("backend", [None, "polars"])
def test_the_frame_has_a_row_for_each_model(backend):
    report = made_report(metrics={"b": {"accuracy": 0.5}})
    frame = report.to_frame(backend)
    assert dict(zip(frame["name"], frame["weight"], strict=True)) == report.weights
    assert (list(frame["loss"]), frame["accuracy"][1]) == ([100, 121, 144], 0.5)
