"""Files and frames as people bring them: the clean result, or a message that names the cause."""

import gzip
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from forecasts import log_densities, named, regression

import gibbsjax as gj

TABLE, TARGET = (x.round(4) for x in regression(rows=14, columns=3))
DAYS = pd.date_range("2024-01-25", periods=14)
FRAME = pd.DataFrame(
    {"day": DAYS, "y": TARGET, "é 模型": TABLE[:, 0], "b": TABLE[:, 1], "c": TABLE[:, 2]}
)
FRAME.loc[4, "b"] = np.nan
CSV = FRAME.to_csv(index=False)
LINES = CSV.splitlines(keepends=True)
PLAIN = FRAME.drop(columns="day")


def outcome(table, **options):
    report = gj.weigh(table, **{"target": "y"} | options)
    return report.weights, report.comparison


@pytest.fixture(scope="module")
def clean():
    return outcome(FRAME)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table [1].csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def with_days(spellings):
    """Newest first, so that the result is the clean one only if they are read as dates."""
    return FRAME.assign(day=list(spellings))[::-1].to_csv(index=False)


DATE_LAYOUTS = [
    *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%b %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%d. %m. %Y"),
    *("%d%b%Y", "%A, %dth of %B %Y", "%a %b %d %Y", "%Y年%m月%d日", "%m/%d/%Y %I:%M%p"),
    *("%d/%m/%Y %H:%M:%S.%f", "%Y-%m-%d %H:%M:%S UTC", "%d. %m. %y", "%d %m %y"),
]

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
    "ISO weeks": with_days(f"{2024 + i // 10}-W{i % 10 + 1}" for i in range(14)),
    "quarters": with_days(f"Q{i % 4 + 1} {2020 + i // 4}" for i in range(14)),
    "months": with_days(f"{2020 + i // 12}M{i % 12 + 1:02}" for i in range(14)),
    "offsets": with_days(f"25/01/2024 12:{30 - i} -{i:02}:00" for i in range(14)),
} | {layout: with_days(DAYS.strftime(layout)) for layout in DATE_LAYOUTS}


@pytest.mark.parametrize("form", SAME)
def test_a_file_gives_the_clean_result(form, saved, clean):
    assert outcome(saved(SAME[form])) == clean


def test_gzip_parquet_and_frames(saved, clean):
    tables = [
        str(saved(gzip.compress(SAME["tabs"].encode()), "table.tsv.gz")),
        saved(FRAME.to_parquet(), "table.parquet"),
        saved(FRAME.set_index("day").to_parquet(), "indexed.parquet"),
        FRAME.set_index("day")[::-1],
        FRAME.set_index(DAYS.tz_localize("Europe/Paris")).drop(columns="day"),
        FRAME.convert_dtypes(),
        FRAME.astype(object),
        pl.from_pandas(FRAME),
        pl.from_pandas(FRAME).lazy(),
        pa.Table.from_pandas(FRAME),
        FRAME.to_dict("list"),
    ]
    assert [outcome(table) for table in tables] == [clean] * len(tables)
    assert outcome(FRAME, ordered=False) == outcome(PLAIN) != clean


def test_minus_infinity_and_names_that_count(saved):
    report = gj.weigh(saved(",0,1\n0,-Inf,-1\n1,-2,-inf\n2,-1,-1\n"), values="log-density")
    assert (
        report.weights
        == gj.weigh([[-np.inf, -1], [-2, -np.inf], [-1, -1]], values="log-density").weights
    )


def with_cell(text):
    return FRAME.assign(c=[*TABLE[:6, 2], text, *TABLE[7:, 2]]).to_csv(index=False)


def with_notes(notes):
    return FRAME.assign(note=[notes.get(i, "x") for i in range(14)]).to_csv(quoting=3)


REFUSED = {
    "a bad cell": (with_cell("0.5x"), "column 'c' holds numbers, but data row 7 has '0.5x'"),
    "percentages": (FRAME.assign(c="5.5%").to_csv(index=False), "column 'c' .* without units"),
    "thousands": (with_cell("1,234.5"), "'1,234.5'"),
    "both marks": (with_cell("1,234"), "both '1,234' in column 'c', data row 7"),
    "doubtful commas": ('y,a\n"1,234",987\n"2,000","1,500"\n', "decimals or thousands"),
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
    "foreign dates": (with_days(DAYS.strftime("%d. Januar %Y")), "'day' seems to hold times"),
    "hours alone": (PLAIN.assign(Time=[f"{i}:00" for i in range(14)]).to_csv(), "set ordered"),
    "labelled total": (CSV + "Total,1,2,3,4\n", "data row 15 is labelled 'Total'"),
    "bare total": (pd.concat([PLAIN, PLAIN.sum().to_frame().T]).to_csv(index=False), "the sums"),
    "bare mean": (pd.concat([PLAIN, PLAIN.mean().to_frame().T]).to_csv(index=False), "the means"),
    "id": (FRAME.assign(ID=np.arange(14) ** 2 % 17).to_csv(index=False), "'ID' .* like a label"),
    "year": (FRAME.assign(year=2024).to_csv(index=False), "'year' .* like a label"),
    "counter": (FRAME.assign(n=range(1, 15)).to_csv(index=False), "'n' .* like a label"),
    "serial date": (FRAME.assign(when=range(45300, 45398, 7)).to_csv(index=False), "'when'"),
    "bad date": (CSV.replace("2024-01-30", "2024-01-32"), "dates, but data row 6"),
    "no date": (CSV.replace("2024-01-30", ""), "no date in data row 6"),
    "doubtful dates": ("t,y,a\n01/02/2024,1,2\n02/01/2024,1,2.5\n", "day or the month first"),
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


def test_a_file_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr("gibbsjax.tables.limits.MOST_CELLS", 1000)
    with pytest.raises(ValueError, match="more than 1,000 cells"):
        outcome(saved(CSV + LINES[1] * 300 + "a ragged line, which is never reached\n"))


def test_the_cure_for_a_numeric_label_works(saved, clean):
    assert outcome(saved(REFUSED["id"][0]), ignore="id") == clean
    assert outcome({"y": range(9), "exact": range(9), "off": np.arange(9) + 0.5})[0]["exact"] > 0.9


def test_the_cure_for_unread_dates_works(saved, clean):
    assert outcome(saved(REFUSED["hours alone"][0]), ordered=True) == clean


@pytest.mark.parametrize(
    "labels", ["run {}", "mar_{}_x", "v1.{}.0", "INV-2024-{}", "q{}", "{}-{}", "may {} go"]
)
def test_labels_are_not_taken_for_dates(labels):
    labelled = PLAIN.assign(label=[labels.format(i, i) for i in range(14, 0, -1)])
    assert outcome(labelled) == outcome(PLAIN)


def test_names_that_count_under_a_title_are_no_row(saved):
    report = gj.weigh(saved("Scores,A\n0,1,2\n-1,-2,-3\n-2,-1,-2.5\n"), values="log-density")
    assert (list(report.weights), report.rows) == (["0", "1", "2"], 2)


def test_a_single_column_whose_name_has_a_space(saved):
    report = gj.weigh(saved("Run 3\n\nmodel 1\n-1.5\n-2\n-1\n"), values="log-density", folds=0)
    assert (report.weights, report.rows) == ({"model 1": 1}, 3)


def test_rows_are_matched_by_label():
    shuffled = PLAIN.sample(frac=1, random_state=0)
    want = outcome(PLAIN)
    assert outcome(PLAIN.drop(columns="y"), target=shuffled["y"]) == want
    assert outcome({"y": PLAIN["y"]} | {name: shuffled[name] for name in PLAIN.columns[1:]}) == want
    with pytest.raises(ValueError, match="only one has the label 14"):
        outcome(PLAIN.drop(columns="y"), target=PLAIN["y"].set_axis(range(1, 15)))


def test_arviz_results_are_aligned_by_their_coordinates_or_refused():
    table = log_densities(rows=12, columns=2)
    coordinates = {"school": list("abcd"), "year": [1, 2, 3]}
    a, b = (xr.DataArray(column.reshape(4, 3), coordinates) for column in table.T)

    def results(second, scale="log"):
        first = SimpleNamespace(elpd_i=a, scale="log", warning=False)
        return {"a": first, "b": SimpleNamespace(loo_i=second, scale=scale, warning=True)}

    report = gj.weigh(results(-2 * b[::-1].T, "deviance"))
    assert report.weights == gj.weigh(named(table), values="log-density").weights
    assert "ArviZ warned that its estimates for 'b'" in " ".join(report.notes)
    for wrong in (b[:3], b.assign_coords(year=[1, 2, 4]), b.rename(year="term"), None):
        with pytest.raises(ValueError, match="'b'"):
            gj.weigh(results(wrong))


@pytest.mark.parametrize("shape", [(2, 25_001), (10**9, 3), (10**6, 10, 1000)])
def test_a_table_past_the_limits_is_refused_before_it_is_copied(shape):
    with pytest.raises(ValueError, match="limit"):
        gj.weigh(np.broadcast_to(0.0, shape), values="loss", eta=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "say what the cells are"),
        ({"values": "density", "target": "a"}, "not both"),
        ({"values": "logs"}, 'values must be one of "log-density"'),
        ({"values": "density"}, "'a' has -1.0 in row 0, .* log densities"),
        ({"values": "loss", "eta": -1}, "eta must be"),
        ({"values": "loss", "eta": 1, "method": "stacking"}, "stacking needs"),
        ({"values": "log-density", "loss": "absolute"}, "needs a target"),
        ({"target": "a", "folds": 1}, "folds must be 2"),
        ({"target": "a", "gap": 1}, "gap needs rows in order"),
        ({"target": "a", "smoothing": np.nan}, "smoothing must be"),
        ({"target": "a", "ignore": ["b"]}, "no columns of numbers"),
        ({"target": "a", "prior": {"b": -1}}, "prior gives 'b' -1"),
        ({"target": "a", "families": {"z": 1}}, "families names 'z'"),
        ({"target": "a", "clusters": [1, np.nan]}, "no label in row 1"),
        ({"target": [1, 2, 3]}, "target has 3 rows"),
        ({"target": [1, 2], "prior": {"a": 1}}, "no mass for 'b'"),
        ({"target": [np.nan, np.nan]}, "no row can be scored"),
        ({"target": ["no", "yes"], "ignore": "a", "loss": "log"}, "Code them as 1"),
        ({"target": [0, 1], "loss": "log"}, "probabilities from 0 to 1"),
        ({"target": [0, 1], "loss": lambda p, y: p**0.5}, "'a' has -1.0 in row 0, .* gives NaN"),
    ],
)
def test_a_wrong_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        gj.weigh({"a": [-1, 0.5], "b": [0.2, 0.3]}, **options)
