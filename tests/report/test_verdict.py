"""The advice at the head of a report."""

import math

import pytest
from reports import made_report

import gibbsjax as gj
from gibbsjax.report.verdict import shown_leaderboard, verdict

DENSITIES = {"loss": "log", "values": "log-density"}


@pytest.mark.parametrize(
    ("figures", "start", "phrase"),
    [
        ({}, "Use the combination", "10% lower RMSE"),
        ({"error": 10.0}, "Use 'a' alone, or bet on the", "10% lower RMSE, but that could be"),
        ({"error": 20.0}, "Use 'a' alone: the", "10% lower RMSE, but that could be chance"),
        ({"error": math.inf}, "Use 'a' alone", "could be chance"),
        ({"ours": 121.0}, "Use 'a' alone", "10% higher RMSE."),
        ({"ours": 100.0, "error": 0.0}, "Use 'a' alone", "exactly as well"),
        ({"ours": 100.001, "error": 0.0}, "Use 'a' alone", "has under 0.01% higher RMSE"),
        ({"ours": 121.0, "verdict_best": "b"}, "Use 'b' alone", "higher"),
        ({"ours": 1e-9}, "Use the combination", "99.9% lower"),
        ({"loss": "absolute"}, "Use the combination", "19% lower absolute error"),
        ({"loss": "log"}, "Use the combination", "19% lower log loss"),
        ({"loss": "custom", "ours": -8.0, "single": -3.0}, "Use the", "has 5.0 lower loss"),
        ({"loss": "zero-one", "ours": 0.5, "single": 0.0, "error": 0.1}, "Use 'a'", "0.50 higher"),
        ({"ours": -1e6, **DENSITIES}, "Use the combination", "over 1,000 times more likely"),
        ({"single": math.inf}, "No verdict", "infinite loss"),
        ({"ours": math.inf, "single": math.inf}, "No verdict", "infinite loss"),
        ({"comparison": {}}, "No verdict", "not compared"),
        ({"copies": dict.fromkeys("abc", "a")}, "Use 'a' alone", "no other distinct model"),
        ({"set_aside": ("b", "c")}, "Use 'a' alone", "no other distinct model"),
        ({"rows": 210, "error": 10.0}, "Use 'a' alone, where it has a forecast", "chance"),
    ],
)
def test_the_advice(figures, start, phrase):
    report = made_report(**figures)
    advice = verdict(report).advice
    assert advice.startswith(start)
    assert phrase in advice
    assert " ".join(str(report).split()).startswith(advice)
    assert "nan" not in str(report.details())


@pytest.mark.parametrize("single", [-1000.0, 0.0, 0.1, 3.0])
def test_the_percentage_for_densities_does_not_depend_on_their_units(single):
    report = made_report(ours=single - math.log(1.25), single=single, error=0.01, **DENSITIES)
    assert "25% more likely" in verdict(report).advice


def test_close_losses_get_digits_enough_to_differ():
    evidence = verdict(made_report(ours=226.2961**2, single=226.2964**2)).evidence
    assert "RMSE is 226.2961 for the combination, and 226.2964 for" in evidence
    assert "is 9.000 for the combination, and 10.000 for" in verdict(made_report()).evidence


def test_differences_are_shown_between_roots_on_the_shared_rows():
    standings = {
        "a": gj.Standing(100.0, 0.0, 0.0, 150),
        "whole": gj.Standing(900.0, 21.0, 4.2, 200),  # On the rows of "a", it lost 121.
        "late": gj.Standing(16.0, 7.0, 1.4, 50),  # On its rows, "a" lost 9.
    }
    shown = shown_leaderboard(made_report(leaderboard=standings), list(standings))
    assert shown["whole"] == pytest.approx((30, 11 - 10, 0.2))
    assert shown["late"] == pytest.approx((4, 4 - 3, 0.2))
