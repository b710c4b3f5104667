"""A validation as one self-contained page. All text from the model is escaped, and it has no script: styles sort it."""

import html
import math
from collections.abc import Sequence

from tflite2tf.files.contents import starts_with
from tflite2tf.files.destination import Kind
from tflite2tf.text.quoting import printable
from tflite2tf.text.short_names import short_names
from tflite2tf.validator.results import STEPS, Difference, OperatorCheck, OutputCheck, ValidationResult

_OPENING = '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="tflite2tf">'
REPORT = Kind("report", lambda path: starts_with(path, _OPENING.replace("\n", "\r?\n").encode()))

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --good: #1a7f4b; --bad: #d1342f; --warn: #a66a00; --own: #2f6fd1; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; overflow-wrap: anywhere; } h2 { font-size: 1.1rem; margin-top: 2rem; }
.verdict { border-left: .35rem solid var(--warn); padding: .5rem 1rem; background: #8881; overflow-wrap: anywhere; }
.verdict.unchanged.match { border-color: var(--good); } .verdict.differs { border-color: var(--bad); }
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
svg { width: 100%; font-size: 12px; } svg text { fill: currentColor; } svg line { stroke: var(--line); }
svg line.limit { stroke: var(--bad); stroke-dasharray: 5 4; }
.built { fill: none; stroke: #888; stroke-width: 1.5; } .own { fill: var(--own); } .own.differs { fill: var(--bad); }
"""
_WIDTH, _HEIGHT = 960, 300
_LEFT, _TOP, _BOTTOM = 70, 30, 40  # margins
_DECADES = range(-4, 5)  # of error over tolerance


def _text(value: object) -> str:
    return html.escape(printable(str(value)))


def html_report(result: ValidationResult) -> str:
    calls = "1 call" if result.calls == 1 else f"{result.calls} calls"
    facts = f"{result.reference}; {calls}; seed {result.seed}. Operators: {result.tally}." if result.reference else ""
    trip = result.round_trip
    classes = f"verdict {_text(result.verdict)}"
    if not result.changed_by and all(operator.is_exercised for operator in result.operators):
        classes += " unchanged"  # only then is a match green
    parts = [
        _OPENING,
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{_text(result.verdict)}: {_text(result.model)}</title><style>{_STYLE}</style></head><body>",
        f"<h1>{_text(result.model)}</h1>",
        f'<p class="{classes}">',
        f"<strong>{_text(result.verdict.capitalize())}</strong>: {_text(result.reason)}</p>",
        f"<p>{_text(facts)}</p>",
        *(f"<p>Note: {_text(note)}</p>" for note in result.notes),
    ]
    if result.outputs:
        parts += ["<h2>Outputs</h2>", _output_table(result.outputs)]
    if trip and trip.outputs:
        parts += [
            f"<h2>Round trip: {trip.operators_before} operators before, {trip.operators_after} after</h2>",
            _output_table(trip.outputs),
        ]
    if result.operators:
        parts += [
            "<h2>Error along the graph</h2>",
            _plot(result.operators),
            "<h2>Operators</h2>",
            "<p>Choose a heading to sort by it. Errors are ranked as shares of their tolerances, the worst first.</p>",
            _operator_table(result.operators),
        ]
    return "\n".join([*parts, "</body></html>\n"])


def _table(attributes: str, headings: Sequence[str], rows: Sequence[tuple[str, Sequence[object]]]) -> str:
    """Returns a table of rows that are their attributes and their cells. The second cell is a name from the model."""
    short = short_names(str(cells[1]) for _, cells in rows)

    def row(own: str, first: object, tensor: object, *rest: object) -> str:
        named = f'<td class="name" title="{_text(tensor)}">{_text(short[str(tensor)])}</td>'
        others = "".join(f"<td>{_text(cell)}</td>" for cell in rest)
        return f"<tr {own}><td>{_text(first)}</td>{named}{others}</tr>"

    titles = "".join(f"<th>{heading}</th>" for heading in headings)
    head = f'<div class="wide"><table {attributes}><tr>{titles}</tr>'
    return "\n".join([head, *(row(own, *cells) for own, cells in rows), "</table></div>"])


def _tolerance(difference: Difference | None) -> str:
    return f"{difference.tolerance:.3g}" if difference else "–"


def _output_table(outputs: list[OutputCheck]) -> str:
    rows = []
    for output in outputs:
        evidence = f"{output.evidence} {output.evidence_from}" if output.evidence else "–"
        figures = output.difference or "not compared", _tolerance(output.difference), evidence
        rows.append(("" if output.difference else 'class="not"', (output.signature, output.name, *figures)))
    return _table("", ("Signature", "Output", "Error", "Tolerance", "LiteRT's own moves by"), rows)


def _operator_table(operators: list[OperatorCheck]) -> str:
    by_built = _ranks([operator.end_to_end for operator in operators])
    by_own = _ranks([operator.isolated for operator in operators])
    rows = []
    for index, check in enumerate(operators):
        attributes = f'class="{check.status}" style="--by-built:{by_built[index]};--by-own:{by_own[index]}"'
        figures = check.end_to_end or "–", check.isolated or "–", _tolerance(check.isolated or check.end_to_end)
        rows.append((attributes, (check.place, check.tensor, *figures, check.status)))
    place = _sorting_heading("place", "Operator", " checked")
    errors = _sorting_heading("built", "Built-up error"), _sorting_heading("own", "Own error")
    return _table('id="operators"', (place, "Tensor", *errors, "Tolerance", "Status"), rows)


def _sorting_heading(key: str, title: str, attributes: str = "") -> str:
    return f'<label><input type="radio" name="order" id="by-{key}"{attributes}>{title}</label>'


def _ranks(differences: list[Difference | None]) -> dict[int, int]:
    """Returns the rank of each, by its position. The worst has 1, since the headings are at 0."""
    shares = [-1 if difference is None else _share(difference) for difference in differences]
    return {index: rank for rank, index in enumerate(sorted(range(len(shares)), key=lambda i: -shares[i]), 1)}


def _share(difference: Difference) -> float:
    """Returns the error over the tolerance. An exact integer has none, so its limit is put at half a step."""
    share = difference.error / (difference.tolerance or (0.5 if difference.unit == STEPS else 1e-9))
    return math.inf if math.isnan(share) else share


def _height(difference: Difference) -> float:
    share = _share(difference)
    return _level(math.log10(share) if share else -math.inf)


def _level(decade: float) -> float:
    share = (min(max(decade, _DECADES[0]), _DECADES[-1]) - _DECADES[0]) / (len(_DECADES) - 1)
    return round(_HEIGHT - _BOTTOM - share * (_HEIGHT - _TOP - _BOTTOM), 1)


def _axis_label(decade: int) -> str:
    if decade == 0:
        return "tolerance"
    bound = {_DECADES[0]: "≤", _DECADES[-1]: "≥"}.get(decade, "")
    return f"{bound}{10.0**decade:g}×"


def _plot(operators: list[OperatorCheck]) -> str:
    xs = [round(_LEFT + (index + 0.5) / len(operators) * (_WIDTH - _LEFT), 1) for index in range(len(operators))]
    shapes = []
    for decade in _DECADES[::2]:
        y = _level(decade)
        kind = "limit" if decade == 0 else ""
        shapes.append(f'<line class="{kind}" x1="{_LEFT}" x2="{_WIDTH}" y1="{y}" y2="{y}"/>')
        shapes.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{_axis_label(decade)}</text>')
    points = " ".join(f"{x},{_height(o.end_to_end)}" for x, o in zip(xs, operators) if o.end_to_end)
    shapes.append(f'<polyline class="built" points="{points}"/>')
    shapes += [
        f'<circle class="own {o.status}" cx="{x}" cy="{_height(o.isolated)}" r="3">'
        f"<title>{_text(o.place)}: {_text(o.isolated)}</title></circle>"
        for x, o in zip(xs, operators)
        if o.isolated
    ]
    legend = "Dots: each operator from the reference's own inputs. Line: the error built up from the model's inputs."
    caption = f"{len(operators)} operators, in execution order"
    shapes.append(f'<text x="{_LEFT}" y="14">{legend}</text>')
    shapes.append(f'<text x="{(_LEFT + _WIDTH) // 2}" y="{_HEIGHT - 10}" text-anchor="middle">{caption}</text>')
    opening = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Error by operator">'
    return "\n".join([opening, *shapes, "</svg>"])
