"""The CSV that `predict` and `combine` print, read back by the standard library."""

import csv
import datetime
import io
import math

import pyarrow as pa
import pytest

from gibbsjax.cli.csv_output import write_csv

ORDINARY = ["01", "-3", "+1.5e-3", "-Inf", "-5%", "-", "-1 wk ahead", "a=b", "Le\xa0Mans", "東京"]
ORDINARY += ["می\u200cشود", "a,b", 'say "hi"', "two\nlines", "tab\there", "it's"]


def written(**columns):
    write_csv(pa.table(columns), file := io.BytesIO())
    return file.getvalue().decode()


def read(**columns):
    rows = csv.reader(io.StringIO(written(**columns), newline=""))
    return {name: list(cells) for name, *cells in zip(*rows, strict=True)}


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_unchanged(text):
    assert read(**{text: [text, None], "x": [1, 2]})[text] == [text, ""]


@pytest.mark.parametrize(
    ("text", "inert"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("-1 cmd|x", "'-1 cmd|x"),
        ("\t=A1", "'\t=A1"),
        ("\x1b[2J", r"\x1b[2J"),
        ("a\rb\x9b\u202e", r"a\rb\x9b\u202e"),
    ],
)
@pytest.mark.parametrize(
    "kind", ["string", "string_view", "binary", pa.dictionary("int8", "string")]
)
def test_formulas_and_control_codes_are_made_inert(text, inert, kind):
    column = pa.array([text, "plain", None, text], kind)
    assert read(**{text: column, "x": range(4)})[inert] == [inert, "plain", "", inert]


def test_numbers_and_times_lose_nothing():
    noon = datetime.datetime(2024, 1, 31, 12)
    columns = read(
        order=[2**62 + 1, None],
        value=[0.1 + 0.2, math.nan],
        day=[noon.date(), None],
        whole=pa.array([noon, None], pa.timestamp("ns")),
        fine=[noon.replace(microsecond=5), None],
        zone=pa.array([noon, None], pa.timestamp("ms", "UTC")),
    )
    assert [first for first, _ in columns.values()] == [
        str(2**62 + 1),
        repr(0.1 + 0.2),
        "2024-01-31",
        "2024-01-31 12:00:00",
        "2024-01-31 12:00:00.000005",
        "2024-01-31 12:00:00Z",
    ]
    assert {second for _, second in columns.values()} == {""}


def test_nothing_is_quoted_without_need():
    assert written(place=["01", "US"], value=[1.5, -2.0]) == "place,value\n01,1.5\nUS,-2\n"


def test_an_empty_row_is_not_a_blank_line():
    assert read(prediction=[1.5, math.nan, 2.5]) == {"prediction": ["1.5", "", "2.5"]}


def test_vectors_get_a_column_for_each_entry():
    vectors = pa.array([[1.5, 2.5], [3.5, 4.5]], pa.list_(pa.float64(), 2))
    assert read(prediction=vectors) == {
        "prediction 0": ["1.5", "3.5"],
        "prediction 1": ["2.5", "4.5"],
    }
