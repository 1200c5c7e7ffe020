"""A report, laid out for a terminal."""

import io

from rich import box, table
from rich.console import Console, Group, RenderableType
from rich.text import Text

from gibbsjax.report.contents import Heading, Section, Table
from gibbsjax.report.formatting import printable

# The width of a report that is not printed to a terminal of known size.
COLUMNS = 96


def layout(sections: list[Section]) -> RenderableType:
    """The sections, with a blank line between them."""
    parts = [part for section in sections for part in ("", *section)][1:]
    return Group(*map(_renderable, parts))


def plain(sections: list[Section]) -> str:
    """The same with no colours, and no spaces at the ends of lines."""
    console = Console(file=io.StringIO(), width=COLUMNS, force_jupyter=False)
    lines = console.render_lines(layout(sections), pad=False)
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)


def _renderable(part: Heading | Table | str) -> RenderableType:
    if isinstance(part, str):
        return _text(part)
    if isinstance(part, Heading):
        return _text(part.text, "bold")
    grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, heading in enumerate(part.headings):
        if number < part.text_columns:
            grid.add_column(_text(heading), overflow="fold")
        else:
            grid.add_column(_text(heading), justify="right", no_wrap=True)
    for row in part.rows:
        grid.add_row(*map(_text, row))
    return grid


def _text(text: str, style: str = "") -> Text:
    """Unlike a string, `Text` is not searched for rich's markup."""
    return Text(printable(text), style)
