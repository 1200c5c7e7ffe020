"""A model whose cell is spread over columns, such as `forest_cat` and `forest_dog`."""

from collections.abc import Iterable, Sequence

import numpy as np

from gibbsjax.tables.cells import SUM_TOLERANCE
from gibbsjax.tables.classes import sort_classes
from gibbsjax.tables.numbers import read_numbers
from gibbsjax.tables.sheets import Sheet

_JOINERS = " _-.:=/|"

Parts = dict[str, list[str]]


def find_parts(names: Iterable[str], endings: Sequence[str]) -> Parts:
    """By model, its column for each of the endings, if it has them all."""
    columns = {_plain(name): name for name in names}
    first, *others = map(_plain, endings)
    parts = {}
    for plain, name in columns.items():
        stem = plain.removesuffix(first)
        if stem != plain and stem.strip(_JOINERS) and all(stem + x in columns for x in others):
            model = name[: len(stem)].rstrip(_JOINERS)
            parts[model] = [name, *(columns[stem + ending] for ending in others)]
    return parts


def find_class_parts(
    sheet: Sheet, names: list[str], classes: list[str], *, closed: bool
) -> tuple[Parts, list[str]]:
    """The models whose columns end in these classes and sum to 1, and the classes.

    Unless `closed`, the classes include any that the columns have and the target has not shown.
    """
    parts = find_parts(names, classes)
    if not parts:
        return {}, classes
    claimed = {name for own in parts.values() for name in own}
    stem = next(iter(parts.values()))[0].removesuffix(".0")[: -len(classes[0])]
    spare = [name for name in names if name not in claimed and name.startswith(stem)]
    endings = [] if closed else [name.removeprefix(stem).removesuffix(".0") for name in spare]
    unseen = [x for x in endings if x and find_parts(names, [*classes, x]).keys() >= parts.keys()]
    start = sheet.select(claimed | set(names) if unseen else claimed)
    start = start.take(np.arange(0, sheet.rows, 1 + sheet.rows // 200))
    for tried in ([sort_classes([*classes, *unseen])] if unseen else []) + [classes]:
        parts = find_parts(names, tried)
        if 2 * sum(_sums_to_one(start.select(own)) for own in parts.values()) >= len(parts):
            return parts, tried
    return {}, classes


def gather(sheet: Sheet, parts: Parts) -> dict[str, np.ndarray]:
    """Each model's columns as one, of shape (n, K)."""
    columns = sheet.select(name for own in parts.values() for name in own).columns
    numbers = read_numbers(columns, sheet.place, sheet.separator)
    for name in columns.keys() - numbers.keys():
        raise ValueError(f"column {name!r} must hold numbers")
    return {model: np.stack([numbers[name] for name in own], 1) for model, own in parts.items()}


def _plain(name: str) -> str:
    return name.lower().removesuffix(".0")


def _sums_to_one(sheet: Sheet) -> bool:
    numbers = list(read_numbers(sheet.columns, sheet.place, sheet.separator).values())
    if len(numbers) < len(sheet.columns) or any(own.ndim > 1 for own in numbers):
        return False
    errors = abs(np.sum(numbers, 0, float) - 1)
    # Not a mere majority: two models' hard labels, 0 and 1, sum to 1 wherever they disagree.
    return bool((errors <= SUM_TOLERANCE).sum() > 0.8 * np.isfinite(errors).sum())
