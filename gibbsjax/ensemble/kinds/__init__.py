"""What a cell is. A new kind is one file, and one line in `kind_of`."""

from collections.abc import Sequence

from gibbsjax.ensemble.kinds.classes import Classes
from gibbsjax.ensemble.kinds.densities import Densities, LogDensities
from gibbsjax.ensemble.kinds.kind import Kind
from gibbsjax.ensemble.kinds.losses import Losses
from gibbsjax.ensemble.kinds.points import Absolute, Squared
from gibbsjax.ensemble.kinds.quantiles import Quantiles
from gibbsjax.ensemble.kinds.samples import Samples
from gibbsjax.ensemble.kinds.votes import Votes


def kind_of(name: str, loss: object, levels: Sequence[float]) -> Kind:
    """The kind that a reader has named."""
    return {
        "log-density": LogDensities(),
        "density": Densities(),
        "loss": Losses(),
        "point": Absolute() if loss == "absolute" else Squared(),
        "classes": Classes(),
        "votes": Votes(),
        "quantiles": Quantiles(levels),
        "samples": Samples(),
    }[name]
