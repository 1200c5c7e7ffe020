"""A report, laid out for a notebook. It sets no colours, so that it suits any theme."""

from html import escape

from gibbsjax.report.contents import Heading, Section, Table
from gibbsjax.report.formatting import printable

# These classes tell each generation of MathJax not to read dollar signs in a name as a formula.
_NO_FORMULAS = "tex2jax_ignore mathjax_ignore"


def markup(sections: list[Section]) -> str:
    """The sections, as paragraphs and tables."""
    blocks = "\n".join(
        f'<div style="margin-bottom: 1em">{"".join(map(_block, section))}</div>'
        for section in sections
    )
    return f'<div class="{_NO_FORMULAS}" style="max-width: 56em">\n{blocks}\n</div>'


def _block(part: Heading | Table | str) -> str:
    if isinstance(part, Table):
        head = _row("th", part.headings, part.text_columns)
        body = "\n".join(_row("td", row, part.text_columns) for row in part.rows)
        style = "margin: 0.3em 0; font-variant-numeric: tabular-nums"
        return f'<table style="{style}">\n<thead>{head}</thead>\n<tbody>{body}</tbody>\n</table>'
    text = _text(part) if isinstance(part, str) else f"<strong>{_text(part.text)}</strong>"
    return f'<p style="margin: 0.3em 0">{text}</p>'


def _row(tag: str, cells: list[str], text_columns: int) -> str:
    sides = ["left"] * text_columns + ["right"] * (len(cells) - text_columns)
    tagged = (
        f'<{tag} style="text-align: {side}; padding: 0.2em 0.6em">{_text(cell)}</{tag}>'
        for side, cell in zip(sides, cells, strict=True)
    )
    return f"<tr>{''.join(tagged)}</tr>"


def _text(text: str) -> str:
    return escape(printable(text))
