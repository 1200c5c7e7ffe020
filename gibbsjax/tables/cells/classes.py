"""A target's classes, and labels as the numbers of classes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gibbsjax.tables.cells.checks import Cells
from gibbsjax.tables.forecasts import Labels
from gibbsjax.tables.names import listed
from gibbsjax.tables.values.columns import Column, Place, is_text
from gibbsjax.tables.values.labels import comparable, read_labels, renamed, says_missing, spelled


class Observed(NamedTuple):
    """A target as classes."""

    labels: Labels
    """With "" for a row that has none."""
    class_type: str
    categories: list[str]
    """In their own order, if the target is categorical."""

    @property
    def seen(self) -> list[str]:
        """The classes that occur, sorted."""
        return sort_classes([name for name in self.labels.names if name])

    @property
    def certain(self) -> list[str]:
        """The same without "None", which may be a class or a word for a missing one."""
        return sort_classes([name for name in self.seen if name.lower() != "none"])

    def apply_to(self, own: Cells, classes: Sequence[str], place: Place) -> Cells:
        """The cells with these classes, and with their numbers as the targets."""
        class_type = "str" if self.class_type == "str" else type_of(classes)
        reading = replace(own.reading, classes=tuple(classes), class_type=class_type)
        targets = checked_numbers(self.labels, classes, "the target", place)
        return replace(own, reading=reading, targets=targets)


def observe(target: Column, given: Sequence[str], *, is_typed: bool) -> Observed:
    """A target's labels. Unless it `is_typed`, as in a frame, text may stand for numbers."""
    if isinstance(target, np.ndarray) and target.shape[1:] == (1,):
        target = target[:, 0]
    labels = read_classes(target, given, "a target of classes")
    class_type = (
        "str" if is_typed and is_text(target) else type_of([x for x in labels.names if x != "None"])
    )
    categories = []
    if not isinstance(target, np.ndarray) and pa.types.is_dictionary(target.type):
        categories = spelled(target.unify_dictionaries().chunk(0).dictionary.to_pylist())
    return Observed(labels, class_type, categories)


def read_classes(column: Column, given: Sequence[str], role: str) -> Labels:
    """Labels, among which a word such as "NA" is a missing one unless it is `given` as a class."""
    labels = read_labels(column, role)
    names = ["" if says_missing(name) and name not in given else name for name in labels.names]
    return renamed(labels.codes, names)


def given_classes(classes: Sequence | None) -> list[str]:
    """The argument `classes`, as labels."""
    if classes is None:
        return []
    names = [] if isinstance(classes, str) else spelled(classes)
    if len(names) < 2 or len(set(map(comparable, names))) < len(names):
        raise ValueError(f"classes must list two or more different classes, got {classes!r}")
    return names


def type_of(names: Sequence[str]) -> str:
    """The type whose values are spelled as all of these are."""
    patterns = {
        "bool": "True|False",
        "int": r"0|-?[1-9]\d{0,17}",
        "float": r"-?(0|[1-9]\d{0,14})(\.\d+)?",
    }
    fits = (kind for kind, x in patterns.items() if all(re.fullmatch(x, n) for n in names if n))
    return next(fits, "str")


def sort_classes(names: Sequence[str]) -> list[str]:
    """Numbers by their value, and text as Python sorts it."""
    return sorted(names, key=float) if type_of(names) in ("int", "float") else sorted(names)


def class_numbers(labels: Labels, classes: Sequence[str]) -> np.ndarray:
    """The number of each row's class, or NaN if it has none of these."""
    numbers = {comparable(name): float(number) for number, name in enumerate(classes)}
    return np.array([numbers.get(comparable(name), np.nan) for name in labels.names])[labels.codes]


def checked_numbers(labels: Labels, classes: Sequence[str], owner: str, place: Place) -> np.ndarray:
    """As `class_numbers`, but a label that is no class is an error. "None" then is no label."""
    numbers = class_numbers(labels, classes)
    labelled = np.array([name.lower() not in ("", "none") for name in labels.names])[labels.codes]
    if (unknown := labelled & np.isnan(numbers)).any():
        row = int(unknown.argmax())
        raise ValueError(
            f"{owner} has {labels.names[labels.codes[row]]!r} in {place(row)}, which is not among "
            f"the classes {listed(classes)}"
        )
    return numbers
