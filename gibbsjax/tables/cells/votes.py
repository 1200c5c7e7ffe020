"""Hard labels: which columns hold a model's choice of class, and those choices as numbers."""

from collections.abc import Mapping, Sequence

import numpy as np

from gibbsjax.tables.cells.checks import Cells, stack
from gibbsjax.tables.cells.classes import (
    Observed,
    checked_numbers,
    class_numbers,
    read_classes,
    sort_classes,
    type_of,
)
from gibbsjax.tables.forecasts import Labels, Reading
from gibbsjax.tables.names import listed
from gibbsjax.tables.values.columns import Column, Place, is_nested
from gibbsjax.tables.values.labels import comparable
from gibbsjax.tables.values.numbers import is_whole

# Columns are judged on about so many rows.
_SAMPLE_ROWS = 2000
# A column is made of the target's values if this share of it is. A rare class may be unseen.
_MOSTLY = 0.9
# Ratings have no more steps than this. Beyond it, only exact hits suggest classes.
_FEW_VALUES = 20


def find_voters(
    columns: Mapping[str, Column], observed: Observed, given: Sequence[str]
) -> dict[str, Labels]:
    """The columns that mostly hold the target's classes, or hit them far more than by chance."""
    classes = given or observed.seen
    truth, voters = class_numbers(observed.labels, classes), {}
    for name, column in columns.items():
        if is_nested(column):
            continue
        # A feature has as many labels as rows, which are slow to spell.
        start = read_classes(column[:_SAMPLE_ROWS], classes, name)
        if any(start.names) and np.isnan(class_numbers(start, classes)).all():
            continue
        labels = start if len(column) <= _SAMPLE_ROWS else read_classes(column, classes, name)
        filled = np.array([bool(label) for label in labels.names])[labels.codes]
        votes, wanted = class_numbers(labels, classes)[filled], truth[filled]
        if not filled.any() or np.isfinite(votes).mean() >= _MOSTLY or _has_skill(votes, wanted):
            voters[name] = labels
    return voters


def read_votes(
    voters: Mapping[str, Labels],
    names: list[str],
    observed: Observed,
    given: Sequence[str],
    place: Place,
) -> Cells:
    """The cells of these candidates, of which those that are not `voters` are set aside."""
    if not any(any(labels.names) for labels in voters.values()):
        raise ValueError(
            f"no column holds the target's classes, {listed(observed.seen)}, as hard labels. For "
            'class probabilities, set loss to "log"'
        )
    seen = observed.seen if observed.class_type == "str" else observed.certain
    classes = given or sort_classes([*seen, *other_classes(voters, seen)])
    votes = number_votes(voters, classes, place)
    why = "it does not hold the target's classes"
    set_aside = {name: why for name in names if name not in voters}
    table = stack({name: votes.get(name) for name in names})
    return observed.apply_to(
        Cells(Reading(kind="votes"), names, table, None, set_aside), classes, place
    )


def other_classes(voters: Mapping[str, Labels], classes: Sequence[str]) -> list[str]:
    """Those that get votes and are not among these."""
    known, kind = {"", *map(comparable, classes)}, type_of(classes)
    voted = {comparable(name): name for labels in voters.values() for name in labels.names}
    others = [name for key, name in voted.items() if key not in known]
    # Among whole numbers, a fraction or a word is a slip and not a rare class.
    return [x for x in others if kind == "str" or type_of([classes[0], x]) in (kind, "int")]


def number_votes(
    voters: Mapping[str, Labels], classes: Sequence[str], place: Place
) -> dict[str, np.ndarray]:
    """The votes as the numbers of these classes."""
    return {
        name: checked_numbers(labels, classes, f"column {name!r}", place)
        for name, labels in voters.items()
    }


def could_be_classes(cells: np.ndarray, targets: np.ndarray) -> bool:
    """Whether numbers that would be averaged may be those of three or more classes."""
    if cells.ndim != 2 or targets.ndim != 1 or not is_whole(targets):
        return False
    values, counts = np.unique(targets[np.isfinite(targets)], return_counts=True)
    if not 3 <= len(values) <= counts.sum() / 2:
        return False
    rows = slice(None, None, 1 + len(cells) // _SAMPLE_ROWS)
    cells, targets = cells[rows], targets[rows]
    present = np.isfinite(cells).sum(0)
    labelled = (present > 0) & (np.isin(cells, values).sum(0) >= _MOSTLY * present)
    labelled &= ~(np.floor(cells) < cells).any(0)
    # Ids and features are mostly out of the target's range, and have no say.
    inside = ((cells >= values[0]) & (cells <= values[-1])).sum(0) > _MOSTLY * present
    if not labelled.any() or 2 * labelled.sum() < inside.sum():
        return False
    # Forecasts of counts often hit the commonest one, which is 0.
    rare = targets != values[counts.argmax()]
    votes = cells[rare][:, labelled].T
    return len(values) <= _FEW_VALUES or any(_has_skill(own, targets[rare], 0.4) for own in votes)


def _has_skill(votes: np.ndarray, truth: np.ndarray, margin: float = 0.2) -> bool:
    """Whether the share of hits is higher by this margin than with the rows shuffled."""
    shuffled = np.random.default_rng(0).permutation(truth)
    return bool((votes == truth).sum() - (votes == shuffled).sum() > max(margin * len(votes), 2))
