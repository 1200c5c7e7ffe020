"""What a report says, as paragraphs and tables that `text` and `html` lay out."""

import math
from collections import Counter
from typing import NamedTuple

from gibbsjax.ensemble.verdict import Comparison
from gibbsjax.report.formatting import numbers, rounded, share
from gibbsjax.report.record import Record
from gibbsjax.report.verdict import loss_name, shown_comparison, shown_leaderboard, verdict

# A table lists so many rows and sums the rest, so that a report fits a screen or two. The
# leaderboard lists as many again for their weight, if that is at least NOTABLE_WEIGHT.
MOST_ROWS = 10
NOTABLE_WEIGHT = 0.01
# How many models are named for each group of `by`.
MOST_NAMED = 3
# A hub has a dozen intervals, too many for a line. Of more than so many, the usual ones are shown.
MOST_INTERVALS = 6
USUAL_INTERVALS = ("50%", "80%", "90%", "95%")
# eta counts as pinned down if the values that fit about as well span at most this factor.
PINNED_RATIO = 10

# By key in `Record.metrics`, a column's heading and the format of its cells.
_METRICS = {
    "accuracy": ("accuracy", ".1%"),
    "auc": ("AUC", ".3f"),
    "elpd": ("elpd", ",.1f"),
    "p_loo": ("p_loo", ",.1f"),
    "high_pareto_k": ("high k", ",.0f"),
}


class Heading(NamedTuple):
    text: str


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """How many columns, from the left, hold names. The rest hold numbers."""


Section = list[Heading | Table | str]


def summary(record: Record) -> list[Section]:
    """What to do, why, and what was assumed."""
    audit = _audit(record) if _copies_changed_the_weights(record) else []
    return _report(record, [audit])


def details(record: Record) -> list[Section]:
    """The summary, with how the weights were found."""
    return _report(record, [_methods(record), _audit(record), _eta(record)])


def _report(record: Record, extra: list[Section]) -> list[Section]:
    advice, evidence = verdict(record)
    sections: list[Section] = [
        [Heading(advice), *filter(None, [evidence])],
        [f"Warning: {warning}" for warning in record.warnings],
        _leaderboard(record),
        _coverage(record),
        _families(record),
        _weights_by(record),
        *extra,
        [note for note in record.notes if note not in record.warnings],
    ]
    return [section for section in sections if section]


def listed_models(record: Record) -> list[str]:
    """The best models and the heaviest, in the order of the leaderboard."""
    ranked = list(record.leaderboard)
    if len(ranked) <= MOST_ROWS + 1:
        return ranked
    notable = [name for name in ranked[MOST_ROWS:] if record.weights[name] >= NOTABLE_WEIGHT]
    heaviest = set(sorted(notable, key=record.weights.__getitem__, reverse=True)[:MOST_ROWS])
    return ranked[:MOST_ROWS] + [name for name in notable if name in heaviest]


def group_weights(record: Record) -> dict[str, float]:
    """The weight of each family or set of copies, heaviest first."""
    weights = {
        label: math.fsum(record.weights[name] for name in group.members)
        for label, group in record.audit.items()
    }
    return dict(sorted(weights.items(), key=lambda item: -item[1]))


def _table(columns: dict[str, list[str]], text_columns: int = 1) -> Table:
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table(list(columns), rows, text_columns)


def _size(record: Record) -> str:
    return f"models: {len(record.weights):,}, rows: {record.rows:,}, method: {record.method}"


def _losses(record: Record, rows: dict[str, Comparison], best: str) -> dict[str, list[str]]:
    """The columns of losses, of their differences from the row `best`, and of standard errors."""

    def against_best(name: str, value: float, sign: bool) -> str:
        if name == best or math.isnan(value):
            return ""
        return "+" * (sign and value > 0) + rounded(value)

    return {
        loss_name(record): numbers([own.loss for own in rows.values()]),
        "vs best": [against_best(name, own.difference, True) for name, own in rows.items()],
        "± s.e.": [against_best(name, own.standard_error, False) for name, own in rows.items()],
    }


def _leaderboard(record: Record) -> Section:
    if not record.leaderboard:
        return []
    names = listed_models(record)
    columns = {"model": names} | _losses(record, shown_leaderboard(record, names), record.best)
    for key, (heading, style) in _METRICS.items():
        figures = [record.metrics.get(name, {}).get(key, math.nan) for name in names]
        if not all(map(math.isnan, figures)):
            columns[heading] = ["" if math.isnan(x) else format(x, style) for x in figures]
    missing = [record.rows - record.leaderboard[name].rows for name in names]
    if any(missing):
        columns["missing"] = [f"{count:,}" for count in missing]
    columns["weight"] = [share(record.weights[name]) for name in names]

    table = _table(columns)
    if others := record.leaderboard.keys() - names:
        weight = share(math.fsum(record.weights[name] for name in others))
        table.rows.append([f"{len(others):,} more", *[""] * (len(columns) - 2), weight])
    remarks = [
        "Each difference is taken on the rows that both models forecast." * any(missing),
        '"high k" counts the rows whose Pareto k is too high to trust.' * ("high k" in columns),
        _why_picking_differs(record),
    ]
    return [Heading(f"Leaderboard ({_size(record)})"), table, *filter(None, remarks)]


def _why_picking_differs(record: Record) -> str:
    if "best-single" not in record.comparison:
        return ""
    own, picking = record.leaderboard[record.best].loss, record.comparison["best-single"].loss
    if math.isclose(own, picking, rel_tol=1e-6):  # The two would be printed alike.
        return ""
    return (
        f"{record.best!r} leads here with hindsight, on all of its rows. Picking the best model "
        "scores differently, because each fold picks without seeing the rows that it is scored on, "
        "and may pick another. Only the verdict's losses are ever smoothed or clipped."
    )


def _coverage(record: Record) -> Section:
    if not record.coverage:
        return []
    usual = [interval for interval in USUAL_INTERVALS if interval in record.coverage]
    shown = usual if usual and len(record.coverage) > MOST_INTERVALS else list(record.coverage)
    shares = {interval: [share(record.coverage[interval])] for interval in shown[-MOST_INTERVALS:]}
    return [_table({"interval": ["held-out outcomes inside"]} | shares)]


def _families(record: Record) -> Section:
    """Weights by family. A report of format 1 has no leaderboard, so this stands in for it."""
    if record.leaderboard and record.groups == record.copies:
        return []
    weights = group_weights(record)
    labels = list(weights)
    shown = len(labels) if len(labels) <= MOST_ROWS + 1 else MOST_ROWS
    parts = [(label, [label]) for label in labels[:shown]]
    parts += [(f"{len(labels) - shown:,} more", labels[shown:])] if labels[shown:] else []
    rows = [
        [
            title,
            f"{sum(len(record.audit[label].members) for label in own):,}",
            share(sum(weights[label] for label in own)),
            share(sum(record.audit[label].prior for label in own)),
        ]
        for title, own in parts
    ]
    heading = "Families" if record.leaderboard else f"Families ({_size(record)})"
    return [Heading(heading), Table(["family", "models", "weight", "prior"], rows)]


def _weights_by(record: Record) -> Section:
    if not record.weights_by:
        return []

    def heaviest(weights: dict[str, float]) -> str:
        names = sorted(weights, key=weights.__getitem__, reverse=True)[:MOST_NAMED]
        return ", ".join(f"{name} {share(weights[name])}" for name in names if weights[name] > 0)

    groups = list(record.weights_by)
    rows = [[group, heaviest(record.weights_by[group])] for group in groups[:MOST_ROWS]]
    rows += [[f"{len(groups) - MOST_ROWS:,} more", ""]] if groups[MOST_ROWS:] else []
    table = Table([", ".join(record.reading.by) or "group", "heaviest models"], rows, 2)
    return [Heading("Weights by group"), table]


def _methods(record: Record) -> Section:
    if not record.comparison:
        return []
    rows = {name: shown_comparison(record, own) for name, own in record.comparison.items()}
    names = [name + " (verdict)" * (name == record.procedure) for name in rows]
    table = _table({"method": names} | _losses(record, rows, "best-single"))
    return [Heading("Each method, held out"), table]


def _sets_of_copies(record: Record) -> dict[str, int]:
    """The size of each set of identical columns, by the name of its first."""
    sizes = Counter(copy for name, copy in record.copies.items() if name not in record.set_aside)
    return {name: size for name, size in sizes.items() if size > 1}


def _copies_changed_the_weights(record: Record) -> bool:
    groups = (record.audit[record.groups[name]] for name in _sets_of_copies(record))
    return any(abs(own.uniform_mass - own.mass) >= NOTABLE_WEIGHT for own in groups)


def _audit(record: Record) -> Section:
    copies = _sets_of_copies(record)
    lead = "No two models are identical on these rows."
    if copies:
        within = "" if len(copies) == 1 else f", in {len(copies):,} sets"
        lead = f"{sum(copies.values()):,} models are identical on these rows to another{within}."
    if record.eta is None:
        return [Heading("Duplicates"), lead]

    shifts = {label: abs(own.uniform_mass - own.mass) for label, own in record.audit.items()}
    # Sets of copies are the point of the audit, so they come first.
    with_copies = {record.groups[name] for name in copies}
    labels = sorted(shifts, key=lambda label: (label not in with_copies, -shifts[label]))
    rows = []
    for label in labels[:MOST_ROWS]:
        own = record.audit[label]
        rows.append(
            [
                label + f" ({len(own.members):,})" * (len(own.members) > 1),
                f"{share(own.prior)} to {share(own.uniform_prior)}",
                f"{share(own.mass)} to {share(own.uniform_mass)}",
                " to ".join(numbers([own.bound, own.uniform_bound], most=4)),
            ]
        )
    risk = "mean squared error" if record.loss == "squared" else loss_name(record)
    return [
        Heading("Duplicates"),
        f"{lead} A uniform prior, which gives each copy or near copy a vote, would move "
        f"{share(sum(shifts.values()) / 2)} of the Gibbs weight:",
        Table(["group", "prior", "Gibbs weight", "oracle bound"], rows),
        f"Each bound lies above the Gibbs-weighted {risk}, {numbers([record.expected_risk])[0]}.",
    ]


def _eta(record: Record) -> Section:
    if record.eta is None:
        return ["There are no Gibbs weights, and so no eta."]
    unit = ""
    if record.eta_unit not in (None, 1):
        unit = f" It multiplies losses in units of {record.eta_unit:.4g}."
    if record.eta_range is None:
        return [f"eta = {record.eta:.3g} was not tuned.{unit}"]
    low, high = record.eta_range
    pinned = "pinned down" if 0 < high <= PINNED_RATIO * low else "not pinned down"
    others = f"values from {low:.2g} to {high:.2g} fit"
    if high == math.inf:
        others = "any value fits" if low == 0 else f"any value from {low:.2g} up fits"
    return [f"eta = {record.eta:.3g} is {pinned}: {others} about as well.{unit}"]
