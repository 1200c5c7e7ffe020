"""The keywords of `weigh` and `combine`, checked before any table is read.

It imports no array library, so that the command line's help can list the choices at once.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

VALUES = ("log-density", "density", "loss")
LOSSES = ("squared", "absolute", "log", "zero-one", "crps")
METHODS = ("auto", "shrunk", "blend", "gibbs", "bootstrap", "stacking", "online")
PRIORS = ("diversity", "balanced", "uniform")


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The keywords that say how to read a table. `weigh` describes each."""

    values: str | None = None
    target: Any = None
    loss: str | Callable | None = None
    models: str | Iterable[str] | None = None
    ignore: str | Iterable[str] = ()
    row_weights: Any = None
    classes: Sequence | None = None
    quantiles: Sequence[float] | None = None
    ordered: bool | None = None
    clusters: Any = None
    long: Sequence[str] | None = None
    output_type: str | None = None
    time: Any = None
    known: Any = None
    by: Any = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.values is not None:
            _check_choice("values", self.values, VALUES)
        if self.loss is not None and not callable(self.loss):
            _check_choice("loss", self.loss, LOSSES, " or a function")
        if self.ordered not in (None, True, False):
            raise TypeError(f"ordered must be True, False or None, got {self.ordered!r}")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords that say how to fit it. `weigh` describes each."""

    method: str = "auto"
    eta: float | None = None
    smoothing: float = 1.0
    prior: str | Mapping = "diversity"
    families: Mapping | None = None
    max_models: int | None = None
    robust: bool = True
    folds: int = 5
    gap: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        _check_choice("method", self.method, METHODS)
        if not isinstance(self.prior, Mapping):
            _check_choice("prior", self.prior, PRIORS, " or a dict of masses by name")
        if not isinstance(self.families, Mapping | None):
            raise TypeError(f"families must be a dict of labels by name, got {self.families!r}")
        if self.robust not in (True, False):
            raise TypeError(f"robust must be True or False, got {self.robust!r}")
        if self.eta is not None and not _is_number(self.eta):
            raise ValueError(f"eta must be a number of 0 or more, got {self.eta!r}")
        if not _is_number(self.smoothing) or self.smoothing == math.inf:
            raise ValueError(f"smoothing must be finite and 0 or more, got {self.smoothing!r}")
        for name in ("folds", "gap", "seed"):
            _check_count(name, getattr(self, name), 0)
        if self.max_models is not None:
            _check_count("max_models", self.max_models, 1)
        if self.folds == 1:
            raise ValueError("folds must be 2 or more, or 0 to skip the comparison")


def _is_number(value: Any) -> bool:
    return hasattr(value, "__float__") and bool(value >= 0)


def _check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number of {least} or more, got {value!r}")


def _check_choice(name: str, value: Any, choices: Sequence[str], others: str = "") -> None:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise ValueError(f"{name} must be one of {listed}{others}, got {value!r}")
