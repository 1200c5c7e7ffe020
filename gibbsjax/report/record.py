"""What a report holds."""

from dataclasses import dataclass, field

from gibbsjax.ensemble.audit import Audit
from gibbsjax.ensemble.leaderboard import Standing
from gibbsjax.ensemble.verdict import Comparison
from gibbsjax.ensemble.wild_cells import Clip
from gibbsjax.tables.forecasts import Reading


@dataclass(frozen=True, repr=False, kw_only=True)
class Record:
    """The fields of a report. `Report` adds the methods that show, store and apply them."""

    weights: dict[str, float]
    """In the table's order. They sum to 1."""
    log_weights: dict[str, float]
    """Those far below the smallest float say who stands in when every weighted cell is missing."""
    prior: dict[str, float]
    groups: dict[str, str]
    """Each name's family, or else the first name whose column is identical on these rows."""
    method: str
    """The method that gave the weights, which is never "auto"."""
    eta: float | None
    """That of the Gibbs fit, whatever the method. None if every risk is infinite."""
    comparison: dict[str, Comparison]
    """By method: the held-out loss, its difference from "best-single", and the standard error."""
    audit: dict[str, Audit]
    """By group."""
    expected_risk: float
    """The Gibbs-weighted mean loss, which every bound in the audit lies above."""
    best: str
    """The candidate with the least loss, compared in pairs on the rows that they share."""
    copies: dict[str, str]
    """For each name, the first whose column is identical on these rows."""
    eta_range: tuple[float, float] | None
    """The etas that fit about as well, if eta was tuned."""
    eta_curve: tuple[tuple[float, float], ...]
    """Pairs of an eta and how many nats its summed loss lies above the least."""
    values: str
    """What the cells are: "log-density", "density", "loss" or "prediction"."""
    loss: str
    """"log", "squared", "absolute", "zero-one", "interval", "crps", "custom", or "given" for
    bare losses."""
    rows: int
    """How many rows were used."""
    left_out: tuple[str, ...]
    """The rows that were not."""
    other_columns: tuple[str, ...]
    """The columns that were not candidates."""
    notes: tuple[str, ...]
    """What was assumed, and what was done about the table. It starts with the warnings."""
    reading: Reading
    """The table's layout and kind of cell, by which new tables are read."""
    procedure: str
    """The row of `comparison` on which the verdict rests: "auto", unless a method was given."""
    leaderboard: dict[str, Standing] = field(default_factory=dict)
    """Each candidate's own raw loss, best first."""
    verdict_best: str | None = None
    """The best single model of the verdict, if clipping or the series' units make it not `best`."""
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)
    """By name, whichever apply of "accuracy", "auc", "elpd", "p_loo" and "high_pareto_k"."""
    coverage: dict[str, float] = field(default_factory=dict)
    """By interval, such as "90%", the share of held-out outcomes inside the combination's."""
    warnings: tuple[str, ...] = ()
    """The notes that are shown under the verdict."""
    set_aside: tuple[str, ...] = ()
    """The columns that were found to be no forecasts. They have weight 0."""
    eta_unit: float | None = None
    """What losses are divided by before eta multiplies them."""
    weights_by: dict[str, dict[str, float]] = field(default_factory=dict)
    """The weights of each group of `by`."""
    log_weights_by: dict[str, dict[str, float]] = field(default_factory=dict)
    clip: Clip | None = None
    """How far a cell may lie from the others on its row. Its widths follow `weights`."""
    scales: dict[str, float] = field(default_factory=dict)
    """The size of a typical error in each series, if they have units of their own."""
