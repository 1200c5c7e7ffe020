"""A report as a picture."""

import math

import pytest
from reports import HOSTILE, hostile_report, large_report, made_report


def labels(figure):
    return [label.get_text() for label in figure.axes[0].get_yticklabels()]


@pytest.mark.parametrize("terrible", [1e8, 1e88, math.inf])
@pytest.mark.parametrize("fair", [{}, {"b": 121.0, "c": 144.0}])
def test_one_terrible_model_does_not_set_the_scale(fair, terrible):
    axes = made_report({"a": 100.0, **fair, "terrible": terrible}).plot().axes[0]
    low, high = axes.get_xlim()
    assert -3 < low < -1
    assert len(fair) <= high < 4
    assert [text.get_text()[-1] for text in axes.texts] == ["→"]


def test_ordinary_models_are_all_drawn_to_scale():
    figure = made_report(weights={"a": 0.5, "b": 0.2, "c": 0.3}).plot()
    left, right = figure.axes
    assert not left.texts
    assert [bars.lines[0].get_xdata()[0] for bars in left.containers] == [0, 1, 2, -1]
    assert [bar.get_width() for bar in right.patches] == [0.5, 0.2, 0.3]
    assert labels(figure) == ["a", "b", "c", "combination, held out"]


def test_names_are_not_read_as_formulas():
    figure = hostile_report().plot()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert set(HOSTILE[1:]) < set(labels(figure))


def test_many_models_are_summed():
    bars = large_report().plot().axes[1].patches
    assert len(bars) == 12
    assert sum(bar.get_width() for bar in bars) == pytest.approx(1)
