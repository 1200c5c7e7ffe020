"""The verdict in words, and losses on the scale on which they are shown."""

import math
from typing import NamedTuple

from gibbsjax.ensemble.verdict import Comparison
from gibbsjax.report.formatting import numbers, percentage, rounded
from gibbsjax.report.record import Record

_LOSS_NAMES = {
    "log": "log loss",
    "squared": "RMSE",
    "absolute": "absolute error",
    "zero-one": "error rate",
    "interval": "interval score",
    "crps": "CRPS",
}

# The two losses of a verdict get as many digits as it takes, short of those that are rounding.
MOST_DIGITS = 12


class Verdict(NamedTuple):
    advice: str
    """What to do, and by what percentage it is better."""
    evidence: str = ""
    """The losses behind the advice."""


def loss_name(record: Record) -> str:
    """The loss as it is shown, in words."""
    return _LOSS_NAMES.get(record.loss, "loss")


def shown_loss(record: Record, loss: float) -> float:
    """A mean squared error is shown by its root, which has the target's units."""
    return math.sqrt(max(loss, 0)) if record.loss == "squared" else loss


def shown_comparison(record: Record, own: Comparison) -> Comparison:
    """A loss, a difference and its standard error, all on the scale of `shown_loss`."""
    # The difference of two roots is the difference of their squares over their sum.
    roots = shown_loss(record, own.loss) + shown_loss(record, own.loss - own.difference)
    unit = roots if record.loss == "squared" and 0 < roots < math.inf else 1
    return Comparison(
        shown_loss(record, own.loss), own.difference / unit, own.standard_error / unit
    )


def shown_leaderboard(record: Record, names: list[str]) -> dict[str, Comparison]:
    """The standings of these models, on the scale of `shown_loss`."""
    best, shown = record.leaderboard[record.best], {}
    for name in names:
        loss, difference, error, rows = record.leaderboard[name]
        # A difference is taken on the rows that the pair shares, which are nearly those of the
        # model that has fewer.
        shared_loss = loss if rows <= best.rows else best.loss + difference
        paired = shown_comparison(record, Comparison(shared_loss, difference, error))
        shown[name] = paired._replace(loss=shown_loss(record, loss))
    return shown


def verdict(record: Record) -> Verdict:
    """Use the combination if it beat the best single model by two standard errors."""
    best = record.verdict_best or record.best
    single_model = f"Use {best!r} alone"
    if best in record.leaderboard and record.leaderboard[best].rows < record.rows:
        single_model += ", where it has a forecast"
    if len({copy for name, copy in record.copies.items() if name not in record.set_aside}) == 1:
        return Verdict(f"{single_model}: there is no other distinct model to combine it with.")
    if record.procedure not in record.comparison:
        return Verdict("No verdict: the combination was not compared with the best single model.")

    own = record.comparison[record.procedure]
    ours = shown_loss(record, own.loss)
    theirs = shown_loss(record, record.comparison["best-single"].loss)
    figures = numbers([ours, theirs], most=MOST_DIGITS)
    evidence = (
        f"Held-out {loss_name(record)} is {figures[0]} for the combination, and {figures[1]} for "
        "picking the best single model."
    )
    if not (math.isfinite(ours) and math.isfinite(theirs)):
        return Verdict("No verdict: some held-out row had an infinite loss.", evidence)
    if figures[0] == figures[1]:
        return Verdict(f"{single_model}: the combination did exactly as well.", evidence)

    change = _change(record, ours, theirs)
    if own.wins:
        advice = f"Use the combination: it {change} than the best single model."
    elif own.loses:
        advice = f"{single_model}: the combination {change}."
    elif own.difference < -own.standard_error:  # Likelier than not by about five to one.
        advice = (
            f"{single_model}, or bet on the combination: it {change}, but that could be chance."
        )
    else:
        advice = f"{single_model}: the combination {change}, but that could be chance."
    if not math.isfinite(own.standard_error):
        return Verdict(advice, f"{evidence} There are too few independent rows to tell them apart.")
    apart = "more" if own.wins or own.loses else "less"
    return Verdict(advice, f"{evidence} They are {apart} than two standard errors apart.")


def _change(record: Record, ours: float, theirs: float) -> str:
    """How the combination's loss compares, as a phrase such as "has 5% lower RMSE"."""
    better = ours < theirs
    if record.loss == "log" and record.values != "prediction":
        # The log of a density shifts with the outcome's units, so a percentage of it means nothing.
        # The ratio of the densities themselves does not.
        nats = theirs - ours
        if nats > math.log(1000):
            return "makes a typical outcome over 1,000 times more likely"
        way = "more" if better else "less"
        return f"makes a typical outcome {percentage(math.expm1(nats))} {way} likely"
    way = "lower" if better else "higher"
    if theirs > 0 and ours >= 0:
        return f"has {percentage(ours / theirs - 1)} {way} {loss_name(record)}"
    return f"has {rounded(abs(ours - theirs))} {way} {loss_name(record)}"
