"""Which columns hold numbers, and those numbers, however they were typed."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa

from gibbsjax.tables.limits import check_size
from gibbsjax.tables.values.columns import (
    MISSING,
    Arrow,
    Column,
    Place,
    from_numpy,
    from_texts,
    is_missing,
    is_text,
    matches,
    pc,
    to_arrow,
    to_flags,
    to_numpy,
)
from gibbsjax.tables.values.dates import looks_like_dates

_SPACES = (
    " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
)


def _spelling(decimal: str, thousands: str) -> str:
    # Groups of two are India's, as in 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(([{thousands}{_SPACES}]\d{{3}})+|(,\d\d)+[{thousands}]\d{{3}})"
    digits = rf"(\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+"
    sign = "[-+\N{MINUS SIGN}]?"
    return rf"^({sign}(({digits})(e{sign}\d+)?|inf|infinity)|true|false)$"


# How numbers are written under each decimal mark.
_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_NUMBER = "|".join(_SPELLINGS.values())
# As that, but also with units, accountants' brackets or misplaced separators.
_NEARLY_A_NUMBER = r"^[(+\-$€£¥<>~' ]*\d[\d.,' \x{a0}\x{202f}]*([ \x{a0}]?[%$€£¥)-]| [a-z]{1,3})?$"
_VALUE = re.compile(f"{_NUMBER}|{MISSING}", re.IGNORECASE)

# Text is converted so many cells at a time, which takes few calls and little memory.
_BATCH_CELLS = 2**19


def is_value(cell: str) -> bool:
    """Whether one cell holds a number, or says that it has none."""
    return bool(cell.strip() and _VALUE.match(cell.strip()))


def read_numbers(
    columns: Mapping[str, Column], place: Place, separator: str | None = None
) -> dict[str, np.ndarray]:
    """Those of the columns that hold numbers. One of numbers and labels is an error.

    They are read together, since one column may show what a comma means in another.
    """
    texts = {name: to_arrow(column) for name, column in columns.items() if is_text(column)}
    typed = {name: _typed(name, own) for name, own in columns.items() if name not in texts}
    found = {name: numbers for name, numbers in typed.items() if numbers is not None}
    has_fractions = any(_has_fractions(numbers[:100]) for numbers in found.values())
    unusual = {}
    for batch in _batches(texts):
        if (numbers := _plain_numbers(_joined(batch))) is None:
            unusual |= _numeric_texts(batch, place)
        else:
            found.update(zip(batch, numbers.reshape(len(batch), -1), strict=True))

    numeric = {name: text for name, text in texts.items() if name in found or name in unusual}
    if numeric and (unusual or separator == ";"):
        mark = _decimal_mark(numeric, place, separator, has_fractions)
        for batch in _batches(numeric if mark == "," else unusual):
            numbers = _spelled_numbers(_joined(batch), mark)
            found.update(zip(batch, numbers.reshape(len(batch), -1), strict=True))
    return {name: found[name] for name in columns if name in found}


def require_numbers(name: str, column: Column, place: Place, separator: str | None) -> np.ndarray:
    """One column that must hold numbers, in float64."""
    numbers = read_numbers({name: column}, place, separator).get(name)
    if numbers is None:
        raise ValueError(f"{name} must hold numbers, but {place(0)} has {str(column[0])[:40]!r}")
    return numbers.astype(float, copy=False)


def holds_numbers(name: str, text: Column, place: Place) -> bool:
    """Whether a column of text holds numbers, whatever their decimal mark."""
    text = to_arrow(text)
    return _plain_numbers(text) is not None or bool(_numeric_texts({name: text}, place))


def is_whole(numbers: np.ndarray) -> bool:
    """Whether no number has a fraction."""
    return not _has_fractions(numbers[:9]) and not _has_fractions(numbers)


def _has_fractions(numbers: np.ndarray) -> bool:
    return numbers.dtype.kind == "f" and bool((np.floor(numbers) < numbers).any())


def _typed(name: str, column: Column) -> np.ndarray | None:
    """The numbers in a column whose type says that it has them."""
    if isinstance(column, np.ndarray):
        return column
    column, types = to_arrow(column), pa.types
    kind = column.type
    if types.is_decimal(kind):  # Arrow's direct cast may be off in the last digit.
        return to_numpy(column.cast(pa.string()))
    if types.is_floating(kind) or types.is_integer(kind) or kind in (pa.bool_(), pa.null()):
        return to_numpy(column)
    if isinstance(kind, pa.FixedShapeTensorType):
        storage = pa.chunked_array([chunk.storage for chunk in column.chunks])
        numbers = _typed(name, storage)
        return None if numbers is None else numbers.reshape(-1, *kind.shape)
    if not (types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)):
        return None

    if (items := _typed(name, pc.list_flatten(column))) is None:
        return None
    lengths = to_numpy(pc.list_value_length(column), np.int64, 0)
    length, filled = int(lengths.max(initial=0)), lengths > 0
    if (lengths[filled] != length).any():
        raise ValueError(f"the rows of column {name!r} differ in length")
    if filled.all():
        return items.reshape(len(column), length, *items.shape[1:])
    check_size(len(column) * length)
    numbers = np.full((len(column), length, *items.shape[1:]), np.nan)
    numbers[filled] = items.reshape(filled.sum(), length, *items.shape[1:])
    return numbers if length else np.full(len(column), np.nan)


def _batches(texts: dict[str, Arrow]) -> Iterator[dict[str, Arrow]]:
    names = list(texts)
    size = 1 + _BATCH_CELLS // max(len(texts[names[0]]), 1) if names else 1
    for start in range(0, len(names), size):
        yield {name: texts[name] for name in names[start : start + size]}


def _joined(texts: dict[str, Arrow]) -> Arrow:
    return pa.chunked_array(
        [chunk for text in texts.values() for chunk in text.chunks], pa.string()
    )


def _nulled(text: Arrow, flags: Arrow) -> Arrow:
    return pc.if_else(flags, pa.nulls(1, pa.string())[0], text)


def _plain_numbers(text: Arrow) -> np.ndarray | None:
    """The numbers, if Arrow reads them all as they stand."""
    blank = pc.is_in(text, value_set=from_texts(["", "NA"]))
    text = _nulled(text, blank) if to_flags(blank).any() else text
    with suppress(pa.ArrowInvalid):
        to_numpy(text[:100])  # Arrow goes on after a failure, and each is slow.
        return to_numpy(text)
    return None


def _spelled_numbers(text: Arrow, mark: str) -> np.ndarray:
    text = pc.utf8_lower(pc.utf8_trim_whitespace(_nulled(text, from_numpy(is_missing(text)))))
    removed = dict.fromkeys(_SPACES + ("," if mark == "." else "."), "")
    for old, new in (
        removed | {mark: ".", "\N{MINUS SIGN}": "-", "true": "1", "false": "0"}
    ).items():
        if old != new and to_flags(pc.match_substring(text, old)).any():
            text = pc.replace_substring(text, old, new)
    return to_numpy(text)


def _numeric_texts(texts: dict[str, Arrow], place: Place) -> dict[str, Arrow]:
    """Those of the columns that hold only numbers, if the rest plainly hold labels."""
    cells, shape = _joined(texts), (len(texts), -1)
    present, numeric = ~is_missing(cells).reshape(shape), matches(cells, _NUMBER).reshape(shape)
    found = {}
    for (name, text), filled, numbers in zip(texts.items(), present, numeric, strict=True):
        if (numbers == filled).all():
            found[name] = text
        elif _is_meant_as_numbers(text, filled, numbers):
            row = int((filled & ~numbers).argmax())
            raise ValueError(
                f"column {name!r} holds numbers, but {place(row)} has {text[row].as_py()[:40]!r}. "
                "Write a plain number there, without units, or leave it empty. If the column is "
                "a label, ignore it"
            )
    return found


def _is_meant_as_numbers(text: Arrow, filled: np.ndarray, numbers: np.ndarray) -> bool:
    if numbers.any() and (numbers & matches(text, r"[.,]\d")).any():
        return True
    if numbers.any() and matches(text, r"^0\d+$").any():  # Codes, such as 01, 06 and US.
        return False
    nearly = numbers | matches(text, _NEARLY_A_NUMBER)
    if nearly.any():
        nearly &= ~matches(text, r"^\d+(\.\d+){2,}$")  # Versions.
    return 2 * nearly.sum() >= filled.sum() and not looks_like_dates(text)


def _decimal_mark(
    texts: dict[str, Arrow], place: Place, separator: str | None, has_fractions: bool
) -> str:
    """The one mark under which every cell is a number. A doubt such as 1,234 is an error."""
    cells, names = _joined(texts), list(texts)

    def where(pattern: str) -> np.ndarray:
        found = [matches(_joined(batch), pattern) for batch in _batches(texts)]
        return np.concatenate(found).reshape(len(names), -1)

    def example(flags: np.ndarray) -> str:
        column, row = divmod(cell := int(flags.argmax()), flags.shape[1])
        return f"{cells[cell].as_py()!r} in column {names[column]!r}, {place(row)}"

    cure = "Save the numbers with one kind of decimal mark and no thousands separators"
    commas, points = where(","), where(r"\.")
    with_point, with_comma = where(_SPELLINGS["."]), where(_SPELLINGS[","])
    only_point, only_comma = with_point & ~with_comma, with_comma & ~with_point
    if only_point.any() and only_comma.any():
        raise ValueError(
            f"the table has both {example(only_comma)}, and {example(only_point)}. {cure}"
        )
    # Beside 0.5 in one column, 1,234 may be a slip, unless a cell such as 1,234.5 settles it.
    mixed = (commas.any(1) & points.any(1))[:, None]
    if mixed.any() and (mixed := mixed & ~where(r"[.,].*[.,]").any(1, keepdims=True)).any():
        raise ValueError(
            f"the table has both {example(commas & mixed)}, and {example(points & mixed)}. {cure}"
        )
    if only_comma.any() or only_point.any() or has_fractions:
        return "," if only_comma.any() else "."
    if commas.any():
        if separator == ";" and not points.any():
            return ","
        raise ValueError(
            f"the comma of {example(commas)}, could mark decimals or thousands. {cure}"
        )
    # Where cells are split by semicolons, 987 beside 1.234 suggests that points mark thousands.
    doubtful = points & where(r"^\W?\d{3}$").any(1, keepdims=True)
    if separator == ";" and doubtful.any():
        raise ValueError(
            f"the point of {example(doubtful)}, could mark decimals or thousands. {cure}"
        )
    return "."
