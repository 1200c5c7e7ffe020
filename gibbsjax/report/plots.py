"""A report as a picture."""

import io
import math
from typing import TYPE_CHECKING

import numpy as np

from gibbsjax.tables import screen

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter
except ModuleNotFoundError:
    raise ModuleNotFoundError("plots need matplotlib: pip install matplotlib") from None

if TYPE_CHECKING:
    from gibbsjax.tables.report import Report

MOST_BARS = 12
BLUE, GREY, ORANGE = "#2a6fb0", "#555555", "#d9730d"


class _Figure(Figure):
    """A figure that a notebook shows without pyplot, whose global state a library should avoid."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def draw(report: "Report") -> Figure:
    """Weights against the prior, the eta curve, and the comparison."""
    figure = _Figure(figsize=(13, 4.4), layout="constrained")
    figure.suptitle(screen.verdict(report) + "\n", fontsize=11, fontweight="bold")
    for axes, panel in zip(figure.subplots(1, 3), (_weights, _eta, _comparison), strict=True):
        axes.spines[["top", "right"]].set_visible(False)
        panel(axes, report)
    return figure


def _weights(axes: Axes, report: "Report") -> None:
    groups = screen.group_weights(report)
    labels, weights = list(groups), list(groups.values())
    priors = [report.audit[label].prior for label in labels]
    if len(labels) > MOST_BARS:
        kept = MOST_BARS - 1
        labels[kept:] = [f"{len(labels) - kept:,} others"]
        weights[kept:], priors[kept:] = [sum(weights[kept:])], [sum(priors[kept:])]
    places = range(len(labels))
    axes.barh(places, weights, color=BLUE, label="weight")
    axes.plot(priors, places, "D", color=ORANGE, markersize=5, label="prior", clip_on=False)
    names = [screen.printable(label) for label in labels]
    names = [name if len(name) <= 28 else f"{name[:15]}...{name[-10:]}" for name in names]
    axes.set_yticks(places, names, parse_math=False)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_title(f"Weights by {report.method}")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.07), ncols=2, frameon=False)


def _eta(axes: Axes, report: "Report") -> None:
    axes.set_title("Gibbs fit")
    etas, excess = np.array(report.eta_curve[1:]).T
    if report.eta is None or not np.isfinite(excess).any():
        return _explain(axes, "Every eta has an infinite loss.")
    axes.plot(etas, excess, color=BLUE)
    axes.set(xscale="log", xlabel="eta", ylabel="summed loss above the least (nats)")
    axes.set_yscale("symlog", linthresh=1)
    axes.set_ylim(bottom=-0.1)
    if report.eta_range is not None:
        low, high = np.clip(report.eta_range, etas[0], etas[-1])
        axes.axvspan(low, high, color=BLUE, alpha=0.12, linewidth=0, label="fits about as well")
    chosen = float(np.clip(report.eta, etas[0], etas[-1]))
    axes.axvline(chosen, color=ORANGE, label=f"eta = {report.eta:.3g}")
    axes.legend(frameon=False)
    return None


def _comparison(axes: Axes, report: "Report") -> None:
    axes.set_title("Against the best single model")
    rows = {name: own for name, own in report.comparison.items() if name != "best-single"}
    if not rows:
        return _explain(axes, "Methods were not compared.")
    for place, (method, (loss, difference, error)) in enumerate(rows.items()):
        if math.isfinite(difference) and math.isfinite(loss):
            colour = BLUE if method == report.method else GREY
            bars = 2 * error if math.isfinite(error) else None
            axes.errorbar(difference, place, xerr=bars, fmt="o", color=colour, capsize=3)
        else:
            axes.annotate(" infinite loss", (0, place), color=GREY)
    axes.axvline(0, color=ORANGE)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=4)
    axes.xaxis.set_major_formatter("{x:.3g}")
    axes.set_xlabel(
        f"difference in {screen.loss_name(report)}, ± 2 standard errors\nleft is better"
    )
    return None


def _explain(axes: Axes, text: str) -> None:
    axes.set_axis_off()
    axes.text(0.5, 0.5, text, ha="center", color=GREY)
