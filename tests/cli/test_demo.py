"""`gibbsjax demo`, against the same sums done in NumPy."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rich.console import Console

from gibbsjax import cli
from gibbsjax.cli import demo
from gibbsjax.report.page import Page


def test_the_numbers_are_right_and_fit_one_screen(capsys):
    cli.main(["demo", "--json"])
    results = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    table, _, families = demo.load_table()
    weights = np.array(list(results["weights"].values()))
    for row in results["families"]:
        assert_allclose(row["weight"], weights[families == row["family"]].sum())
        assert row["bound"] >= results["expected_risk"]
    parts, test = results["test"], table[results["rows"]["weighed"] :].astype(float)
    want = -np.log(np.exp(test) @ weights).mean()
    assert_allclose([parts["log_loss"], parts["expected_loss"] + parts["kl"]], want, rtol=1e-5)

    once, uniform, split = results["duplicates"].values()
    assert split == pytest.approx(once, rel=1e-9)
    assert_allclose([once["prior"], uniform["prior"]], [1 / 36, 10 / 45])
    assert uniform["weight"] > once["weight"]

    Console(width=80).print(Page(demo.sections(results)))
    screen = capsys.readouterr().out
    assert len(screen.splitlines()) <= 30
    assert "nan" not in screen
