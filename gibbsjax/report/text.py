"""A report, laid out for a terminal or a notebook."""

import io
import math
from collections import Counter
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from gibbsjax.tables.report import Report

MOST_GROUPS = 10
MOST_AUDITED = 4

# eta counts as pinned down if the values that fit about as well span at most this factor.
PINNED_RATIO = 10

_LOSSES = {"log": "log loss", "squared": "squared error", "absolute": "absolute error"}


def printable(text: str) -> str:
    """Users' text, with nothing left in it that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def table(headings: list[str], rows: list[list[str]]) -> Table:
    """Names on the left, and numbers on the right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    grid.add_column(headings[0], overflow="fold")
    for heading in headings[1:]:
        grid.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    return grid


def recorded(report: "Report") -> Console:
    """A console on which the report has been printed, ready to export."""
    console = Console(file=io.StringIO(), record=True, width=88, force_jupyter=False)
    console.print(layout(report))
    return console


def layout(report: "Report") -> RenderableType:
    """The verdict, the weights, the comparison, duplicates, eta, and what was assumed."""
    sections = [
        [Text(printable(verdict(report)), style="bold")],
        _weights(report),
        _comparison(report),
        _duplicates(report),
        [_eta(report)],
        list(report.notes),
    ]
    parts = [part for section in sections if section for part in ("", *section)][1:]
    return Group(*(Text(printable(part)) if isinstance(part, str) else part for part in parts))


def loss_name(report: "Report") -> str:
    """The loss, in words."""
    return _LOSSES.get(report.loss, "loss")


def verdict(report: "Report") -> str:
    """Whether combining beat the best single model by two standard errors."""
    if len(set(report.copies.values())) == 1:
        return "There is only one distinct candidate, so there is nothing to combine."
    if not report.comparison:
        return "No verdict: combining was not compared with the best single model."
    ours, single = report.comparison[report.method], report.comparison["best-single"]
    if ours.wins:
        lead = "Combining beat the best single model by more than two standard errors"
    elif ours.loses:
        lead = "The best single model did better than combining, by more than two standard errors"
    elif ours.standard_error == 0:
        lead = "Combining did exactly as well as the best single model"
    else:
        lead = "Too close to call between combining and the best single model"
    figures = f"held-out {loss_name(report)} {ours.loss:.4g} against {single.loss:.4g}"
    if math.inf in (ours.loss, single.loss):
        return f"No verdict: {figures}, because some row had an infinite loss."
    return f"{lead}: {figures}."


def group_weights(report: "Report") -> dict[str, float]:
    """The weight of each group, heaviest first."""
    weights = {
        label: math.fsum(report.weights[name] for name in group.members)
        for label, group in report.audit.items()
    }
    return dict(sorted(weights.items(), key=lambda item: -item[1]))


def _share(mass: float) -> str:
    return "<0.1%" if 0 < mass < 0.0005 else f"{mass:.1%}"


def _weights(report: "Report") -> list:
    weights = group_weights(report)
    labels = list(weights)
    shown = len(labels) if len(labels) <= MOST_GROUPS + 1 else MOST_GROUPS
    rows = [(label, [label]) for label in labels[:shown]]
    rows += [(f"{len(labels) - shown:,} others", labels[shown:])] if labels[shown:] else []
    cells = [
        [
            title,
            f"{sum(len(report.audit[label].members) for label in own):,}",
            _share(sum(weights[label] for label in own)),
            _share(sum(report.audit[label].prior for label in own)),
        ]
        for title, own in rows
    ]
    size = f"candidates: {len(report.weights):,}, rows: {report.rows:,}"
    return [
        Text(f"Weights by {report.method} ({size})", style="bold"),
        table(["group", "members", "weight", "prior"], cells),
        *([] if report.eta is None else [f"The best single model is {report.best!r}."]),
    ]


def _comparison(report: "Report") -> list:
    if not report.comparison:
        return []
    rows = [
        [
            method + (" (used)" if method == report.method else ""),
            f"{own.loss:.5g}",
            *(["", ""] if method == "best-single" else [f"{own[1]:+.3g}", f"{own[2]:.2g}"]),
        ]
        for method, own in report.comparison.items()
    ]
    return [table(["held out", loss_name(report), "against best", "standard error"], rows)]


def _duplicates(report: "Report") -> list:
    sets = [count for count in Counter(report.copies.values()).values() if count > 1]
    lead = "No two columns are identical on these rows."
    if sets:
        within = "" if len(sets) == 1 else f", in {len(sets):,} sets"
        lead = f"{sum(sets):,} columns are identical on these rows to another{within}."
    shifts = {label: abs(own.uniform_mass - own.mass) for label, own in report.audit.items()}
    if report.eta is None:
        return [lead]
    grouped = [label for label, own in report.audit.items() if len(own.members) > 1]
    moved = sum(shifts.values()) / 2
    if moved < 0.0005 and not grouped:
        return [f"{lead} A uniform prior would give the same Gibbs weights."]
    # Sets of copies are the point of the audit, so the foremost one is always shown.
    labels = sorted(shifts, key=lambda label: -shifts[label])
    labels = dict.fromkeys([*[label for label in labels if label in grouped][:1], *labels])
    rows = []
    for label in list(labels)[:MOST_AUDITED]:
        own = report.audit[label]
        rows.append(
            [
                label + (f" ({len(own.members):,})" if label in grouped else ""),
                f"{_share(own.prior)} to {_share(own.uniform_prior)}",
                f"{_share(own.mass)} to {_share(own.uniform_mass)}",
                f"{own.bound:.4g} to {own.uniform_bound:.4g}",
            ]
        )
    return [
        f"{lead} A uniform prior, which gives each copy or near copy a vote, would move "
        f"{_share(moved)} of the Gibbs weight:",
        table(["group", "prior", "Gibbs weight", "oracle bound"], rows),
    ]


def _eta(report: "Report") -> str:
    if report.eta is None:
        return "There are no Gibbs weights, and so no eta."
    if report.eta_range is None:
        return f"eta = {report.eta:.3g}, as given."
    low, high = report.eta_range
    lead = (
        f"eta = {report.eta:.3g} is {'' if 0 < high <= PINNED_RATIO * low else 'not '}pinned down"
    )
    if high == math.inf:
        rest = "any value" if low == 0 else f"any value from {low:.2g} up"
        return f"{lead}: {rest} fits about as well."
    return f"{lead}: values from {low:.2g} to {high:.2g} fit about as well."
