"""Which kind of cell a table has, and so which of its columns can be candidates."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gibbsjax.options import Roles
from gibbsjax.tables.cells import (
    LARGEST_PROBABILITY,
    SUM_TOLERANCE,
    Cells,
    check_shape,
    checked,
    checked_levels,
    stack,
)
from gibbsjax.tables.classes import (
    Observed,
    checked_numbers,
    given_classes,
    observe,
    order_classes,
    read_classes,
    sort_classes,
    type_of,
)
from gibbsjax.tables.columns import Column, Place, is_text
from gibbsjax.tables.forecasts import Reading
from gibbsjax.tables.names import listed
from gibbsjax.tables.numbers import holds_numbers, read_numbers
from gibbsjax.tables.sheets import Sheet
from gibbsjax.tables.votes import could_be_classes, count_votes, find_voters

_KINDS_BY_LOSS = {"log": "classes", "zero-one": "votes", "crps": "samples"}

# A column is no probability if more than this share of it cannot be one. Fewer cells are slips.
_MOST_SLIPS = 0.1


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
    has_classes = roles.classes is not None or _holds_words(target, place)
    if kind in ("classes", "votes") or (kind is None and roles.loss is None and has_classes):
        return _read_classes(columns, target, kind, roles, sheet, place)

    title = "target" if "target" not in columns else "the target"
    numbers = read_numbers({**columns, title: target}, place, sheet.separator)
    if title not in numbers:
        raise ValueError(
            f'the target must hold numbers, unless loss is "log" or "zero-one", not {target[0]}'
        )
    targets = numbers.pop(title).astype(float, copy=False)
    if np.isinf(targets).any():
        row = int(np.isinf(targets).reshape(len(targets), -1).any(1).argmax())
        raise ValueError(f"the target is infinite in {place(row)}, but a target must be finite")
    set_aside = _lone_numbers(_candidates(numbers))
    table = _stack_without(numbers, set_aside, sheet)
    if targets.shape[1:] == (1,) and (table.ndim == 2 or kind is not None):
        targets = targets[:, 0]
    if kind is None and roles.loss is None and targets.ndim == 1 and _are_probabilities(table):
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
        numbers, classes = count_votes(voters, reading.classes, place, closed=False)
        reading = replace(reading, classes=tuple(classes))
    else:
        numbers = read_numbers(present, place, sheet.separator)
    if labels := [name for name in present if name not in numbers]:
        raise ValueError(f"the columns {listed(labels)} must hold numbers")
    table = stack({name: numbers.get(name) for name in columns}, sheet.source)
    if (
        reading.kind == "classes"
        and reading.classes
        and (table.ndim, len(reading.classes)) != (2, 2)
    ):
        check_shape(table, reading.classes, "classes")
    return checked(Cells(reading, list(columns), table), place)


def _candidates(numbers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    if not numbers:
        raise ValueError("the table has no columns of numbers to weigh")
    return numbers


def _holds_words(target: Column, place: Place) -> bool:
    return is_text(target) and not holds_numbers("target", target, place)


def _stack_without(numbers: dict[str, np.ndarray], set_aside: dict, sheet: Sheet) -> np.ndarray:
    return stack({k: None if k in set_aside else own for k, own in numbers.items()}, sheet.source)


def _lone_numbers(numbers: dict[str, np.ndarray]) -> dict[str, str]:
    """Columns of single numbers, such as an id, beside candidates whose cells hold several."""
    if all(column.ndim == 1 for column in numbers.values()):
        return {}
    lone = [name for name, own in numbers.items() if own.ndim == 1 and not np.isnan(own).all()]
    return dict.fromkeys(lone, "it has one number in a cell, where the candidates have several")


def _are_probabilities(table: np.ndarray) -> bool:
    if table.ndim != 3 or table.shape[2] < 2:
        return False
    errors = abs(table[:100].sum(2) - 1)
    return bool(np.isfinite(errors).any() and not (errors > SUM_TOLERANCE).any())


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
    set_aside = _lone_numbers(numbers) or _improbable(numbers)
    cast = sum(any(labels.names) for labels in voters.values())
    if kind == "votes" or (kind is None and cast > len(numbers) - len(set_aside)):
        if not cast:
            raise ValueError(
                f"no column holds the target's classes, {listed(observed.seen)}, as hard labels. "
                'For class probabilities, set loss to "log"'
            )
        found = count_votes(voters, given or observed.seen, place, closed=bool(given))[1]
        classes = given or sort_classes(found)
        votes = count_votes(voters, classes, place, closed=True)[0]
        names = [name for name in columns if name in votes or name in numbers]
        set_aside = dict.fromkeys(numbers, "it does not hold the target's classes")
        table = stack({name: votes.get(name) for name in names})
        return _with_classes(
            Cells(Reading(kind="votes"), names, table, None, set_aside), classes, observed, place
        )
    if voters:
        return _read_classes(columns, target, "classes", roles, sheet, place)

    if len(set_aside) == len(_candidates(numbers)):
        set_aside = {}  # The check then says what is wrong with them.
    table = _stack_without(numbers, set_aside, sheet)
    if table.ndim > 3:
        raise ValueError("log loss needs probabilities of shape (n, M) or (n, M, C), and n labels")
    own = checked(Cells(Reading(kind="classes"), list(numbers), table, None, set_aside), place)
    classes, notes = order_classes(table, observed, given)
    return _with_classes(own.noting(*notes), classes, observed, place)


def _improbable(numbers: dict[str, np.ndarray]) -> dict[str, str]:
    """The columns that plainly hold no probabilities."""
    found = {}
    for name, column in numbers.items():
        outside = np.count_nonzero((column < 0) | (column > LARGEST_PROBABILITY))
        if column.ndim == 1 and outside > 1 and outside > _MOST_SLIPS * np.isfinite(column).sum():
            found[name] = "it does not hold probabilities"
    return found


def _with_classes(own: Cells, classes: list[str], observed: Observed, place: Place) -> Cells:
    class_type = "str" if observed.class_type == "str" else type_of(classes)
    reading = replace(own.reading, classes=tuple(classes), class_type=class_type)
    targets = checked_numbers(observed.labels, classes, "the target", place)
    return replace(own, reading=reading, targets=targets)
