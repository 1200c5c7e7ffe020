"""The command line's arguments and help."""

import argparse
import csv
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gibbsjax.options import LOSSES, METHODS, PRIORS, VALUES

_OVERVIEW = """examples:
  gibbsjax demo
  gibbsjax weigh forecasts.csv --target demand --json > report.json
  gibbsjax predict report.json tomorrow.csv > combined.csv
  gibbsjax combine forecast-hub --output-type quantile > backtest.csv
"""

_WEIGH = """examples:
  gibbsjax weigh forecasts.csv --target demand --plot weights.png
  gibbsjax weigh classifiers.csv --target species --max-models 3 --json > report.json
  gibbsjax weigh scores.parquet --values log-density --clusters week --ignore horizon
  gibbsjax weigh long.csv --long model forecast --target outcomes.csv --by region
"""

_PREDICT = """example:
  gibbsjax predict report.json tomorrow.csv > combined.csv
"""

_COMBINE = """examples:
  gibbsjax combine forecasts.csv --target demand --time date > backtest.csv
  gibbsjax combine forecast-hub --output-type quantile --since 2025-01-11 > today.csv
"""


def build_parser() -> argparse.ArgumentParser:
    """Options that are not given are left out, so that `weigh` supplies its own defaults."""
    style: dict[str, Any] = {
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "argument_default": argparse.SUPPRESS,
    }
    parser = argparse.ArgumentParser(
        prog="gibbsjax",
        description="Decide how much to trust each of many models, and combine them.",
        epilog=_OVERVIEW,
        **style,
    )
    parser.add_argument("--version", action="version", version=version("gibbsjax"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, examples: str | None = None) -> argparse.ArgumentParser:
        usage = {"usage": "%(prog)s file [options]"} if name in ("weigh", "combine") else {}
        return commands.add_parser(
            name, help=summary, description=summary, epilog=examples, **usage, **style
        )

    demo = command("demo", "weigh 36 real classifiers, and see what duplicates do")
    weigh = command("weigh", "rank and weigh models by their out-of-sample results", _WEIGH)
    predict = command("predict", "apply a saved report to a new table, and print CSV", _PREDICT)
    combine = command("combine", "combine forecasts by what was known, and print CSV", _COMBINE)

    predict.add_argument("report", type=Path, help="what `gibbsjax weigh --json` printed")
    for each in weigh, predict, combine:
        each.add_argument("file", help="CSV, TSV or Parquet, a folder, or - for standard input")
        each.add_argument("--encoding", help="that of a text file (default: utf-8)")
    for each in demo, weigh:
        each.add_argument("--json", dest="as_json", action="store_true", help="print only JSON")
    weigh.add_argument("--details", action="store_true", help="add each method, eta and the audit")
    weigh.add_argument("--plot", type=Path, metavar="PNG", help="also draw it (needs matplotlib)")
    combine.add_argument("--since", metavar="DATE", help="print only the forecasts made from then")
    for each in weigh, combine:
        _add_roles(each)
        _add_dependence(each)
        _add_settings(each)
    return parser


def _add_roles(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "what the table holds", "Hubverse, Nixtla and scoringutils tables need none of these."
    )
    add, meaning = group.add_argument, group.add_mutually_exclusive_group().add_argument
    meaning("--target", metavar="COLUMN", help="what the cells predict, or a file of outcomes")
    meaning("--values", choices=VALUES, help="what the cells are, if they are not predictions")
    add("--loss", choices=LOSSES, help="default: squared for numbers, log for classes")
    add("--models", metavar="NAME", action=_List, help="weigh only these names or glob patterns")
    add("--ignore", metavar="NAME", action=_List, help="leave out these names or glob patterns")
    add("--row-weights", metavar="COLUMN", help="how much each row counts")
    add("--classes", metavar="CLASS", action=_List, help="in the order of the probabilities")
    add("--quantiles", metavar="LEVEL", action=_Levels, help="the levels of cells that are lists")
    add("--long", metavar="COLUMN", action=_List, help="a long table's model and value columns")
    add("--output-type", metavar="TYPE", help="for a hub: quantile, pmf, mean or median")
    add("--by", metavar="COLUMN", action=_List, help="give these groups weights of their own")


def _add_dependence(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("how rows depend on each other").add_argument
    add("--time", metavar="COLUMN", help="when each forecast was made")
    add("--known", metavar="COLUMN", help="the time after which its outcome was known")
    add(
        "--ordered",
        action=argparse.BooleanOptionalAction,
        help="train on earlier rows only (default: if a column holds dates)",
    )
    add("--gap", type=int, metavar="ROWS", help="between ordered training and test rows")
    add("--clusters", metavar="COLUMN", help="labels of rows that belong together")


def _add_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("how weights are found").add_argument
    add("--max-models", type=int, metavar="COUNT", help="give weight to at most so many")
    add("--method", choices=METHODS, help="default: auto")
    add("--eta", type=float, help="the inverse temperature (default: tuned)")
    add("--smoothing", type=float, metavar="ROWS", help="the prior's pull (default: 1)")
    add(
        "--prior",
        type=lambda text: text if text in PRIORS else _mapping(text, float),
        help=f"{', '.join(PRIORS)}, NAME=MASS,... or a JSON file (default: diversity)",
    )
    add("--families", type=_mapping, help="NAME=LABEL,... or a JSON file; each gets equal mass")
    add(
        "--robust",
        action=argparse.BooleanOptionalAction,
        help="clip wild values, and set aside columns that are no forecasts (default: on)",
    )
    add("--folds", type=int, help="for the verdict, or 0 to skip it (default: 5)")
    add("--seed", type=int, help="for the folds and the bootstrap (default: 0)")


class _List(argparse.Action):
    """Items between spaces or commas, as in a row of CSV. The option may be repeated."""

    convert: type = str

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, nargs="+", **keywords)

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        try:
            items = [self.convert(item) for row in csv.reader(values) for item in row]
        except (ValueError, csv.Error) as error:
            raise argparse.ArgumentError(self, str(error)) from None
        setattr(namespace, self.dest, getattr(namespace, self.dest, []) + items)


class _Levels(_List):
    convert = float


def _mapping(text: str, kind: type = str) -> dict[str, Any]:
    try:
        if text.lstrip().startswith("{"):
            return dict(json.loads(text))
        if "=" not in text:
            return dict(json.loads(Path(text).read_bytes()))
        pairs = (pair.rsplit("=", 1) for pair in next(csv.reader([text])))
        return {name: kind(value.strip()) for name, value in pairs}
    except (OSError, TypeError, ValueError) as error:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a known word, NAME=VALUE,... or a JSON object ({error})"
        ) from None
