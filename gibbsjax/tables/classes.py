"""The classes of a target, and which probability belongs to which."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gibbsjax.tables.columns import Column, Place, is_text
from gibbsjax.tables.forecasts import Labels
from gibbsjax.tables.labels import comparable, read_labels, renamed, says_missing, spelled
from gibbsjax.tables.names import listed

# Readings are compared on at most so many rows, which is ample to tell them apart.
_SAMPLE_ROWS = 20_000
# One reading is clearly better than another by so many standard errors.
_CLEAR = 3.0
# Overruling the only reading takes this much probability too. Cross-validation alone makes a
# model with no skill lean slightly, but steadily, towards the wrong class.
_LEAST_GAIN = 0.05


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


def observe(target: Column, given: Sequence[str], *, is_typed: bool) -> Observed:
    """A target's labels. Unless it `is_typed`, as in a frame, text may stand for numbers."""
    if isinstance(target, np.ndarray) and target.shape[1:] == (1,):
        target = target[:, 0]
    labels = read_classes(target, given, "a target of classes")
    class_type = "str" if is_typed and is_text(target) else type_of(labels.names)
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


def order_classes(
    cells: np.ndarray, observed: Observed, given: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The classes in the order of the probabilities, and a note if that was not given."""
    count = 2 if cells.ndim == 2 else cells.shape[2]
    if given and len(given) != count:
        raise ValueError(f"classes lists {len(given)}, but the probabilities are those of {count}")
    orders = [list(given)] if given else _possible_orders(observed, count)
    rows = slice(None, None, 1 + len(cells) // _SAMPLE_ROWS)
    sample, labels = cells[rows], Labels(observed.labels.codes[rows], observed.labels.names)
    chances = _mean_probabilities(sample)
    scores = [_scores(chances, class_numbers(labels, order)) for order in orders]
    best = int(np.argmax([np.nansum(score) for score in scores]))
    classes = orders[best]
    for order, score in zip(orders, scores, strict=True):
        if order is not classes and not _is_clear(scores[best] - score, _CLEAR):
            raise ValueError(
                f"the probabilities could be in the order {listed(classes)} or in the order "
                f"{listed(order)}, and neither fits clearly better. Give classes"
            )
    numbers = class_numbers(labels, classes)
    if count == 2:
        _check_two_classes(sample if sample.ndim == 2 else sample[..., 1], numbers, classes)
    elif not given:
        _check_other_orders(chances, numbers, classes)

    counted = [comparable(name) for name in classes] == [str(i) for i in range(count)]
    if given or (counted and len(orders) == 1):
        return classes, []
    why = ", which fits them clearly best" if len(orders) > 1 else ""
    if cells.ndim == 2:
        return classes, [f"The probabilities are taken to be those of class {classes[1]!r}{why}."]
    return classes, [f"Class probabilities are taken to be in the order {listed(classes)}{why}."]


def _possible_orders(observed: Observed, count: int) -> list[list[str]]:
    seen = observed.seen
    if len(seen) > count or observed.class_type != "str":
        seen = sort_classes([name for name in seen if name.lower() != "none"])
    own = observed.categories
    orders = [seen, [name for name in own if name in seen], sort_classes(own), own]
    if observed.class_type == "str":  # As scikit-learn sorts digits that are text.
        orders.append(sorted(seen))
    if type_of(seen) == "bool":
        orders.append(["False", "True"])
    elif type_of(seen) == "int":
        starts = (0,) if count == 2 and "2" not in seen else (0, 1)
        orders += [[str(start + i) for i in range(count)] for start in starts]
    orders = [order for order in orders if len(order) == count and set(seen) <= set(order)]
    # Orders that differ only in classes that never occur score alike.
    by_places = {tuple(map(order.index, seen)): order for order in reversed(orders)}
    if not by_places:
        single = ". Each single probability is that of the last of two" if count == 2 else ""
        raise ValueError(
            f"the target has the classes {listed(seen)}, but the probabilities are those of "
            f"{count}. Give classes, in the order of the probabilities{single}"
        )
    return list(by_places.values())


def _mean_probabilities(cells: np.ndarray) -> np.ndarray:
    """The models' mean on each row, less its mean over the rows, so that no bias counts."""
    present = np.isfinite(cells)
    means = cells.sum(1, where=present) / np.maximum(present.sum(1), 1)
    filled = present.any(1)
    means = np.where(filled, means - means.sum(0) / np.maximum(filled.sum(0), 1), 0)
    return np.stack([-means, means], 1) if cells.ndim == 2 else means


def _scores(chances: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    chosen = chances[np.arange(len(numbers)), np.nan_to_num(numbers).astype(int)]
    return np.where(np.isnan(numbers), np.nan, chosen)


def _is_clear(gains: np.ndarray, errors: float, least: float = 0.0) -> bool:
    gains = gains[np.isfinite(gains)]
    if len(gains) < 2:
        return False
    return bool(gains.mean() > max(least, errors * gains.std(ddof=1) / math.sqrt(len(gains))))


def _check_two_classes(chances: np.ndarray, numbers: np.ndarray, classes: list[str]) -> None:
    """Refuse if more models clearly give the first class's probability than the second's."""
    sides = [np.ma.masked_invalid(chances[numbers == number]) for number in (0, 1)]
    # A variance from fewer than five rows may be tiny by chance.
    if min(map(len, sides)) < 5:
        return
    gain = (sides[1].mean(0) - sides[0].mean(0)).filled(0)
    error = np.sqrt(sum(side.var(0) / np.maximum(side.count(0) - 1, 1) for side in sides).filled(1))
    # The largest of many chance results grows with the square root of the log of their number.
    clear = abs(gain) > np.maximum(_LEAST_GAIN, (_CLEAR + math.sqrt(math.log(len(gain)))) * error)
    if (clear & (gain < 0)).sum() > (clear & (gain > 0)).sum():
        raise ValueError(
            f"the probabilities that should be those of class {classes[1]!r} are clearly higher "
            f"where the class is {classes[0]!r}. If they are that class's, give the classes in the "
            f"order {listed(classes[::-1])}"
        )


def _check_other_orders(chances: np.ndarray, numbers: np.ndarray, classes: list[str]) -> None:
    """Refuse if each class has a favourite probability of its own, and some are misplaced."""
    known = ~np.isnan(numbers)
    chances, numbers = chances[known], numbers[known].astype(int)
    totals = np.zeros((len(classes), len(classes)))
    np.add.at(totals, numbers, chances)
    places = np.where(totals.any(1), totals.argmax(1), np.arange(len(classes)))
    gains = _scores(chances, places[numbers]) - _scores(chances, numbers)
    # The rival order was picked to fit these rows, so it must win by twice as much.
    if len(set(places)) == len(classes) and _is_clear(gains, 2 * _CLEAR, _LEAST_GAIN):
        raise ValueError(
            f"the probabilities do not fit the classes in the order {listed(classes)}, but do in "
            f"the order {listed(classes[i] for i in places.argsort())}. Give classes"
        )
