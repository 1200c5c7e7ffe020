"""Something to read, which shows itself in a terminal or a notebook."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gibbsjax.report import html
from gibbsjax.report.contents import Section

if TYPE_CHECKING:
    from rich.console import RenderableType


@dataclass(frozen=True, repr=False)
class Page:
    """Sections of paragraphs and tables. rich is slow to load, so only text imports it."""

    sections: list[Section]

    def __rich__(self) -> "RenderableType":
        from gibbsjax.report.text import layout

        return layout(self.sections)

    def __repr__(self) -> str:
        from gibbsjax.report.text import plain

        return plain(self.sections)

    def _repr_html_(self) -> str:
        return html.markup(self.sections)
