"""A model whose cell is spread over columns, such as `forest_cat` and `forest_dog`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from gibbsjax.options import Roles
from gibbsjax.tables.cells.checks import SUM_TOLERANCE, checked_levels
from gibbsjax.tables.cells.classes import given_classes, observe, sort_classes
from gibbsjax.tables.names import listed
from gibbsjax.tables.sources.sheets import Sheet
from gibbsjax.tables.values.columns import Column, is_nested, take
from gibbsjax.tables.values.labels import spelled
from gibbsjax.tables.values.numbers import read_numbers

_JOINERS = " _-.:=/|"
# So many models and rows show whether columns sum to 1.
_SAMPLE_MODELS, _SAMPLE_ROWS = 20, 200

ColumnsByModel = dict[str, list[str]]


def find_parts(names: Iterable[str], endings: Sequence[str]) -> ColumnsByModel:
    """By model, its column for each of the endings, if it has them all."""
    columns, endings = _by_spelling(names), [ending.lower() for ending in endings]
    parts = {}
    for stem in _stems(columns, endings):
        own = [columns[stem + ending] for ending in endings]
        parts[own[0][: len(stem)].rstrip(_JOINERS)] = own
    return parts


def find_flat_models(
    sheet: Sheet, names: list[str], target: Column | None, roles: Roles
) -> tuple[ColumnsByModel, Roles]:
    """The models that have a column for each level or class, and the roles that follow."""
    if roles.quantiles is not None:
        return find_parts(names, spelled(checked_levels(roles.quantiles))), roles
    if (
        target is None
        or not names
        or (is_nested(target) and getattr(target, "shape", ())[1:] != (1,))
    ):
        return {}, roles
    given = given_classes(roles.classes)
    # Most targets are numbers, a few of which show that no columns are named after them.
    few = observe(take(target, sheet.sample_rows(_SAMPLE_ROWS)), given, is_typed=True)
    if few.certain and not find_parts(names, few.certain):
        return {}, roles
    observed = observe(target, given, is_typed=True)
    for classes in filter(None, [given] if given else [observed.seen, observed.certain]):
        parts, classes = _class_parts(sheet, names, classes, closed=bool(given))
        if parts and roles.loss not in (None, "log"):
            raise ValueError(
                f"columns such as {listed(next(iter(parts.values())), 3)} hold class "
                'probabilities, which are scored by the loss "log"'
            )
        if parts:
            return parts, replace(roles, classes=classes, loss="log")
    return {}, roles


def gather(sheet: Sheet, parts: ColumnsByModel) -> dict[str, np.ndarray]:
    """Each model's columns as one, of shape (n, K)."""
    columns = sheet.select(name for own in parts.values() for name in own).columns
    numbers = read_numbers(columns, sheet.place, sheet.separator)
    if labels := [name for name in columns if name not in numbers]:
        raise ValueError(f"the columns {listed(labels)} must hold numbers")
    return {model: np.stack([numbers[name] for name in own], 1) for model, own in parts.items()}


def _class_parts(
    sheet: Sheet, names: list[str], classes: list[str], *, closed: bool
) -> tuple[ColumnsByModel, list[str]]:
    """The models whose columns end in these classes and sum to 1, and the classes.

    Unless `closed`, the classes include any that the columns have and the target has not shown.
    """
    columns, endings = _by_spelling(names), [name.lower() for name in classes]
    if not (stems := _stems(columns, endings)):
        return {}, classes
    claimed = {columns[stem + ending] for stem in stems for ending in endings}
    spare = [x for x in names if x not in claimed and x.lower().startswith(stems[0])]
    unseen = [] if closed else spelled(name[len(stems[0]) :] for name in spare)
    unseen = [x for x in unseen if x and all(stem + x.lower() in columns for stem in stems)]
    for tried in (sort_classes([*classes, *unseen]), classes) if unseen else (classes,):
        parts = find_parts(names, tried)
        sums = [_sums_to_one(sheet.select(own)) for own in list(parts.values())[:_SAMPLE_MODELS]]
        if len(tried) > 1 and 2 * sum(sums) >= len(sums):
            return parts, tried
    return {}, classes


def _by_spelling(names: Iterable[str]) -> dict[str, str]:
    """Names in lower case, and also without the ".0" that a class has if it was a float."""
    lower = {name.lower(): name for name in names}
    return {spelling.removesuffix(".0"): name for spelling, name in lower.items()} | lower


def _stems(columns: dict[str, str], endings: list[str]) -> list[str]:
    stems = [name.removesuffix(endings[0]) for name in columns if name.endswith(endings[0])]
    return [x for x in stems if x.strip(_JOINERS) and all(x + end in columns for end in endings)]


def _sums_to_one(sheet: Sheet) -> bool:
    sheet = sheet.take(sheet.sample_rows(_SAMPLE_ROWS))
    numbers = list(read_numbers(sheet.columns, sheet.place, sheet.separator).values())
    if len(numbers) < len(sheet.columns) or any(own.ndim > 1 for own in numbers):
        return False
    errors = abs(np.sum(numbers, 0, float) - 1)
    # Not a mere majority: two models' hard labels, 0 and 1, sum to 1 wherever they disagree.
    return bool((errors <= SUM_TOLERANCE).sum() > 0.8 * np.isfinite(errors).sum())
