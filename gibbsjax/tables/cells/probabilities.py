"""Class probabilities: which columns hold them, and which probability belongs to which class."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from gibbsjax.tables.cells.checks import (
    LARGEST_PROBABILITY,
    SUM_TOLERANCE,
    Cells,
    checked,
    lone_numbers,
    stack,
)
from gibbsjax.tables.cells.classes import Observed, class_numbers, sort_classes, type_of
from gibbsjax.tables.forecasts import Labels, Reading
from gibbsjax.tables.names import listed
from gibbsjax.tables.sources.sheets import Sheet
from gibbsjax.tables.values.columns import Place
from gibbsjax.tables.values.labels import comparable

# A column is no probability if more than this share of it cannot be one. Fewer cells are slips.
_MOST_SLIPS = 0.1
# Readings are compared on at most so many rows, which is ample to tell them apart.
_SAMPLE_ROWS = 20_000
# One reading is clearly better than another by so many standard errors.
_CLEAR = 3.0
# Overruling the only reading takes this much probability too. Cross-validation alone makes a
# model with no skill lean slightly, but steadily, towards the wrong class.
_LEAST_GAIN = 0.05


def read_probabilities(
    numbers: Mapping[str, np.ndarray],
    observed: Observed,
    given: Sequence[str],
    sheet: Sheet,
    place: Place,
) -> Cells:
    """The cells, in an order of classes that is `given` or that the target bears out."""
    set_aside = no_probabilities(numbers)
    if len(set_aside) == len(numbers):
        set_aside = {}  # The check then says what is wrong with them.
    table = stack(numbers, sheet.source, set_aside)
    if table.ndim > 3:
        raise ValueError("log loss needs probabilities of shape (n, M) or (n, M, C), and n labels")
    own = checked(Cells(Reading(kind="classes"), list(numbers), table, None, set_aside), place)
    classes, notes = _order_classes(table, observed, given)
    return observed.apply_to(own.noting(*notes), classes, place)


def no_probabilities(numbers: Mapping[str, np.ndarray]) -> dict[str, str]:
    """The columns that plainly hold none, with why."""
    found = lone_numbers(numbers)
    for name, column in numbers.items():
        if column.ndim == 1 and name not in found:
            outside = np.count_nonzero((column < 0) | (column > LARGEST_PROBABILITY))
            if outside > max(1, _MOST_SLIPS * np.isfinite(column).sum()):
                found[name] = "it does not hold probabilities"
    return found


def are_probabilities(table: np.ndarray) -> bool:
    """Whether each of the first cells holds several numbers that sum to 1."""
    if table.ndim != 3 or table.shape[2] < 2:
        return False
    errors = abs(table[:100].sum(2) - 1)
    return bool(np.isfinite(errors).any() and not (errors > SUM_TOLERANCE).any())


def _order_classes(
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
    # Whoever names the classes of both probabilities has left nothing to doubt.
    if count == 2 and not (given and cells.ndim == 3):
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
    seen = (
        observed.seen
        if len(observed.seen) <= count and observed.class_type == "str"
        else observed.certain
    )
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
    first, second = (side.var(0) / np.maximum(side.count(0) - 1, 1) for side in sides)
    error = np.sqrt((first + second).filled(1))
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
