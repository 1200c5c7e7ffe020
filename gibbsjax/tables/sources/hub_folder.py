"""A forecast hub's folder: each model's submissions, in `model-output`, as one sheet."""

import csv
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gibbsjax.tables.limits import check_bytes, check_size
from gibbsjax.tables.names import listed
from gibbsjax.tables.sources.delimited import in_utf8
from gibbsjax.tables.sources.files import (
    arrow_sheet,
    naming_errors,
    read_parquet,
    stack_tables,
    with_constant,
)
from gibbsjax.tables.sources.sheets import Sheet
from gibbsjax.tables.values.columns import from_numpy, from_texts, pc, to_arrow, to_flags


def read_hub_folder(hub: Path, output_types: Collection[str], encoding: str) -> Sheet:
    """The rows that have these output types. Others, such as samples, may be far more."""
    paths = sorted((hub / "model-output").glob("*/[!.]*"))
    paths = [path for path in paths if path.suffix in (".csv", ".parquet", ".arrow")]
    tables, rows, cells, wanted = [], [], 0, from_texts(output_types)
    for path in paths:
        with naming_errors(path.name, encoding):
            table = _read_submission(path, encoding)
            kept = to_flags(pc.is_in(to_arrow(table["output_type"]), value_set=wanted))
        table = table if kept.all() else table.filter(from_numpy(kept))
        check_size(cells := cells + table.num_rows * table.num_columns)
        tables.append(with_constant(table, "model_id", path.parent.name))
        rows.append(np.flatnonzero(kept).astype(np.int32))
    if not cells:
        raise ValueError(
            f"{str(hub / 'model-output')!r} has no folder of CSV or Parquet files with forecasts "
            f"whose output_type is {' or '.join(output_types)}"
        )
    with naming_errors(hub.name, encoding):
        table = stack_tables([table for table in tables if len(table)])
    starts = np.cumsum([0, *map(len, rows)])

    def place(row: int) -> str:
        file = int(np.searchsorted(starts, row, "right")) - 1
        return f"{paths[file].name}, data row {rows[file][row - starts[file]] + 1}"

    return replace(arrow_sheet(table, "file", source=hub), source_place=place)


def _read_submission(path: Path, encoding: str) -> pa.Table:
    """Hubs check each file on arrival, so a CSV file has commas and a header on its first line."""
    check_bytes(path.stat().st_size)
    if path.suffix == ".parquet":
        table = read_parquet(path)
    elif path.suffix == ".arrow":
        table = pa.ipc.open_file(path).read_all()
    else:
        with pa.input_stream(in_utf8(path, encoding)) as stream:
            source = stream.read_buffer()
        header = b"".join(source[: 2**12].to_pybytes().splitlines()[:1]).decode("utf-8-sig")
        types = dict.fromkeys(next(csv.reader([header])), pa.string())
        options = pyarrow.csv.ConvertOptions(column_types=types)
        serial = pyarrow.csv.ReadOptions(use_threads=False)  # Each file is small.
        table = pyarrow.csv.read_csv(pa.input_stream(source), serial, convert_options=options)
    needed = ("output_type", "output_type_id", "value")
    if absent := [name for name in needed if name not in table.column_names]:
        raise ValueError(f"{path.name} lacks the columns {listed(absent)}")
    return table.replace_schema_metadata()
