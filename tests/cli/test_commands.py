"""`gibbsjax weigh`, `predict` and `combine`, against the functions of the same names."""

import csv
import dataclasses
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gibbsjax as gj
from gibbsjax import cli
from gibbsjax.cli.arguments import build_parser
from gibbsjax.options import Roles, Settings


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    y = rng.normal(100, 10, 60)
    models = {name: y + rng.normal(0, 3, 60) for name in ["a", "b", "c", "d, old", "été"]}
    return pd.DataFrame({"case": [f"=A{i}" for i in range(60)], "y": y} | models)


@pytest.fixture
def file(frame, tmp_path):
    frame.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


@pytest.fixture
def run(capsys):
    def run(*arguments):
        cli.main([str(argument) for argument in arguments])
        return capsys.readouterr().out

    return run


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize("command", ["weigh", "combine"])
def test_every_keyword_is_an_option(command, run, capsys):
    with pytest.raises(SystemExit):
        run(command, "--help")
    words = capsys.readouterr().out.replace(",", " ").split()
    keywords = [field.name for kind in (Roles, Settings) for field in dataclasses.fields(kind)]
    assert {"--" + keyword.replace("_", "-") for keyword in keywords} <= set(words)


def test_lists_go_between_spaces_or_commas():
    arguments = 'weigh - --long m v --by a,b --by c --quantiles .1,.5 .9 --no-robust --ignore "x,y"'
    assert vars(build_parser().parse_args(arguments.split())) == {
        "command": "weigh",
        "file": "-",
        "long": ["m", "v"],
        "by": ["a", "b", "c"],
        "quantiles": [0.1, 0.5, 0.9],
        "robust": False,
        "ignore": ["x,y"],
    }


def test_weigh_then_predict(frame, file, tmp_path, run):
    plot, saved = tmp_path / "plot.png", tmp_path / "report.json"
    options = ["--families", "a=x,b=x", "--ignore", '"d, old",été', "--seed", 3, "--smoothing", 2]
    saved.write_text(run("weigh", file, "--target", "y", "--json", "--plot", plot, *options))
    keywords = {"families": {"a": "x", "b": "x"}, "ignore": ["d, old", "été"]}
    want = gj.weigh(file, target="y", seed=3, smoothing=2, **keywords)
    assert gj.Report.from_json(saved.read_text()) == want
    assert plot.read_bytes().startswith(b"\x89PNG")

    rows = rows_of(run("predict", saved, file))
    mixed = frame[["a", "b", "c"]] @ list(want.weights.values())
    assert_allclose([float(row["prediction"]) for row in rows], mixed)
    assert rows[0]["case"] == "'=A0"


def test_the_text_is_the_reports(frame, file, run):
    frame.to_csv(file, index=False, encoding="cp1252")
    arguments = "weigh", file, "--target", "y", "--encoding", "cp1252"
    report = gj.weigh(file, target="y", encoding="cp1252")
    assert run(*arguments) == f"{report}\n"
    assert run(*arguments, "--details") == f"{report.details()}\n"
    assert "été" in report.weights


def test_classes_are_named(file, tmp_path, run):
    rng, classes, table = np.random.default_rng(0), ["cat", "dog", "eel"], {}
    labels = np.arange(60) % 3
    for model in "forest", "net":
        odds = np.exp(rng.normal(size=(60, 3)) + 2 * np.eye(3)[labels])
        table |= {f"{model}_{own}": odds[:, i] / odds.sum(1) for i, own in enumerate(classes)}
    pd.DataFrame(table).assign(kind=np.array(classes)[labels]).to_csv(file, index=False)
    (tmp_path / "r.json").write_text(run("weigh", file, "--target", "kind", "--json"))
    weights = gj.Report.from_json((tmp_path / "r.json").read_text()).weights
    first = rows_of(run("predict", tmp_path / "r.json", file))[0]
    for own in classes:
        (column,) = (name for name in first if name.endswith(own))
        want = sum(weight * table[f"{model}_{own}"][0] for model, weight in weights.items())
        assert float(first[column]) == pytest.approx(want)


def test_combine_prints_a_hubs_submission(tmp_path, run):
    rng, weeks = np.random.default_rng(0), pd.date_range("2024-01-06", periods=8, freq="7D")
    tasks = pd.MultiIndex.from_product(
        [weeks.astype(str), ["01", "US"], [0.25, 0.5, 0.75]],
        names=["reference_date", "location", "output_type_id"],
    ).to_frame(index=False)
    tasks = tasks.assign(horizon=-1, target_end_date=tasks.reference_date, output_type="quantile")
    for model in "team-a", "team-b":
        (folder := tmp_path / "model-output" / model).mkdir(parents=True)
        values = 10 * tasks.output_type_id + rng.normal(50, 3, 16).repeat(3)
        tasks.assign(value=values).to_csv(folder / f"2024-01-06-{model}.csv", index=False)
    (tmp_path / "target-data").mkdir()
    outcomes = tasks[["target_end_date", "location"]].drop_duplicates()[:-2].assign(oracle_value=55)
    outcomes.to_csv(tmp_path / "target-data" / "oracle-output.csv", index=False)

    text = run("combine", tmp_path, "--since", "2024-02-24")
    printed = pd.read_csv(io.StringIO(text), dtype=str)
    assert set(printed) == {*tasks, "model_id", "value"}
    assert printed[list(tasks)].to_numpy().tolist() == tasks[-6:].astype(str).to_numpy().tolist()
    assert set(printed.model_id) == {"gibbsjax-ensemble"}
    want = gj.combine(tmp_path, since="2024-02-24")["value"]
    assert_allclose(printed.value.astype(float), np.asarray(want))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["weigh", "absent.csv", "--target", "y"], "absent.csv"),
        (["weigh", "{}", "--target", "z\x1b"], r"z\x1b"),
        (["weigh", "{}"], "target"),
        (["weigh", "{}", "--target", "y", "--plot", "{}"], "--plot must name"),
        (["weigh", "{}", "--target", "y", "--encoding", "klingon"], "klingon"),
        (["weigh", "{}", "--target", "y", "--long", "a"], "long"),
        (["combine", "{}", "--target", "y", "--max-models", "0"], "max_models"),
        (["predict", "{}", "{}"], "must be the JSON"),
    ],
)
def test_a_users_error_is_one_line(arguments, message, file, capsys):
    with pytest.raises(SystemExit, match="1"):
        cli.main([argument.format(file) for argument in arguments])
    out, error = capsys.readouterr()
    assert not out
    assert message in error
    assert error.count("\n") == 1


def started(*arguments, **keywords):
    """What a process of its own printed, and the modules that it imported."""
    command = [sys.executable, "-X", "importtime", "-m", "gibbsjax", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, check=True, **keywords)
    imported = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert "argparse" in imported
    return done.stdout.decode(), imported


def test_help_has_examples_and_imports_no_array_library():
    text, imported = started("weigh", "--help")
    assert "gibbsjax weigh forecasts.csv --target" in text
    assert not imported & {"jax", "numpy", "pyarrow"}


def test_a_table_on_standard_input(file):
    text, imported = started("weigh", "-", "--target", "y", "--json", input=file.read_bytes())
    assert gj.Report.from_json(text).weights == gj.weigh(file, target="y").weights
    assert not imported & {"matplotlib", "pandas", "rich"}


def test_predict_imports_no_frame_library(file, tmp_path):
    (tmp_path / "r.json").write_text(gj.weigh(file, target="y", folds=0).to_json())
    file.write_text(file.read_text().replace("=A", "-"))
    text, imported = started("predict", tmp_path / "r.json", file)
    assert rows_of(text)[1]["case"] == "-1"
    assert not imported & {"matplotlib", "pandas", "polars", "rich"}
