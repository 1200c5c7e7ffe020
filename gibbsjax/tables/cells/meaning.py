"""Which kind of cell a table has, and so which of its columns can be candidates."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gibbsjax.options import Roles
from gibbsjax.tables.cells.checks import (
    Cells,
    check_shape,
    checked,
    checked_levels,
    lone_numbers,
    stack,
)
from gibbsjax.tables.cells.classes import given_classes, observe, read_classes
from gibbsjax.tables.cells.probabilities import (
    are_probabilities,
    no_probabilities,
    read_probabilities,
)
from gibbsjax.tables.cells.votes import (
    could_be_classes,
    find_voters,
    number_votes,
    other_classes,
    read_votes,
)
from gibbsjax.tables.forecasts import Reading
from gibbsjax.tables.names import listed
from gibbsjax.tables.sources.sheets import Sheet
from gibbsjax.tables.values.columns import Column, Place, is_text
from gibbsjax.tables.values.numbers import holds_numbers, read_numbers

_KINDS_BY_LOSS = {"log": "classes", "zero-one": "votes", "crps": "samples"}


def check_roles(roles: Roles) -> None:
    """Refuse arguments that contradict each other."""
    if (roles.target is None) == (roles.values is None):
        raise ValueError(
            'say what the cells are: give either values ("log-density", "density" or "loss") '
            "or the target that they predict, and not both"
        )
    if roles.values is not None:
        if roles.loss not in (None, "squared") and (roles.loss != "log" or roles.values == "loss"):
            raise ValueError("loss scores predictions, so it needs a target instead of values")
        if roles.classes is not None or roles.quantiles is not None:
            raise ValueError("classes and quantiles describe predictions, so they need a target")
    if roles.quantiles is not None and (roles.loss is not None or roles.classes is not None):
        raise ValueError(
            "quantiles are scored by the interval score, so they take no loss or classes"
        )
    if roles.classes is not None and roles.loss not in (None, "log", "zero-one"):
        raise ValueError('classes are scored by the loss "log", or by "zero-one" for hard labels')


def read_cells(
    columns: Mapping[str, Column], target: Column | None, roles: Roles, sheet: Sheet, place: Place
) -> Cells:
    """The cells of those columns that can be candidates, and their targets."""
    check_roles(roles)
    kind = roles.values or _KINDS_BY_LOSS.get(str(roles.loss))
    if roles.quantiles is not None:
        kind = "quantiles"
    if target is None:
        numbers = _candidates(read_numbers(columns, place, sheet.separator))
        own = Cells(Reading(kind=str(kind)), list(numbers), stack(numbers, sheet.source))
        return checked(own, place)
    is_named = isinstance(roles.target, str) and roles.target not in columns
    title = roles.target if is_named else "the target"
    is_open = kind is None and roles.loss is None
    has_words = is_open and is_text(target) and not holds_numbers(title, target, place)
    if kind in ("classes", "votes") or has_words or roles.classes is not None:
        return _read_classes(columns, target, kind, roles, sheet, place)

    numbers = read_numbers({**columns, title: target}, place, sheet.separator)
    if title not in numbers:
        raise ValueError(
            f'the target must hold numbers, unless loss is "log" or "zero-one", not {target[0]}'
        )
    targets = numbers.pop(title).astype(float, copy=False)
    if np.isinf(targets).any():
        row = int(np.isinf(targets).reshape(len(targets), -1).any(1).argmax())
        raise ValueError(f"the target is infinite in {place(row)}, but a target must be finite")
    set_aside = lone_numbers(_candidates(numbers))
    table = stack(numbers, sheet.source, set_aside)
    if targets.shape[1:] == (1,) and (table.ndim == 2 or kind is not None):
        targets = targets[:, 0]
    if is_open and targets.ndim == 1 and are_probabilities(table):
        return _read_classes(columns, target, "classes", roles, sheet, place)

    reading = Reading(kind=kind or "point")
    if roles.quantiles is not None:
        given = checked_levels(roles.quantiles)
        levels = tuple(sorted(given))
        reading = replace(reading, levels=levels, given_levels=() if given == levels else given)
    _check_predictions(table, targets, reading.kind, roles)
    return checked(Cells(reading, list(numbers), table, targets, set_aside), place)


def read_new_cells(
    columns: Mapping[str, Column | None], reading: Reading, sheet: Sheet, place: Place
) -> Cells:
    """The cells of these candidates, of a kind that is known. None is a wholly missing one."""
    present = {name: column for name, column in columns.items() if column is not None}
    if reading.kind == "votes":
        voters = {name: read_classes(own, reading.classes, name) for name, own in present.items()}
        classes = (*reading.classes, *other_classes(voters, reading.classes))
        numbers, reading = number_votes(voters, classes, place), replace(reading, classes=classes)
    else:
        numbers = read_numbers(present, place, sheet.separator)
    if labels := [name for name in present if name not in numbers]:
        raise ValueError(f"the columns {listed(labels)} must hold numbers")
    table = stack({name: numbers.get(name) for name in columns}, sheet.source)
    is_single = table.ndim == 2 and len(reading.classes) == 2
    if reading.kind == "classes" and reading.classes and not is_single:
        check_shape(table, reading.classes, "classes")
    return checked(Cells(reading, list(columns), table), place)


def _candidates(numbers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    if not numbers:
        raise ValueError("the table has no columns of numbers to weigh")
    return numbers


def _check_predictions(table: np.ndarray, targets: np.ndarray, kind: str, roles: Roles) -> None:
    if kind == "samples" and table.ndim != 3:
        raise ValueError(f'loss "crps" needs samples of shape (n, M, draws), got {table.shape}')
    if kind != "point" and targets.ndim > 1:
        raise ValueError(
            f"{kind} need one target for each row, but each has shape {targets.shape[1:]}"
        )
    if kind == "point" and not callable(roles.loss) and targets.shape[1:] != table.shape[2:]:
        raise ValueError(
            f"each prediction has shape {table.shape[2:]}, but each target {targets.shape[1:]}. "
            'For class probabilities, set loss to "log"; for samples, to "crps"; and for '
            "quantiles, give their levels"
        )
    if kind == "point" and roles.loss is None and could_be_classes(table, targets):
        raise ValueError(
            "the cells take only the target's whole numbers, so they could be classes or ratings. "
            'Set loss to "zero-one" for classes, which vote, or to "squared" or "absolute" for '
            "numbers, which are averaged"
        )


def _read_classes(
    columns: Mapping[str, Column],
    target: Column,
    kind: str | None,
    roles: Roles,
    sheet: Sheet,
    place: Place,
) -> Cells:
    """Probabilities or votes, whichever the loss says, or else most of the columns hold."""
    given = given_classes(roles.classes)
    observed = observe(target, given, is_typed=sheet.separator is None)
    voters = {} if kind == "classes" else find_voters(columns, observed, given)
    others = {name: column for name, column in columns.items() if name not in voters}
    numbers = read_numbers(others, place, sheet.separator)
    votes = sum(any(labels.names) for labels in voters.values())
    probabilities = len(numbers) - len(no_probabilities(numbers))
    if kind == "votes" or (kind is None and votes > probabilities):
        names = [name for name in columns if name in voters or name in numbers]
        return read_votes(voters, names, observed, given, place)
    if kind is None and not probabilities:
        raise ValueError(
            f"the target holds labels such as {listed(observed.seen, 3)}, but no column holds "
            "those or their probabilities. A target that is not classes must hold numbers"
        )
    if voters:  # Under log loss, labels 0 and 1 are probabilities too.
        numbers = read_numbers(columns, place, sheet.separator)
    return read_probabilities(_candidates(numbers), observed, given, sheet, place)
