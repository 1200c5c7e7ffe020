"""How weights are found. A new method is one file, and one line in `METHODS`."""

from collections.abc import Callable

from gibbsjax.ensemble.methods import bootstrap, gibbs, online, stacking
from gibbsjax.ensemble.training import Training, Weighting

# Each gives None for a table that it cannot weigh.
METHODS: dict[str, Callable[[Training], Weighting | None]] = {
    "gibbs": gibbs.fit,
    "bootstrap": bootstrap.fit,
    "stacking": stacking.fit,
    "online": online.fit,
}
