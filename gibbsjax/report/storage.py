"""The JSON form of a report, which is the one format that users store."""

import json
import math
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from gibbsjax.tables.options import VALUES

FORMAT = 1

Record = TypeVar("Record")


def dump(report: Any) -> str:
    """Strict JSON, which reads back exactly."""
    return json.dumps({"format": FORMAT} | strict(report), indent=1, allow_nan=False)


def strict(value: Any) -> Any:
    """Records as objects, and numbers that JSON lacks as strings."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def load(kind: type[Record], text: str | bytes) -> Record:
    """What `dump` wrote."""
    try:
        data = json.loads(text)
    except ValueError as error:
        raise ValueError(f"a report must be the JSON text that weigh wrote: {error}") from None
    if not isinstance(data, dict) or "format" not in data:
        raise ValueError('this JSON is not a report, since it has no "format"')
    if data["format"] != FORMAT:
        raise ValueError(
            f"the report has format {data['format']!r}, but this gibbsjax reads format {FORMAT}. "
            "Upgrade it"
        )
    report = _typed(kind, data, "")
    weights, logs = report.weights, report.log_weights
    if report.values not in (*VALUES, "prediction") or not weights or list(weights) != list(logs):
        raise ValueError("the report is damaged: its values or its names are not as weigh wrote")
    for name, weight in weights.items():
        if not math.isclose(weight, math.exp(min(logs[name], 1)), abs_tol=1e-9):
            raise ValueError(f"the report's weight and log weight for {name!r} disagree")
    return report


def _typed(kind: Any, value: Any, place: str) -> Any:
    """`value` as an instance of the annotation `kind`."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType and NoneType in parts:
        return None if value is None else _typed(parts[0], value, place)
    if origin is dict and isinstance(value, dict):
        return {key: _typed(parts[1], item, place) for key, item in value.items()}
    if origin is tuple and isinstance(value, list):
        return tuple(_typed(parts[0], item, place) for item in value)
    if kind is float and (type(value) in (int, float) or value in ("inf", "-inf")):
        return float(value)
    if kind in (str, int) and isinstance(value, kind):
        return value
    if isinstance(value, dict) and (is_dataclass(kind) or hasattr(kind, "_fields")):
        record: Any = kind
        hints = get_type_hints(record).items()
        return record(**{key: _typed(own, value.get(key), place or key) for key, own in hints})
    raise ValueError(f"the report is damaged: {place!r} is missing or has the wrong type")
