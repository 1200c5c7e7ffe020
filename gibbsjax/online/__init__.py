"""Weights that are updated as outcomes arrive.

A rule is a pytree with pure methods, `init`, `weights`, `log_weights` and `update`, which fit into
your own `jax.lax.scan`. `run` and `forecast` are that loop, ready made.
"""

from gibbsjax.online.exponential import adahedge, fixed_share, hedge
from gibbsjax.online.results import Forecast, Run
from gibbsjax.online.rule import Rule, State
from gibbsjax.online.second_order import boa, ml_poly
from gibbsjax.online.streams import forecast, run

__all__ = [
    "Forecast",
    "Rule",
    "Run",
    "State",
    "adahedge",
    "boa",
    "fixed_share",
    "forecast",
    "hedge",
    "ml_poly",
    "run",
]
