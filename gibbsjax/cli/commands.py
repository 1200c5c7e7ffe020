"""What each command does."""

import io
import sys
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

from gibbsjax import weighing
from gibbsjax.cli import demo as tour
from gibbsjax.cli.csv_output import write_csv
from gibbsjax.options import Roles, Settings
from gibbsjax.report import storage
from gibbsjax.report.page import Page
from gibbsjax.report.predicting import predict_frame
from gibbsjax.report.report import Report


def demo(as_json: bool = False) -> None:
    """Show the tour, or print its numbers."""
    results = tour.run()
    if as_json:
        print(storage.strict_json(results))
    else:
        _show(Page(tour.sections(results)))


def weigh(
    file: str,
    as_json: bool = False,
    details: bool = False,
    plot: Path | None = None,
    **options: Any,
) -> None:
    """Weigh a file, and print the report."""
    if plot is not None:  # Fail before the work, not after it.
        import_module("gibbsjax.report.plots")
        if plot.suffix.lower() not in (".png", ".svg", ".pdf") or not plot.parent.is_dir():
            raise ValueError("--plot must name a .png, .svg or .pdf file in a folder that exists")
    report = weighing.weigh(file, **options)
    if as_json:
        print(report.to_json())
    else:
        _show(report.details() if details else report)
    if plot is not None:
        report.plot().savefig(plot, dpi=120)


def predict(report: Path, file: str, encoding: str = "utf-8") -> None:
    """Print a saved report's combination of a new table."""
    record = storage.load(report.read_bytes())
    write_csv(predict_frame(record, file, encoding, arrow=True), sys.stdout.buffer)


def combine(file: str, since: str | None = None, **options: Any) -> None:
    """Print the combination of each forecast, from the outcomes known when it was made."""
    roles = {own.name: options.pop(own.name) for own in fields(Roles) if own.name in options}
    frame = weighing.combined_frame(file, since, Roles(**roles), Settings(**options), arrow=True)
    write_csv(frame, sys.stdout.buffer)


def _show(page: Page | Report) -> None:
    from rich.console import Console

    # Names may be in any alphabet, whatever the locale of a pipe.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    if sys.stdout.isatty():
        Console().print(page)
    else:
        print(page)
