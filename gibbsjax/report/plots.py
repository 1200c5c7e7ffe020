"""A report as a picture: the leaderboard beside the weights, under the verdict."""

import io
import math
import textwrap

from gibbsjax.ensemble.verdict import Comparison
from gibbsjax.report.contents import MOST_ROWS, listed_models
from gibbsjax.report.formatting import printable, rounded, share
from gibbsjax.report.record import Record
from gibbsjax.report.verdict import loss_name, shown_comparison, shown_leaderboard, verdict

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ModuleNotFoundError:
    raise ModuleNotFoundError("plots need matplotlib: pip install 'gibbsjax[plot]'") from None

BLUE, GREY, ORANGE = "#2a6fb0", "#555555", "#d9730d"
# A model that lies this many times further out than all before it is drawn as an arrow at the
# edge, since its place on the axis would squeeze the others into one point.
OFF_SCALE = 8
# A longer name loses its middle.
MOST_LETTERS = 40


class _Figure(Figure):
    """A figure that a notebook shows without pyplot, whose global state a library should avoid."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def draw(record: Record) -> Figure:
    """A row for the combination, and one for each of the best and the heaviest models."""
    if record.leaderboard:
        names = listed_models(record)
    else:
        names = sorted(record.weights, key=record.weights.__getitem__, reverse=True)[:MOST_ROWS]
    labels, weights = [_label(name) for name in names], [record.weights[name] for name in names]
    if others := record.weights.keys() - {*names, *record.set_aside}:
        labels.append(f"{len(others):,} more")
        weights.append(math.fsum(record.weights[name] for name in others))

    figure = _Figure(figsize=(10, 2 + 0.27 * len(labels)), layout="constrained")
    title = textwrap.fill(printable(verdict(record).advice), 100)
    figure.suptitle(title, fontsize=11, fontweight="bold", parse_math=False)
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])

    # The models take the places from 0 down, and the combination the one above them.
    points = (
        dict(enumerate(shown_leaderboard(record, names).values())) if record.leaderboard else {}
    )
    ticks = dict(enumerate(labels))
    if record.procedure in record.comparison:
        points[-1] = shown_comparison(record, record.comparison[record.procedure])
        ticks[-1] = "combination, held out"
    _differences(left, points)
    left.set_xlabel(f"{loss_name(record)} above the best single model, ± 2 standard errors")
    left.set_yticks(list(ticks), list(ticks.values()), parse_math=False)
    left.set_ylim(len(labels) - 0.4, min(ticks) - 0.6)

    bars = right.barh(range(len(labels)), weights, color=BLUE)
    right.bar_label(bars, [share(weight) for weight in weights], padding=3)
    right.set(xlabel="weight", xticks=[], xlim=(0, 1.2 * max(weights)))
    right.spines[["top", "right", "bottom"]].set_visible(False)
    for axes in left, right:
        axes.tick_params(axis="y", length=0)
    return figure


def _label(name: str) -> str:
    text, half = printable(name), MOST_LETTERS // 2
    return text if len(text) <= MOST_LETTERS else f"{text[:half]}…{text[1 - half :]}"


def _differences(axes: Axes, points: dict[int, Comparison]) -> None:
    """Each difference from the best model, at its place on the vertical axis."""
    reach = _reach(list(points.values()))
    axes.axvline(0, color=GREY, linewidth=0.8)
    for place, (_, difference, error) in points.items():
        colour = ORANGE if place < 0 else BLUE
        if abs(difference) <= reach:
            bars = 2 * error if math.isfinite(error) else None
            axes.errorbar(difference, place, xerr=bars, fmt="o", color=colour)
        elif not math.isnan(difference):
            size = rounded(difference)
            text, edge, side = (
                (f"+{size} →", 1, "right") if difference > 0 else (f"← {size}", 0, "left")
            )
            where = axes.get_yaxis_transform()
            axes.text(edge, place, text, transform=where, ha=side, va="center", color=colour)
    axes.locator_params(axis="x", nbins=6)
    axes.grid(axis="y", color=GREY, alpha=0.12)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _reach(points: list[Comparison]) -> float:
    """The largest difference that is drawn to scale."""
    sizes = sorted(
        (abs(difference), 2 * error if math.isfinite(error) else 0)
        for _, difference, error in points
        if math.isfinite(difference)
    )
    reach = extent = 0.0
    for count, (size, bar) in enumerate(sizes):
        # The nearer half are always drawn, or else two near copies would set the scale.
        if 2 * count >= len(sizes) and size > OFF_SCALE * extent > 0:
            break
        reach, extent = size, max(extent, size + bar)
    return reach
