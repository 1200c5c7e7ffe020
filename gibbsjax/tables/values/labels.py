"""Columns as labels, which are spelled alike whatever the container and its types."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from gibbsjax.tables.forecasts import Labels
from gibbsjax.tables.values.columns import (
    MISSING,
    Arrow,
    Column,
    from_numpy,
    from_texts,
    is_nested,
    pc,
    to_arrow,
    to_numpy,
)

# In order, these undo what a type or a writer adds to a label. "NA" and "none" may be real ones.
_RESPELLINGS = (
    (r"^(nan|NaN|NaT|<NA>)$", ""),
    (r"^(-?\d+)\.0$", r"\1"),
    (r"^(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d)\.0+", r"\1"),
    (r"^(\d{4}-\d\d-\d\d)[ T]00:00:00$", r"\1"),
    (r"^(true|TRUE)$", "True"),
    (r"^(false|FALSE)$", "False"),
)


def encode(column: Arrow) -> tuple[np.ndarray, Arrow]:
    """The number of each cell's value, by first appearance, and those values."""
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    chunks = encoded.chunks if isinstance(encoded, pa.ChunkedArray) else [encoded]
    if not chunks:
        return np.empty(0, np.int32), column
    codes = to_numpy(pa.chunked_array([chunk.indices for chunk in chunks]), np.int32)
    return codes, chunks[-1].dictionary


def read_labels(column: Column, role: str = "a key") -> Labels:
    """A label for each row, which is "" where it has none."""
    if is_nested(column):
        raise ValueError(f"{role} must have one label for each row, but has several")
    codes, values = encode(to_arrow(column))
    return renamed(codes, _respelled(values))


def renamed(codes: np.ndarray, names: Sequence[str]) -> Labels:
    """Labels in which codes that have the same name are one."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    if len(numbers) < len(names):
        codes = np.array([numbers[name] for name in names], np.int32)[codes]
    return Labels(codes, list(numbers))


def read_keys(column: Column) -> Labels:
    """As `read_labels`, but "NA" and the like are no label, since writers differ in that."""
    labels = read_labels(column)
    return renamed(labels.codes, ["" if says_missing(name) else name for name in labels.names])


def says_missing(name: str) -> bool:
    """Whether a label is a word for none. "None" itself is too often a real one."""
    return name.lower() != "none" and bool(re.match(MISSING, name, re.IGNORECASE))


def comparable(name: str) -> str:
    """A spelling that 1, 1.0, "01" and True share, since containers differ in which they keep."""
    name = {"True": "1", "False": "0"}.get(name, name)
    return name.lstrip("0") or "0" if name.isdecimal() else name


def spelled(values: Iterable) -> list[str]:
    """Python's values as the labels that they would be in a table."""
    return _respelled(from_texts(map(str, values)))


def _respelled(values: Arrow) -> list[str]:
    text = pc.utf8_trim_whitespace(values.cast(pa.string()))
    for pattern, replacement in _RESPELLINGS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return [name or "" for name in text.to_pylist()]


def number_rows(keys: Iterable[Labels], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The number of each row's set of labels, by first appearance, and the first row of each."""
    combined, count = np.zeros(rows, np.int64), 1
    for key in keys:
        if count * len(key.names) >= 2**63:
            codes, values = encode(from_numpy(combined))
            combined, count = codes.astype(np.int64), len(values)
        if len(key.names) > 1:
            combined *= len(key.names)
            combined += key.codes
            count *= len(key.names)
    codes, _ = encode(from_numpy(combined))
    return codes, first_rows(codes)


def first_rows(codes: np.ndarray) -> np.ndarray:
    """Where each code first appears, if they are numbered in that order."""
    highest = np.maximum.accumulate(codes)
    return np.searchsorted(highest, np.arange(highest[-1] + 1, dtype=codes.dtype))


def joint_labels(keys: Sequence[Labels]) -> Labels:
    """One label for each set of labels."""
    codes, firsts = number_rows(keys, len(keys[0].codes))
    return Labels(codes, [", ".join(key.names[key.codes[row]] for key in keys) for row in firsts])


def is_blank(labels: Labels) -> np.ndarray:
    """Which rows have no label."""
    return labels.codes == (labels.names.index("") if "" in labels.names else -1)
