"""How weights are found. A new method is one file, and one line in `METHODS`."""

from collections.abc import Callable, Iterable
from functools import partial

from gibbsjax.ensemble.methods import blend, bootstrap, gibbs, online, shrunk, stacking
from gibbsjax.ensemble.training import Others, Training, Weighting

# Each gives None for a table that it cannot weigh.
METHODS: dict[str, Callable[[Training, Others], Weighting | None]] = {
    "gibbs": gibbs.fit,
    "bootstrap": bootstrap.fit,
    "stacking": stacking.fit,
    "shrunk": shrunk.fit,
    "online": online.fit,
    "blend": blend.fit,
}


def fit_methods(training: Training, names: Iterable[str]) -> dict[str, Weighting]:
    """Those that can weigh these rows, with any others that they asked for."""
    found: dict[str, Weighting | None] = {}
    for name in names:
        _once(training, found, name)
    return {name: own for name in METHODS if (own := found.get(name)) is not None}


def _once(training: Training, found: dict[str, Weighting | None], name: str) -> Weighting | None:
    if name not in found:
        found[name] = METHODS[name](training, partial(_once, training, found))
    return found[name]
