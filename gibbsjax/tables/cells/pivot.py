"""The rows of a long table, arranged by case, by model, and by level, class or draw."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gibbsjax.tables.forecasts import Labels
from gibbsjax.tables.limits import check_size
from gibbsjax.tables.names import is_unnamed, listed
from gibbsjax.tables.sources.sheets import Sheet
from gibbsjax.tables.values.columns import Column, is_nested, take
from gibbsjax.tables.values.labels import is_blank, number_rows, read_keys, read_labels


class Pivot(NamedTuple):
    """Which forecast each row of a long table belongs to."""

    sheet: Sheet
    """The columns that are no keys, on the rows of the chosen models."""
    rows_read: np.ndarray
    """Which of the table's rows those are."""
    keys: Sheet
    """The columns that identify a case, with a row for each."""
    models: Labels
    cases: np.ndarray
    """The number of each row's case."""
    firsts: np.ndarray
    """The first row of each case."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of cases and of models."""
        return len(self.firsts), len(self.models.names)

    @property
    def forecasts(self) -> np.ndarray:
        """The number of each row's forecast, among all pairs of a case and a model."""
        return self.cases.astype(np.int64) * len(self.models.names) + self.models.codes

    def rows(self, values: Column, parts: np.ndarray | int = 0, count: int = 1) -> np.ndarray:
        """For each case, model and part, the row that has its value, or -1.

        `parts` numbers each row's level or class. A row that repeats another counts once, and one
        that contradicts another is an error.
        """
        cases, models = self.shape
        check_size(cases * models * count, models)
        slots, own = self.forecasts * count + parts, np.arange(self.sheet.rows, dtype=np.int32)
        rows = np.full(cases * models * count, -1, np.int32)
        rows[slots] = own
        repeats = np.flatnonzero(rows[slots] != own)
        self._refuse_contradictions(values, repeats, rows[slots[repeats]], "forecasts")
        return rows.reshape(cases, models, count)

    def keys_with(self, names: Collection[str]) -> Sheet:
        """The keys, and those of these columns on which all the rows of each case agree."""
        columns = dict(self.keys.columns)
        for name, column in self.sheet.columns.items():
            if name in names and not is_nested(column):
                codes = read_keys(column).codes
                if (codes == codes[self.firsts][self.cases]).all():
                    columns[name] = take(column, self.firsts)
        return replace(self.keys, columns=columns)

    def by_case(self, column: Column, what: str) -> Column:
        """A column of the table that says the same on all the rows of a case that it fills."""
        column = take(column, self.rows_read)
        filled = np.arange(self.sheet.rows)
        filled = filled if is_nested(column) else filled[~is_blank(read_keys(column))]
        rows = np.full(len(self.firsts), -1)
        rows[self.cases[filled]] = filled
        self._refuse_contradictions(column, filled, rows[self.cases[filled]], what)
        return take(column, rows)

    def _refuse_contradictions(
        self, column: Column, rows: np.ndarray, others: np.ndarray, what: str
    ) -> None:
        if not len(rows):
            return
        if not isinstance(column, np.ndarray):
            column = read_labels(column, what).codes
        one, other = column[rows], column[others]
        differ = ((one != other) & ((one == one) | (other == other))).reshape(len(rows), -1).any(1)
        if differ.any():
            pair = sorted([int(rows[differ.argmax()]), int(others[differ.argmax()])])
            model = self.models.names[self.models.codes[pair[0]]]
            case = self.keys.describe(int(self.cases[pair[0]]), self.keys.columns)
            owner = f"{model!r} has" if what == "forecasts" else "there are"
            raise ValueError(
                f"a key is repeated: {owner} different {what} for {case} in "
                f"{' and '.join(map(self.sheet.place, pair))}. Keep one of those rows, or add a "
                "column that tells them apart"
            )


def pivot(sheet: Sheet, keys: Sequence[str], models: Labels, names: list[str]) -> Pivot:
    """The forecasts of the models with these names. A case is a set of labels in `keys`."""
    numbers = {name: number for number, name in enumerate(names)}
    codes = np.array([numbers.get(name, -1) for name in models.names], np.int32)[models.codes]
    rows = np.flatnonzero(codes >= 0)
    models = Labels(codes[rows], names)

    # Row numbers identify cases only if nothing else does and they repeat, as after a melt.
    if any(not sheet.is_index(name) for name in keys):
        keys = [name for name in keys if not is_unnamed(name)]
    labels = {}
    for name in keys:
        own = read_keys(sheet.columns[name])
        if not sheet.is_index(name) or len(own.names) < sheet.rows:
            labels[name] = Labels(own.codes[rows], own.names)
    cases, firsts = number_rows(labels.values(), len(rows))
    if len(names) > 1 and (models.codes == models.codes[firsts][cases]).all():
        finest = sorted(labels, key=lambda name: -len(labels[name].names))
        raise ValueError(
            f"no case has forecasts from two models, if {listed(finest, 20)} identify a case. "
            "Ignore any column that describes the model or its forecast"
        )
    others = sheet.select(name for name in sheet.columns if name not in keys).take(rows)
    return Pivot(others, rows, sheet.select(labels).take(rows[firsts]), models, cases, firsts)
