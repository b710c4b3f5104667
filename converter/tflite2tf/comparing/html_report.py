"""A comparison as one page."""

import math
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from tflite2tf.comparing.results import ComparisonResult, Deviation, LayerPair
from tflite2tf.files.pages import Axis, Step, page, step_plot, step_table, table
from tflite2tf.ir.dims import format_shape
from tflite2tf.text.markup import escaped
from tflite2tf.text.short_names import short_names

_LEGEND = "Dots: each layer's own error, in red where it stands out. Line: the accumulated error."
_LEAST_DECADE, _MOST_DECADE = -8, 2
_MOST_DECADES = 6
_HIGHLIGHTED = 3  # layers
_NOTABLE = 2  # times the median layer's own error


def html_report(result: ComparisonResult) -> str:
    title = " and ".join(PurePath(model.name).name for model in (result.a, result.b))
    parts = [
        f"<h1>{escaped(title)}</h1>",
        f'<p class="verdict measured">{"<br>".join(map(escaped, _findings(result)))}</p>',
        _model_table(result),
        f"<p>{escaped(result.basis)}. An error is the root mean square of B minus A, over that of A.</p>",
        *(f"<p>Note: {escaped(note)}</p>" for note in result.notes),
    ]
    if result.outputs:
        parts += ["<h2>Outputs</h2>", _output_table(result)]
    if steps := _steps(result):
        parts += [
            "<h2>Error along the depth of the model</h2>",
            step_plot(steps, _axis(steps), _LEGEND, "The layers, in A's order of execution", is_numbered=True),
            "<h2>Layers</h2>",
            "<p>Choose a heading to sort by it.</p>",
            step_table(("Layer", "Tensor", "Accumulated error", "Own error", "Size in A", "Paired by"), steps),
        ]
    if result.weights:
        parts += ["<h2>Weights</h2>", f"<p>{len(result.moved_weights)} of {len(result.weights)} tensors differ.</p>"]
    if result.moved_weights:
        parts.append(_weight_table(result))
    if result.unpaired:
        rows = [("", (f"{each.kind} of {each.model}", each.name)) for each in result.unpaired]
        parts += ["<h2>Not paired</h2>", table(("What", "Name"), rows)]
    return page(title, parts)


def _findings(result: ComparisonResult) -> Iterator[str]:
    measured = [(output.deviation, output) for output in result.outputs if output.deviation]
    if not measured:
        yield "No output was compared."
    elif not any(deviation.differing for deviation, _ in measured):
        yield "The outputs are equal."
    else:
        deviation, output = max(measured, key=lambda pair: pair[0].severity)
        yield f"{'Largest error' if len(measured) > 1 else 'Error'} of an output: {deviation}, in {output.a}."
    if agreeing := next((output for output in result.outputs if output.same_top_class), None):
        yield f"Same top class: {agreeing.same_top_class}."
    if worst := next(iter(result.worst_layers), None):
        name = short_names(layer.a for layer in result.layers)[worst.a]
        yield f"Largest own error of a layer: {worst.own}, in {name}."


def _model_table(result: ComparisonResult) -> str:
    models = result.a, result.b
    columns = 4 if any(model.accuracy for model in models) else 3
    rows = [(letter, m.name, m.runtime or "–", m.accuracy or "–") for letter, m in zip("AB", models)]
    return table(("", "Model", "Ran in", "Accuracy")[:columns], [("", row[:columns]) for row in rows])


def _output_table(result: ComparisonResult) -> str:
    rows = []
    for output in result.outputs:
        name = output.a if output.a == output.b else f"{output.a} and {output.b}"
        deviation = output.deviation
        figures = deviation or "not compared", _largest(deviation), output.same_top_class or "–", output.paired_by
        rows.append(("" if deviation else 'class="not"', (output.signature, name, *figures)))
    return table(("Signature", "Output", "Error", "Largest difference", "Same top class", "Paired by"), rows)


def _weight_table(result: ComparisonResult) -> str:
    rows = [
        ("", (format_shape(weight.shape), weight.a, weight.deviation, _largest(weight.deviation)))
        for weight in result.moved_weights
    ]
    return table(("Shape", "Tensor", "Moved by", "Largest difference"), rows)


def _largest(deviation: Deviation | None) -> str:
    return f"{deviation.largest:.3g}" if deviation else "–"


def _steps(result: ComparisonResult) -> list[Step]:
    owns = sorted(layer.own.relative for layer in result.layers if layer.own)
    least = _NOTABLE * owns[(len(owns) - 1) // 2] if owns else 0
    worst = [layer for layer in result.worst_layers[:_HIGHLIGHTED] if (_height(layer.own) or 0) > least]
    short = short_names(layer.a for layer in result.layers)

    def step(number: int, layer: LayerPair) -> Step:
        place = f"{number} {layer.operator}".strip()
        cells = place, layer.a, layer.accumulated, layer.own or "–", f"{layer.accumulated.size:.3g}", layer.paired_by
        tip = f"{place}, {short[layer.a]}: {layer.own}"
        return Step(cells, _height(layer.accumulated), _height(layer.own), "differs" if layer in worst else "", tip)

    return [step(number, layer) for number, layer in enumerate(result.layers)]


def _height(deviation: Deviation | None) -> float | None:
    if deviation is None:
        return None
    return math.inf if deviation.not_finite else deviation.relative


def _axis(steps: Sequence[Step]) -> Axis:
    """Returns one that spans the errors, or the largest of them."""
    errors = [error for step in steps for error in (step.built_up, step.own) if error]
    decades = [min(max(math.log10(error), _LEAST_DECADE + 1), _MOST_DECADE) for error in errors] or [-1]
    most = math.ceil(max(decades))
    least = math.floor(min(decades)) - 1  # which keeps the smallest error apart from none
    least = max(min(least, most - 2), most - _MOST_DECADES + 1)
    return Axis(range(least, most + 1), lambda decade: f"{'≤' if decade == least else ''}{100 * 10.0**decade:g}%")
