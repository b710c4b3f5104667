"""The frame of a report: one self-contained page. All text is escaped, and it has no script: styles sort its table."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from tflite2tf.files.contents import starts_with
from tflite2tf.files.destination import Kind
from tflite2tf.text.markup import escaped
from tflite2tf.text.short_names import short_names

_OPENING = '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="tflite2tf">'
REPORT = Kind("report", lambda path: starts_with(path, _OPENING.replace("\n", "\r?\n").encode()))

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --good: #1a7f4b; --bad: #d1342f; --warn: #a66a00; --own: #2f6fd1; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; } h2 { font-size: 1.1rem; margin-top: 2rem; } h1, p, li { overflow-wrap: anywhere; }
.verdict { border-left: .35rem solid var(--warn); padding: .5rem 1rem; background: #8881; }
.verdict.unchanged.match { border-color: var(--good); } .verdict.differs { border-color: var(--bad); }
.verdict.measured { border-color: var(--own); }
table { border-collapse: collapse; width: 100%; font-size: .88rem; }
th, td { text-align: left; padding: .25rem .6rem; border-bottom: 1px solid var(--line); white-space: nowrap; }
td.name { width: 100%; min-width: 10rem; white-space: normal; overflow-wrap: anywhere; }
td.name { font-family: ui-monospace, monospace; }
.wide { overflow-x: auto; }
#operators { display: grid; grid-template-columns: auto minmax(14rem, 1fr) repeat(4, auto); }
#operators tbody { display: contents; } #operators td.name { width: auto; }
#operators tr { display: grid; grid-template-columns: subgrid; grid-column: 1 / -1; }
#operators:has(#by-built:checked) tr { order: var(--by-built); }
#operators:has(#by-own:checked) tr { order: var(--by-own); }
th label { cursor: pointer; } th input { margin: 0 .3rem 0 0; vertical-align: -.1rem; }
tr.differs { color: var(--bad); font-weight: 600; } tr.not { color: var(--warn); }
svg { width: 100%; min-width: 44rem; font-size: 12px; }
svg text { fill: currentColor; } svg line { stroke: var(--line); }
svg line.limit { stroke: var(--bad); stroke-dasharray: 5 4; }
.built { fill: none; stroke: #888; stroke-width: 1.5; } .own { fill: var(--own); } .own.differs { fill: var(--bad); }
"""
_WIDTH, _HEIGHT = 960, 300
_LEFT, _TOP, _BOTTOM = 70, 30, 40  # margins
_MOST_GRID_LINES = 6
_MOST_NUMBERS = 20  # along the bottom


def page(title: str, parts: Iterable[str]) -> str:
    """`parts` are HTML, and the title is text."""
    head = [
        _OPENING,
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escaped(title)}</title><style>{_STYLE}</style></head><body>",
    ]
    return "\n".join([*head, *parts, "</body></html>\n"])


def table(headings: Sequence[str], rows: Sequence[tuple[str, Sequence[object]]], attributes: str = "") -> str:
    """Returns a table of rows that are their attributes and their cells. The second cell is a name from the model."""
    short = short_names(str(cells[1]) for _, cells in rows)

    def row(own: str, first: object, tensor: object, *rest: object) -> str:
        named = f'<td class="name" title="{escaped(tensor)}">{escaped(short[str(tensor)])}</td>'
        others = "".join(f"<td>{escaped(cell)}</td>" for cell in rest)
        return f"<tr {own}><td>{escaped(first)}</td>{named}{others}</tr>"

    titles = "".join(f"<th>{heading}</th>" for heading in headings)
    head = f'<div class="wide"><table {attributes}><tr>{titles}</tr>'
    return "\n".join([head, *(row(own, *cells) for own, cells in rows), "</table></div>"])


class Step(NamedTuple):
    """An operator or a layer, on the way through a model."""

    cells: Sequence[object]  # six: its place, its name, the built-up error, its own, and two more
    built_up: float | None
    own: float | None
    status: str  # a class of its row and its dot
    tip: str  # on its dot


def step_table(headings: Sequence[str], steps: Sequence[Step]) -> str:
    """Returns a table that the reader can sort by either error."""
    by_built = _ranks([step.built_up for step in steps])
    by_own = _ranks([step.own for step in steps])
    rows = [
        (f'class="{step.status}" style="--by-built:{by_built[index]};--by-own:{by_own[index]}"', step.cells)
        for index, step in enumerate(steps)
    ]
    place, name, built, own, *others = headings
    errors = _sorting_heading("built", built), _sorting_heading("own", own)
    return table((_sorting_heading("place", place, " checked"), name, *errors, *others), rows, 'id="operators"')


def _sorting_heading(key: str, title: str, attributes: str = "") -> str:
    return f'<label><input type="radio" name="order" id="by-{key}"{attributes}>{title}</label>'


def _ranks(errors: Sequence[Any]) -> dict[int, int]:
    """Returns the rank of each, by its position. The worst has 1, since the headings are at 0."""
    order = sorted(range(len(errors)), key=lambda index: 1 if errors[index] is None else -errors[index])
    return {index: rank for rank, index in enumerate(order, 1)}


class Axis(NamedTuple):
    """A logarithmic scale. What lies beyond it is drawn at its ends."""

    decades: range
    label: Callable[[int], str]
    limit: int | None = None  # the decade that has a line of its own

    def height(self, error: float) -> float:
        return self.level(math.log10(error) if error else -math.inf)

    def level(self, decade: float) -> float:
        least, most = self.decades[0], self.decades[-1]
        share = (min(max(decade, least), most) - least) / (most - least)
        return round(_HEIGHT - _BOTTOM - share * (_HEIGHT - _TOP - _BOTTOM), 1)


def step_plot(steps: Sequence[Step], axis: Axis, legend: str, caption: str, is_numbered: bool = False) -> str:
    """Returns a drawing with a dot for each step's own error, and a line through the built-up ones."""
    xs = [round(_LEFT + (index + 0.5) / len(steps) * (_WIDTH - _LEFT), 1) for index in range(len(steps))]
    shapes = []
    for decade in axis.decades[:: math.ceil(len(axis.decades) / _MOST_GRID_LINES)]:
        y = axis.level(decade)
        kind = "limit" if decade == axis.limit else ""
        shapes.append(f'<line class="{kind}" x1="{_LEFT}" x2="{_WIDTH}" y1="{y}" y2="{y}"/>')
        shapes.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{axis.label(decade)}</text>')
    if is_numbered:
        numbers = range(0, len(steps), math.ceil(len(steps) / _MOST_NUMBERS))
        shapes += [f'<text x="{xs[n]}" y="{_HEIGHT - _BOTTOM + 17}" text-anchor="middle">{n}</text>' for n in numbers]
    points = " ".join(f"{x},{axis.height(step.built_up)}" for x, step in zip(xs, steps) if step.built_up is not None)
    shapes.append(f'<polyline class="built" points="{points}"/>')
    shapes += [
        f'<circle class="own {step.status}" cx="{x}" cy="{axis.height(step.own)}" r="3">'
        f"<title>{escaped(step.tip)}</title></circle>"
        for x, step in zip(xs, steps)
        if step.own is not None
    ]
    shapes.append(f'<text x="{_LEFT}" y="14">{legend}</text>')
    shapes.append(f'<text x="{(_LEFT + _WIDTH) // 2}" y="{_HEIGHT - 5}" text-anchor="middle">{caption}</text>')
    opening = f'<div class="wide"><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Error along the model">'
    return "\n".join([opening, *shapes, "</svg></div>"])
