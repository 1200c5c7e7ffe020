"""The result of `weigh`.

rich, matplotlib and the frame libraries are imported on first use, since they take longer to load
than a small table takes to weigh.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gibbsjax.report import contents, storage
from gibbsjax.report.page import Page
from gibbsjax.report.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import RenderableType


class Report(Record):
    """Weights by name, the verdict on them, and all that it takes to predict with them.

    Print it to read it. A weight is a share of the combination, not the probability that a
    model is right.

    Examples:
        >>> from gibbsjax import weigh
        >>> table = {"low": [0.0, 1.0, 2.0], "high": [4.0, 5.0, 6.0], "y": [1.0, 2.0, 3.0]}
        >>> saved = weigh(table, target="y", method="stacking", smoothing=0).to_json()
        >>> print(Report.from_json(saved).predict({"high": [14.0], "low": [10.0]}))
        [11.]
    """

    def predict(self, table: Any, *, encoding: str = "utf-8") -> np.ndarray:
        """The combination on each row of a new table, on the scale of its cells.

        Columns are matched by name, in any order. Weights are renormalised over the cells that
        are present, and a row with none gives NaN.
        """
        from gibbsjax.report import predicting

        return predicting.predict(self, table, encoding)

    def predict_frame(self, table: Any, *, encoding: str = "utf-8") -> Any:
        """The same as a frame, in the table's own layout and library."""
        from gibbsjax.report import predicting

        return predicting.predict_frame(self, table, encoding)

    def details(self) -> Page:
        """The report to print with each method's loss, eta, and the audit with its bounds."""
        return Page(contents.details(self))

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each candidate: its group, weight and prior, its standing and its metrics.

        `backend` is "pandas", "polars" or "pyarrow". By default, the first that is installed.
        """
        import narwhals as nw

        installed = (name for name in ("pandas", "polars", "pyarrow") if find_spec(name))
        library: Any = backend or next(installed)
        rows = [
            {"name": name, "group": self.groups[name], "weight": weight, "prior": self.prior[name]}
            | (self.leaderboard[name]._asdict() if name in self.leaderboard else {})
            | self.metrics.get(name, {})
            for name, weight in self.weights.items()
        ]
        titles = dict.fromkeys(title for row in rows for title in row)
        columns = {title: [row.get(title) for row in rows] for title in titles}
        return nw.from_dict(columns, backend=library).to_native()

    def plot(self) -> "Figure":
        """A figure of the leaderboard, the weights and the verdict. It needs matplotlib."""
        from gibbsjax.report.plots import draw

        return draw(self)

    def to_json(self) -> str:
        """The whole report as strict JSON, with numbers that are not finite as strings."""
        return storage.dump(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """The report that `to_json` wrote, in this version of gibbsjax or an earlier one."""
        return cls(**vars(storage.load(text)))

    def __rich__(self) -> "RenderableType":
        return Page(contents.summary(self)).__rich__()

    def __repr__(self) -> str:
        return repr(Page(contents.summary(self)))

    def _repr_html_(self) -> str:
        return Page(contents.summary(self))._repr_html_()
