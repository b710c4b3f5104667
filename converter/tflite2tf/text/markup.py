"""Text as HTML, for a report or a notebook. Whatever comes from a model stays text."""

import html
from collections.abc import Iterable

from tflite2tf.text.quoting import printable

_MOST_ROWS = 60


def escaped(value: object) -> str:
    return html.escape(printable(str(value)))


def for_notebook(parts: Iterable[str]) -> str:
    """Joins pieces of HTML. The classes keep a notebook from reading what lies between dollar signs as TeX."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def preformatted(lines: Iterable[str]) -> str:
    text = "\n".join(map(escaped, lines))
    return f'<pre style="white-space:pre-wrap">{text}</pre>'


def summary_table(title: str, rows: Iterable[tuple[str, str]]) -> str:
    """Returns a notebook's table of headings and their texts, without the rows that have none."""
    filled = [(heading, text) for heading, text in rows if text]
    if len(filled) > _MOST_ROWS:
        half = _MOST_ROWS // 2
        filled[half:-half] = [("...", f"{len(filled) - _MOST_ROWS} more rows")]
    left = 'style="text-align:left;vertical-align:top"'
    cells = (f"<tr><th {left}>{escaped(heading)}</th><td {left}>{escaped(text)}</td></tr>" for heading, text in filled)
    return for_notebook([f"<b>{escaped(title)}</b><table>", *cells, "</table>"])
