"""Files as people save them: the clean result, or a message that names the cause."""

import bz2
import gzip
import io
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sample_tables import contents, daily, read, read_again, written

FRAME = daily()
CSV = FRAME.to_csv(index=False)
LINES = CSV.splitlines(keepends=True)
PLAIN = FRAME.drop(columns="day")


def outcome(table, **options):
    return contents(read(table, **{"target": "y"} | options))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table [1].csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


SAME = {
    "clean": CSV,
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "byte-order mark and Windows line ends": "\ufeff" + CSV.replace("\n", "\r\n"),
    "mixed line ends": CSV.replace("\n", "\r\n", 3),
    "blank lines": "\n\n" + "".join(LINES[:5]) + "\n  \n,,,,\n" + "".join(LINES[5:]) + "\n\n",
    "title": "Forecasts, week 4\n\n" + CSV,
    "title over decimal commas": "Load, MW\n" + FRAME.to_csv(index=False, sep=";", decimal=","),
    "padded title": "Forecasts,,,,\n,,,,\n" + CSV,
    "NA": FRAME.to_csv(index=False, na_rep="NA"),
    "#N/A": FRAME.to_csv(index=False, na_rep="#N/A"),
    "spaces": CSV.replace(",", " , "),
    "trailing separators": CSV.replace("\n", ",\n"),
    "pandas index": FRAME.to_csv(),
    "R index": FRAME.set_index(FRAME.index + 1).to_csv(quoting=1, na_rep="NA"),
    "letter case": CSV.replace("day,y", "DAY,Y"),
    "newest first": FRAME[::-1].to_csv(index=False),
    "text labels": FRAME.assign(place="a;b").to_csv(index=False),
    "true minus": CSV.replace(",-", ",\N{MINUS SIGN}"),
    "R's write.table": FRAME.to_csv(sep=" ", index_label=False, na_rep="NA", quoting=2),
    "R's write.table with tabs": FRAME.to_csv(sep="\t", index_label=False),
    "aligned": FRAME.rename(columns={"é 模型": '"é 模型"'}).to_string(index=False),
    "NumPy's header": "# " + FRAME.to_csv(index=False, sep=" ", na_rep="nan"),
    "separators after the rows only": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "a separator after the header only": CSV.replace("\n", ",\n", 1),
    "a title as wide as the table": "Load, MW, north, week 4, draft\n" + CSV,
    "a title in three cells": "Report,Jan,2024,,\n" + CSV,
    "a header of two levels": ",,trees,trees,linear\n" + CSV,
    "a long preamble": "".join(f"setting {i},{i}\n" for i in range(20)) + CSV,
    "another separator in every line": FRAME.assign(**{"a|b": "x|y"}).to_csv(index=False),
    "a label of two lines": FRAME.assign(note="a, b\nc, 2").to_csv(index=False),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_gives_the_clean_result(form, saved):
    assert outcome(saved(SAME[form])) == outcome(FRAME)


def test_the_clean_result_is_the_table(saved):
    forecasts = read(saved(CSV), target="y")
    assert (forecasts.names, forecasts.ordered_by) == (["é 模型", "b", "c"], "column 'day'")
    np.testing.assert_array_equal(forecasts.cells, FRAME.iloc[:, 2:])
    np.testing.assert_array_equal(forecasts.targets, FRAME.y)
    np.testing.assert_array_equal(forecasts.times, range(14))


def with_cell(text):
    return FRAME.assign(c=[*FRAME.c[:6], text, *FRAME.c[7:]]).to_csv(index=False)


def with_notes(notes):
    return FRAME.assign(note=[notes.get(i, "x") for i in range(14)]).to_csv(quoting=3)


REFUSED = {
    "a bad cell": (with_cell("0.5x"), "column 'c' holds numbers, but data row 7 has '0.5x'"),
    "percentages": (FRAME.assign(c="5.5%").to_csv(index=False), "column 'c' .* without units"),
    "both marks": (with_cell("1,234"), "both '1,234' in column 'c', data row 7"),
    "doubtful commas": ('y,a\n"1,234",987\n"2,000","1,500"\n', "decimals or thousands"),
    "doubtful points": ("y;a\n1.234;987\n950;1.500\n", "point of .* decimals or thousands"),
    "a misplaced separator": (with_cell("12,34.5"), "data row 7 has '12,34.5'"),
    "infinite": (with_cell("inf"), "column 'c' has inf in data row 7"),
    "repeated name": (CSV.replace(",b,c", ",b,b"), "columns 4 and 5 are all named 'b'"),
    "unnamed column": (CSV.replace(",b,c", ",,c"), "column 4 .* has no name"),
    "short line": (CSV + "2024-03-01,1,2\n", "'2024-03-01,1,2' has 3 cells"),
    "long line": ("".join(LINES[:3]) + "1,2,3,4,5,6\n" + "".join(LINES[3:]), "has 6 cells"),
    "no header": (PLAIN.to_csv(index=False, header=False), "numbers where names should be"),
    "labels and no header": ("north,0.52,0.31\nsouth,0.4,0.6\n", "numbers where names should be"),
    "units under the header": (CSV.replace("\n", "\n,MW,MW,MW,MW\n", 1), "data row 1 has 'MW'"),
    "open quote": (with_notes({5: '"big'}), "quotation mark before 'big' in data row 6"),
    "ditto marks": (with_notes({2: '"', 3: '"'}), "quotation mark .* in data row 3"),
    "labelled total": (CSV + "Total,1,2,3,4\n", "data row 15 is labelled 'Total'"),
    "bare total": (pd.concat([PLAIN, PLAIN.sum().to_frame().T]).to_csv(index=False), "the sums"),
    "bare mean": (pd.concat([PLAIN, PLAIN.mean().to_frame().T]).to_csv(index=False), "the means"),
    "Latin-1": (CSV.encode("latin-1", "replace"), "not UTF-8"),
    "UTF-16": (CSV.encode("utf-16"), "not UTF-8"),
    "empty": ("\n", "is empty"),
    "header alone": (LINES[0], "no rows"),
    "header alone, with no line end": (LINES[0].strip(), "no rows"),
    "title or header": ("Scores, 2024\n\n0,1\n0.5,0.2\n", "line 1 or line 3 could be its header"),
    "no target": (CSV.replace(",y,", ",yy,"), "target names 'y'.* Did you mean 'yy'"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_a_doubtful_file_is_refused_with_the_place(form, saved):
    content, message = REFUSED[form]
    with pytest.raises(ValueError, match=message):
        outcome(saved(content))


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ('y,a\n"1,234.5",987\n"2,000.25","1,500"\n', [1234.5, 987, 2000.25, 1500]),
        ('y,a\n"1,234,567",987\n"2,000","-1,500"\n', [1234567, 987, 2000, -1500]),
        ('y,a\n"1,234",0.123456789\n"2,000",NA\n', [1234, 0.123456789, 2000, np.nan]),
        ("y;a\n1.234,5;987\n2.000,25;1.500\n", [1234.5, 987, 2000.25, 1500]),
        ("y;a\n1 234,5;987\n2\u202f000;1\xa0500\n", [1234.5, 987, 2000, 1500]),
        ("y,a\n1'234.5,987\n2'000,1'500\n", [1234.5, 987, 2000, 1500]),
        ('y,a\n"12,34,567.5",987\n"2,000",1\n', [1234567.5, 987, 2000, 1]),
        ("y;a\n1,234;987\n2,000;1,500\n", [1.234, 987, 2, 1.5]),
        ("y;a\n1.234;9.870\n2.000;1.500\n", [1.234, 9.87, 2, 1.5]),
    ],
)
def test_thousands_are_read_where_the_table_leaves_no_doubt(text, numbers, saved):
    forecasts = read(saved(text), target="y")
    np.testing.assert_array_equal(np.c_[forecasts.targets, forecasts.cells].ravel(), numbers)


def test_a_bad_cell_among_long_numbers_is_named(saved):
    table = PLAIN / 3
    np.testing.assert_array_equal(read(saved(table.to_csv()), target="y").cells, table.iloc[:, 1:])
    with pytest.raises(ValueError, match=r"column 'c' .* data row 14 has 'oops'"):
        outcome(saved(table.assign(c=[*table.c[:13], "oops"]).to_csv()))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.tsv.gz", gzip.compress(SAME["tabs"].encode())),
        ("t.csv.bz2", bz2.compress(CSV.encode())),
        ("t.parquet", FRAME.to_parquet()),
        ("t.parquet.gzip", FRAME.to_parquet(compression="gzip")),
        ("indexed.pq", FRAME.set_index("day").to_parquet()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_compressed_and_parquet_files(name, content, saved):
    assert outcome(str(saved(content, name))) == outcome(FRAME)


@pytest.mark.parametrize("encoding", ["utf-16", "gb18030", "utf-8-sig"])
def test_other_encodings(encoding, saved):
    assert outcome(saved(CSV.encode(encoding)), encoding=encoding) == outcome(FRAME)
    with pytest.raises(ValueError, match="encoding must name"):
        outcome(saved(CSV), encoding="klingon")


@pytest.mark.parametrize("content", [CSV.encode(), FRAME.to_parquet()], ids=["text", "parquet"])
def test_standard_input(content, monkeypatch):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(content)))
    assert outcome("-") == outcome(FRAME)


def test_a_folder_of_parquet_files_keeps_their_order(tmp_path):
    for row in range(14):
        PLAIN[row : row + 1].to_parquet(tmp_path / f"part.{row}.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    assert outcome(tmp_path) == outcome(PLAIN)


def test_a_partition_is_a_column(tmp_path):
    table = FRAME.assign(place=["a b", "c"] * 7)
    table.to_parquet(tmp_path, partition_cols=["place"], index=False)
    assert outcome(tmp_path, by="place") == outcome(table, by="place")


def test_no_table_at_the_path(tmp_path):
    with pytest.raises(ValueError, match="has no Parquet files"):
        outcome(tmp_path)
    with pytest.raises(FileNotFoundError, match="there is no file"):
        outcome(tmp_path / "absent.csv")


def test_minus_infinity_and_names_that_count(saved):
    forecasts = read(saved(",0,1\n0,-Inf,-1\n1,-2,-INFINITY\n"), values="log-density")
    assert forecasts.names == ["0", "1"]
    assert forecasts.cells.tolist() == [[-np.inf, -1], [-2, -np.inf]]


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("Scores,A\n0,1,2\n-1,-2,-3\n-2,-1,-2.5\n", ["0", "1", "2"], 2),
        ("Run 3\n\nmodel 1\n-1.5\n-2\n-1\n", ["model 1"], 3),
    ],
)
def test_odd_headers_under_a_title(text, names, rows, saved):
    forecasts = read(saved(text), values="log-density")
    assert (forecasts.names, len(forecasts.cells)) == (names, rows)


def test_a_new_file_keeps_its_empty_rows_and_its_keys(saved):
    text = "id,price,b,c\n007,1.1000000000,1,2\n,,,\n1234567890123456789,NA,3,4\n,,,\n"
    first = read(PLAIN, target="y")
    table = written(read_again(saved(text), first, ["b", "c"]), arrow=True).to_pydict()
    assert table == {
        "id": ["007", "", "1234567890123456789", ""],
        "price": ["1.1000000000", "", "NA", ""],
        "prediction": [1, None, 3, None],
    }
    assert len(read_again(saved("b\n1\n\n3\n"), first, ["b"]).cells) == 3


def test_a_file_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr("gibbsjax.tables.limits.MOST_CELLS", 1000)
    with pytest.raises(ValueError, match="more than 1,000 cells"):
        outcome(saved(CSV + LINES[1] * 300 + "a ragged line, which is never reached\n"))


def test_lists_count_towards_the_limit(tmp_path, monkeypatch):
    table = pa.table({"y": [0, 1] * 5, "a": [[0.005] * 200] * 10})
    pq.write_table(table, tmp_path / "t.parquet")
    monkeypatch.setattr("gibbsjax.tables.limits.MOST_CELLS", 1000)
    monkeypatch.setattr(pq.ParquetFile, "read", None)
    for source in (tmp_path / "t.parquet", tmp_path, table, table.to_pandas(), table.to_pydict()):
        with pytest.raises(ValueError, match="more than 1,000 cells"):
            outcome(source, loss="log")


@pytest.mark.parametrize(("cells", "message"), [(2**21 + 1, "longer than"), (2**20, "columns")])
def test_a_very_long_line_is_refused(cells, message, saved):
    with pytest.raises(ValueError, match=message):
        outcome(saved(gzip.compress(b"0.5," * cells, 1), "t.csv.gz"))


def test_reading_and_writing_a_file_imports_neither_pandas_nor_jax(saved):
    paths = [str(saved(SAME["decimal commas"])), str(saved(FRAME.to_parquet(), "t.parquet"))]
    code = f"""
import sys
from gibbsjax.tables.reading import Roles, read_forecasts
for path in {paths!r}:
    forecasts = read_forecasts(path, Roles(target="y", by="day"))
    forecasts.to_frame([0], forecasts.cells[forecasts.since("2024-02-07"), 0], arrow=True)
assert not {{"pandas", "jax"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
