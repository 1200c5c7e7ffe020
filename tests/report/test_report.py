"""The report as text, frame, picture and JSON, and the command line that prints it."""

import csv
import dataclasses
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from forecasts import log_densities, named, regression, weights
from numpy.testing import assert_allclose

import gibbsjax as gj
from gibbsjax import cli

STORED = Path(__file__).with_name("report_format_1.json")
HOSTILE = ["\x1b[2Jclear", "[bold]x[/]", "<script>", r"$\nothing$", "inf"]


@pytest.fixture(scope="module")
def report():
    table = dict(zip(HOSTILE, log_densities().T, strict=True))
    return gj.weigh(table, values="log-density", prior=dict(zip(HOSTILE, range(5), strict=True)))


@pytest.fixture
def table_file(tmp_path):
    table, target = regression()
    frame = pd.DataFrame({"case": [f"=A{i}" for i in range(120)], "y": target} | named(table))
    frame.to_csv(tmp_path / "table.csv", index=False)
    return str(tmp_path / "table.csv")


def test_json_is_strict_and_round_trips_exactly(report):
    text = report.to_json()
    data = json.loads(text, parse_constant=pytest.fail)
    assert (data["format"], data["weights"]) == (1, report.weights)
    assert data["log_weights"][HOSTILE[0]] == "-inf"
    assert gj.Report.from_json(text) == report
    assert gj.Report.from_json(text).to_json() == text


def test_a_stored_report_of_format_1_opens_whole():
    report = gj.Report.from_json(STORED.read_text())
    assert json.loads(report.to_json()) == json.loads(STORED.read_text())
    assert_allclose(report.predict({"b": [10, 10], "a": [2, np.nan], "a2": [2, np.nan]}), [4, 10])
    assert "identical on these rows" in str(report)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "Upgrade"),
        ({"log_weights": None}, "'log_weights' is missing"),
        ({"weights": {"a": 1, "a2": 0, "b": 0}}, "'a' disagree"),
        ({"values": "other"}, "damaged"),
    ],
)
def test_a_damaged_report_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        gj.Report.from_json(json.dumps(json.loads(STORED.read_text()) | change))


def test_names_stay_text(report):
    assert "\x1b" not in str(report)
    assert all(name in str(report) for name in HOSTILE[1:])
    assert "&lt;script&gt;" in report._repr_html_()
    figure = report.plot()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert r"$\nothing$" in [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert_allclose(
        [bar.get_width() for bar in figure.axes[0].patches], np.sort(weights(report))[::-1]
    )


def test_it_stays_short_with_a_thousand_models(report):
    names, group = [f"model {i}" for i in range(1000)], report.audit["inf"]
    many = dataclasses.replace(
        report,
        weights=dict.fromkeys(names, 0.001),
        audit={name: group._replace(members=(name,)) for name in names},
    )
    assert len(str(many).splitlines()) < 45
    assert "990 others" in str(many)
    assert len(many.plot().axes[0].patches) == 12


@pytest.mark.parametrize("backend", [None, "polars"])
def test_frames(report, backend):
    frame = report.to_frame(backend)
    assert dict(zip(frame["name"], frame["weight"], strict=True)) == report.weights


def test_weigh_then_predict_on_the_command_line(table_file, tmp_path, capsys):
    plot, saved = tmp_path / "plot.png", tmp_path / "report.json"
    options = ["--families", "a=x,b=x", "--ignore", "d,e", "--seed", "3", "--smoothing", "2"]
    cli.main(["weigh", table_file, "--target", "y", "--json", "--plot", str(plot), *options])
    saved.write_text(capsys.readouterr().out)
    families = {"a": "x", "b": "x"}
    want = gj.weigh(
        table_file, target="y", families=families, ignore=["d", "e"], seed=3, smoothing=2
    )
    assert gj.Report.from_json(saved.read_text()) == want
    assert plot.read_bytes().startswith(b"\x89PNG")

    cli.main(["predict", str(saved), table_file])
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert_allclose(
        [float(row["prediction"]) for row in rows], regression()[0][:, :3] @ weights(want)
    )
    assert rows[0]["case"] == "'=A0"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["weigh", "absent.csv", "--target", "y"], "there is no file 'absent.csv'"),
        (["weigh", "{}", "--target", "z"], "no such column"),
        (["weigh", "{}", "--target", "y", "--plot", "{}"], "--plot must name"),
        (["predict", "{}", "{}"], "must be the JSON"),
        (["predict", str(STORED), "{}"], "lacks the columns 'a2'"),
    ],
)
def test_a_users_error_is_one_line(arguments, message, table_file, capsys):
    with pytest.raises(SystemExit, match="1"):
        cli.main([argument.format(table_file) for argument in arguments])
    out, error = capsys.readouterr()
    assert not out
    assert message in error
    assert error.count("\n") == 1


def test_help_has_examples_and_does_not_import_jax(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "gibbsjax", "weigh", "--help"]
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    assert "gibbsjax weigh forecasts.csv --target" in done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"jax", "numpy", "pyarrow"}


def test_long_work_reports_progress_on_standard_error(table_file, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")  # As Jupyter does.
    monkeypatch.setattr("gibbsjax.tables.weighing.SLOW_CELLS", 0)
    cli.main(["weigh", table_file, "--target", "y", "--json"])
    out, error = capsys.readouterr()
    assert "fit 6 of 6" in error
    assert json.loads(out)["rows"] == 120
