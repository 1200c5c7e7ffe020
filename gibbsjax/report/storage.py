"""The JSON form of a report, which is the one format that users store.

A later field needs no new format, so long as it has a default and changes no prediction: a key
that is absent takes its field's default, and a key that is unknown is passed over.
"""

import inspect
import json
import math
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from gibbsjax.options import VALUES
from gibbsjax.report.record import Record

FORMAT = 2


def dump(record: Record) -> str:
    """Strict JSON, which reads back exactly."""
    return strict_json({"format": FORMAT} | _plain(record))


def strict_json(value: Any) -> str:
    """Records as objects, and numbers that JSON lacks as strings."""
    return json.dumps(_plain(value), indent=1, allow_nan=False)


def load(text: str | bytes) -> Record:
    """What `dump` wrote, in this format or an earlier one."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"a report must be the JSON text that weigh wrote: {error}") from None
    if not isinstance(data, dict) or "format" not in data:
        raise ValueError('this JSON is not a report, since it has no "format"')
    if data["format"] == 1:
        data = _from_format_1(data)
    if data["format"] != FORMAT:
        raise ValueError(
            f"the report has format {data['format']!r}, but this gibbsjax reads formats up to "
            f"{FORMAT}. Upgrade it"
        )
    record = _typed(Record, data, "")
    _check(record)
    return record


def _from_format_1(data: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew only wide tables, clipped nothing, and rested its verdict on `method`."""
    kind = data.get("values")
    if kind == "prediction":
        kind = "classes" if data.get("loss") == "log" else "point"
    return data | {"format": 2, "reading": {"kind": kind}, "procedure": data.get("method")}


def _check(record: Record) -> None:
    """Refuse fields that contradict each other, as they may once a report is edited by hand."""
    names = list(record.weights)
    if record.values not in (*VALUES, "prediction") or record.best not in names:
        raise ValueError("the report is damaged: its values or its names are not as weigh wrote")
    _check_weights(names, record.weights, record.log_weights)
    for group in record.weights_by | record.log_weights_by:
        _check_weights(
            names, record.weights_by.get(group, {}), record.log_weights_by.get(group, {})
        )


def _check_weights(names: list[str], weights: dict[str, float], logs: dict[str, float]) -> None:
    if not names == list(weights) == list(logs):
        raise ValueError("the report is damaged: its weights and log weights name other models")
    for name, weight in weights.items():
        # The cap keeps `exp` from overflowing on a log weight that is plainly wrong.
        if not math.isclose(weight, math.exp(min(logs[name], 1)), abs_tol=1e-9):
            raise ValueError(f"the report's weight and log weight for {name!r} disagree")


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def _typed(kind: Any, value: Any, place: str) -> Any:
    """`value` as an instance of the annotation `kind`. `place` is the report's key for it."""
    if kind is float and (type(value) in (int, float) or value in ("inf", "-inf", "nan")):
        return float(value)
    if kind in (str, int, bool) and type(value) is kind:
        return value
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType and NoneType in parts:
        return None if value is None else _typed(parts[0], value, place)
    if origin is dict and isinstance(value, dict):
        return {key: _typed(parts[1], item, place) for key, item in value.items()}
    if origin is tuple and isinstance(value, list):
        parts = parts[:1] * len(value) if parts[-1] is ... else parts
        if len(parts) == len(value):
            return tuple(_typed(*pair, place) for pair in zip(parts, value, strict=True))
    if isinstance(value, dict) and (is_dataclass(kind) or hasattr(kind, "_fields")):
        record: Any = kind
        given = {
            key: _typed(annotation, value.get(key), place or key)
            for key, annotation, required in _fields(record)
            if required or key in value
        }
        return record(**given)
    raise ValueError(f"the report is damaged: {place!r} is missing or has the wrong type")


@cache
def _fields(kind: type) -> list[tuple[str, Any, bool]]:
    """Each field's name and annotation, and whether it lacks a default."""
    parameters = inspect.signature(kind).parameters
    return [
        (key, annotation, parameters[key].default is inspect.Parameter.empty)
        for key, annotation in get_type_hints(kind).items()
    ]
