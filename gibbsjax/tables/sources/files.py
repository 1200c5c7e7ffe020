"""A file, a folder of Parquet files or standard input, as a sheet."""

import csv
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from gibbsjax.tables.limits import check_size
from gibbsjax.tables.sources.delimited import Source, copied, read_delimited
from gibbsjax.tables.sources.sheets import Sheet, make_sheet
from gibbsjax.tables.values.columns import from_texts, take

_PARQUET_MARK = b"PAR1"


def read_file(path: str | os.PathLike, encoding: str, *, as_typed: bool = False) -> Sheet:
    """With `as_typed`, a text file keeps every cell as text, and the empty rows at its end."""
    if path == "-":
        name, source = "standard input", copied(sys.stdin.buffer)
    else:
        source = Path(path).expanduser()
        if source.is_dir():
            return arrow_sheet(_read_parquet_folder(source), "file")
        if not source.exists():
            raise FileNotFoundError(f"there is no file {str(source)!r}")
        name = source.name
    with naming_errors(name, encoding):
        if isinstance(source, Path) and not source.is_file():  # A pipe can be read only once.
            with source.open("rb") as pipe:
                source = copied(pipe)
        with pa.input_stream(source, compression=None) as stream:
            is_parquet = stream.read(len(_PARQUET_MARK)) == _PARQUET_MARK
        if is_parquet or name.lower().endswith((".parquet", ".pq")):
            return arrow_sheet(read_parquet(source), "file")
        return read_delimited(source, name, encoding, as_typed)


def arrow_sheet(table: pa.Table, origin: str, **facts: Any) -> Sheet:
    """An Arrow table as a sheet. If pandas wrote it, the columns of its index come first."""
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    index = tuple(name for name in stored if isinstance(name, str))
    pairs = sorted(
        zip(table.column_names, table.columns, strict=True), key=lambda x: x[0] not in index
    )
    names, columns = [name for name, _ in pairs], [column for _, column in pairs]
    return make_sheet(names, columns, origin, index_columns=index, **facts)


@contextmanager
def naming_errors(name: str, encoding: str) -> Iterator[None]:
    """Turn a library's complaint about a file into an error that names the file."""
    try:
        yield
    except (UnicodeError, pa.ArrowException, csv.Error, OSError) as error:
        cause = str(error)
        if isinstance(error, UnicodeError) or "UTF8" in cause:
            cause = (
                f"it is not {encoding.upper()} text. Give its encoding, such as cp1252 or utf-16, "
                "or save it as CSV UTF-8 or as Parquet"
            )
        raise ValueError(f"{name} cannot be read: {cause}") from None


def read_parquet(source: Source) -> pa.Table:
    """A Parquet file, if its footer shows it to be within the limits."""
    from pyarrow.parquet import ParquetFile  # Slow to import.

    with ParquetFile(source) as file:
        check_size(_stored_cells(file.metadata), file.metadata.num_columns)
        return file.read()


def stack_tables(tables: list[pa.Table]) -> pa.Table:
    """Tables one below another. A column whose types cannot be reconciled becomes text."""
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        fields = {(field.name, field.type) for table in tables for field in table.schema}
        names = [name for name, _ in fields]
        mixed = {name: pa.string() for name in names if names.count(name) > 1}
        schemas = [[(own.name, mixed.get(own.name, own.type)) for own in x.schema] for x in tables]
        tables = [x.cast(pa.schema(schema)) for x, schema in zip(tables, schemas, strict=True)]
        return pa.concat_tables(tables, promote_options="permissive")


def with_constant(table: pa.Table, name: str, text: str) -> pa.Table:
    """The table with a first column that repeats this text, unless it has one of that name."""
    if name in table.column_names:
        return table
    return table.add_column(0, name, take(from_texts([text]), np.zeros(len(table), np.int8)))


def _stored_cells(metadata: Any) -> int:
    columns, groups = range(metadata.num_columns), range(metadata.num_row_groups)
    lists = [i for i in columns if metadata.schema.column(i).max_repetition_level]
    in_lists = sum(
        metadata.row_group(group).column(i).num_values for group in groups for i in lists
    )
    return metadata.num_rows * (len(columns) - len(lists)) + in_lists


def _read_parquet_folder(folder: Path) -> pa.Table:
    """Its files in the order of their numbers. A folder named `key=value` gives a column."""
    from pyarrow.parquet import read_metadata  # Slow to import.

    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    # Writers keep their own records in files whose names start with one of these.
    paths = [path for path in paths if not any(part[0] in "._" for part in path.parts)]
    paths = [path for path in paths if {".parquet", ".pq"} & set(path.suffixes)]
    if not paths:
        raise ValueError(
            f"the folder {str(folder)!r} has no Parquet files, and no model-output folder as a "
            "hub has. Name one file"
        )
    paths.sort(key=lambda path: (path.parent, len(path.name), path.name))
    cells, tables = 0, []
    for path in paths:
        with naming_errors(str(path), "utf-8"):
            check_size(cells := cells + _stored_cells(read_metadata(folder / path)))
    for path in paths:
        with naming_errors(str(path), "utf-8"):
            table = read_parquet(folder / path)
        for key, _, value in (part.partition("=") for part in path.parent.parts if "=" in part):
            text = unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
            table = with_constant(table, unquote(key), text)
        tables.append(table)
    with naming_errors(folder.name, "utf-8"):
        return stack_tables(tables)
