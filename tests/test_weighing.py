"""What must not change the answer of `weigh`, and what it may cost."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from forecasts import KINDS, MEASURED_KINDS, load, of_kind, weights
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gibbsjax as gj

seeds, kinds = st.integers(0, 10_000), st.sampled_from(KINDS)


def with_gaps(kind, seed):
    table, options = of_kind(kind, seed, rows=60)
    gaps = np.random.default_rng(seed).random(table.shape[:2]) < seed % 2 * 0.15
    table[gaps] = np.nan
    return table, options | {"folds": 0}


@given(kinds, seeds, st.permutations(range(5)), st.lists(st.integers(0, 4), max_size=9))
def test_copies_and_the_order_of_columns_change_no_prediction(kind, seed, order, copies):
    table, options = with_gaps(kind, seed)
    want, columns = gj.weigh(table, **options), [*order, *copies]
    report = gj.weigh(table[:, columns], **options)
    assert_allclose(np.bincount(columns, weights(report)), weights(want), atol=1e-5)
    got, want = report.predict(table[:, columns]), want.predict(table)
    assert_allclose(got, want, atol=1e-4)


@given(st.sampled_from(MEASURED_KINDS), seeds, st.integers(-30, 30))
def test_units_change_no_weight(kind, seed, power):
    (table, options), unit = with_gaps(kind, seed), 10.0**power
    report = gj.weigh(unit * table, **options | {"target": unit * options["target"]})
    assert_allclose(weights(report), weights(gj.weigh(table, **options)), atol=1e-5)


@given(kinds, seeds)
def test_a_useless_model_barely_changes_the_weights(kind, seed):
    table, options = of_kind(kind, seed, rows=300)
    useless = np.random.default_rng(seed).permutation(table[:, :1])
    if kind in ("log-density", "density", "loss"):
        useless = (
            table[:, :1] * 0.2 if kind == "density" else table[:, :1] + np.sign(table[:, :1]) * 2
        )
    report = gj.weigh(np.concatenate([table, useless], 1), folds=0, **options)
    assert_allclose(weights(report), [*weights(gj.weigh(table, folds=0, **options)), 0], atol=0.1)


@settings(max_examples=8)
@given(seeds, st.booleans())
def test_a_frame_its_csv_and_its_parquet_file_give_the_same_report(tmp_path_factory, seed, dated):
    frame, folder = pd.DataFrame(load(seed, rows=40)), tmp_path_factory.mktemp("tables")
    frame = frame.mask(np.random.default_rng(seed).random(frame.shape) < 0.1)
    frame["label"] = pd.date_range("2024-01-25", periods=40)[::-1] if dated else list("pq") * 20
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_parquet(folder / "t.parquet")
    want, *others = (gj.weigh(own, target="y", folds=2) for own in (frame, *folder.iterdir()))
    for own in others:
        assert (own.weights, own.comparison) == (want.weights, want.comparison)
        assert (own.leaderboard, own.clip) == (want.leaderboard, want.clip)


@given(kinds, seeds, st.integers(1, 14), st.integers(1, 4), st.sampled_from([0, 0.5]), st.data())
def test_tiny_and_ragged_tables_give_a_whole_report(kind, seed, rows, columns, missing, data):
    table, options = of_kind(kind, seed, rows, columns)
    gaps = np.random.default_rng(seed).random(table.shape[:2]) < missing
    table[1:][gaps[1:]] = np.nan
    extras = [{}, {"max_models": 2}, {"by": np.arange(rows) % 3}, {"ordered": True}]
    if "classes" in kind or kind == "votes":
        options["classes"] = [False, True] if kind == "two classes" else [0, 1, 2]
    report = gj.weigh(table, folds=2, **options | data.draw(st.sampled_from(extras)))
    assert_allclose(weights(report).sum(), 1)
    assert gj.Report.from_json(report.to_json()) == report
    assert "nan" not in str(report.details()).split()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": "logs"}, 'values must be one of "log-density"'),
        ({"values": "loss", "eta": -1}, "eta must be"),
        ({"values": "loss", "eta": 1, "method": "stacking"}, "stacking needs"),
        ({"target": "a", "folds": 1}, "folds must be 2"),
        ({"target": "a", "gap": 1}, "gap needs rows in order"),
        ({"target": "a", "method": "online"}, '"online" needs rows in order'),
        ({"target": "a", "smoothing": np.nan}, "smoothing must be"),
        ({"target": "a", "max_models": 0}, "max_models must be"),
        ({"target": "a", "prior": {"b": -1}}, "prior gives 'b' -1"),
        ({"target": "a", "families": {"z": 1}}, "families names 'z'"),
        ({"target": [1, 2], "prior": {"a": 1}}, "no mass for 'b'"),
        ({"target": [np.nan, np.nan]}, "no row can be scored"),
        ({"target": [1, 2], "time": [1, np.nan]}, "no date in row 1"),
        ({"target": [0, 1], "loss": lambda p, y: p**0.5}, "'a' has -1.0 in row 0, .* gives NaN"),
    ],
)
def test_a_wrong_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        gj.weigh({"a": [-1, 0.5], "b": [0.2, 0.3]}, **options)


def test_the_users_arrays_are_left_as_they_were():
    for kind in KINDS:
        table, options = with_gaps(kind, 1)
        table.flags.writeable = False
        assert gj.weigh(table, **options | {"folds": 2}).predict(table).shape[0] == 60


@pytest.mark.parametrize("shape", [(400_000, 2), (60, 8000), (12, 3, 200, 200), (20_000, 30)])
def test_memory_stays_within_ten_tables(shape):
    rng = np.random.default_rng(0)
    target = rng.normal(size=(shape[0], *shape[2:]))
    table = target[:, None] + rng.normal(size=shape)
    table[::3, 0] = np.nan
    gj.weigh(table[:12, :2].reshape(12, -1)[:, :2], values="loss", eta=1)  # Imports do not count.
    tracemalloc.start()
    gj.weigh(table, target=target, folds=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Blocks and the report itself take a few megabytes, however small the table.
    assert peak < 10 * (table.nbytes + target.nbytes) + 2**24


def test_it_starts_no_jax_backend_for_any_kind():
    program = """
import gibbsjax as gj
from forecasts import KINDS, of_kind
for table, options in map(of_kind, KINDS):
    gj.weigh(table, folds=0, **options).predict(table)
"""
    tests = Path(__file__).parent
    environment = {"JAX_PLATFORMS": "no such device", "PYTHONPATH": f"{tests}:{tests.parent}"}
    subprocess.run([sys.executable, "-c", program], check=True, env=environment)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_new_jax_losses_on_new_shapes_leave_no_code_behind():
    maps = []
    for rows in range(20, 44):
        gj.weigh(load(rows=rows), target="y", folds=0, loss=lambda p, y: jnp.abs(p - y))
        maps.append(Path("/proc/self/maps").read_text().count("\n"))
    assert maps[-1] - maps[7] < 20
    assert not jax.enable_x64.value


def test_long_work_reports_progress_on_standard_error(monkeypatch, capsys):
    gj.weigh(load(), target="y", ordered=True)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr("gibbsjax.weighing.QUIET_SECONDS", 0)
    gj.weigh(load(), target="y", ordered=True)
    assert capsys.readouterr().err.endswith("gibbsjax: fit 5 of 5\n")
