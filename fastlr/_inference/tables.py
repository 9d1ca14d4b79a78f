"""A table of text cells, for a terminal or for a notebook."""

import html
import math
import textwrap
import unicodedata
from dataclasses import dataclass

_MIN_NOTE_WIDTH = 72


@dataclass(frozen=True, slots=True)
class Page:
    title: str
    header: list[str]
    rows: list[list[str]]  # a name, then numbers
    facts: list[tuple[str, str]]
    notes: tuple[str, ...]

    def text(self) -> str:
        table = _align([self.header, *self.rows], "<" + ">" * (len(self.header) - 1))
        half = math.ceil(len(self.facts) / 2)
        pairs = zip(self.facts[:half], [*self.facts[half:], ("", "")], strict=False)
        facts = _align([[*left, "", *right] for left, right in pairs], "<><<>")
        width = max(map(display_width, table + facts))
        rule = "-" * width
        lines = [_printable(self.title), rule, *table, rule, *facts]
        for note in self.notes:
            lines += textwrap.wrap(f"Note: {note}", max(width, _MIN_NOTE_WIDTH))
        return "\n".join(lines)

    def html(self) -> str:
        def row(name: str, cells: list[str], tag: str = "td") -> str:
            rest = "".join(f"<{tag}>{_escape(cell)}</{tag}>" for cell in cells)
            return f'<tr><th style="text-align: left">{_escape(name)}</th>{rest}</tr>'

        # The classes keep MathJax from reading the dollar signs of a name as mathematics.
        return "\n".join(
            [
                '<div class="tex2jax_ignore mathjax_ignore">',
                f"<table><caption>{_escape(self.title)}</caption>",
                f"<thead>{row(self.header[0], self.header[1:], 'th')}</thead><tbody>",
                *(row(name, cells) for name, *cells in self.rows),
                "</tbody></table><table><tbody>",
                *(row(name, [value]) for name, value in self.facts),
                "</tbody></table>",
                *(f"<p>Note: {_escape(note)}</p>" for note in self.notes),
                "</div>",
            ]
        )


def display_width(text: str) -> int:
    """Terminal cells: two for a wide character, and none for a mark that joins the one before."""
    if text.isascii():
        return len(text)
    return sum(
        0
        if unicodedata.category(c) in ("Mn", "Me")
        else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in unicodedata.normalize("NFC", text)
    )


def _printable(text: str) -> str:
    """With line breaks and other control characters spelt out."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text
    )


def _escape(text: str) -> str:
    return html.escape(_printable(text))


def _align(rows: list[list[str]], sides: str) -> list[str]:
    columns = []
    for side, column in zip(sides, zip(*rows, strict=True), strict=True):
        cells = [_printable(cell) for cell in column]
        widths = [display_width(cell) for cell in cells]
        widest = max(widths)
        columns.append(
            [
                cell + " " * (widest - width) if side == "<" else " " * (widest - width) + cell
                for cell, width in zip(cells, widths, strict=True)
            ]
        )
    return ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
