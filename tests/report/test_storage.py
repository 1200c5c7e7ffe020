"""Reports as JSON, in this format and in the one before."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reports import hostile_report, made_report

import gibbsjax as gj

FORMAT_1 = sorted(Path(__file__).with_name("format_1").glob("*.json"))


@pytest.mark.parametrize(
    "report",
    [
        hostile_report(),
        made_report(
            {"a": 0.1, "inf": math.inf},
            weights={"a": 1.0, "inf": 0.0},
            error=math.inf,
            eta=None,
            metrics={"a": {"auc": 1 / 3}},
        ),
    ],
)
def test_json_is_strict_and_reads_back_exactly(report):
    text = report.to_json()
    data = json.loads(text, parse_constant=pytest.fail)
    assert (data["format"], data["weights"]) == (2, report.weights)
    assert gj.Report.from_json(text) == report
    assert gj.Report.from_json(text.encode()).to_json() == text


def test_there_is_room_for_later_fields():
    data = json.loads(made_report().to_json())
    del data["coverage"]
    assert gj.Report.from_json(json.dumps(data | {"later": 1})) == made_report()


@pytest.mark.parametrize("file", FORMAT_1, ids=lambda file: file.stem)
def test_format_1_opens_whole_and_predicts_as_it_did(file):
    stored = json.loads(file.read_text())
    report = gj.Report.from_json(json.dumps(stored["report"]))
    rewritten = json.loads(report.to_json())
    assert {key: rewritten[key] for key in stored["report"]} == stored["report"] | {"format": 2}

    table = {name: np.array(column, float) for name, column in stored["table"].items()}
    for own in report, gj.Report.from_json(report.to_json()):
        assert_allclose(own.predict(table), np.array(stored["predicted"], float), rtol=1e-14)
    assert str(report.details()).startswith("Use" if report.comparison else "No verdict")
    assert len(report.plot().axes[1].patches) == len(report.to_frame("pyarrow")) == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "Upgrade"),
        ({"log_weights": None}, "'log_weights' is missing"),
        ({"reading": {}}, "'reading' is missing"),
        ({"eta_range": [1.0]}, "'eta_range' is missing or has the wrong type"),
        ({"weights": {"a": 1, "b": 0, "c": 0}}, "'a' disagree"),
        ({"weights_by": {"north": {"a": 1}}}, "name other models"),
        ({"values": "other"}, "damaged"),
    ],
)
def test_a_damaged_report_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        gj.Report.from_json(json.dumps(json.loads(made_report().to_json()) | change))


@pytest.mark.parametrize("text", ["", "[]", '{"weights": {}}', "[" * 100_000], ids=len)
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="report"):
        gj.Report.from_json(text)
