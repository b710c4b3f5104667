"""A validation as one page."""

import math

from tflite2tf.files.pages import Axis, Step, page, step_plot, step_table, table
from tflite2tf.text.markup import escaped
from tflite2tf.validator.results import STEPS, Difference, OperatorCheck, OutputCheck, ValidationResult

_DECADES = range(-4, 5)  # of error over tolerance
_LEGEND = "Dots: each operator from the reference's own inputs. Line: the error built up from the model's inputs."


def html_report(result: ValidationResult) -> str:
    calls = "1 call" if result.calls == 1 else f"{result.calls} calls"
    facts = f"{result.reference}; {calls}; seed {result.seed}. Operators: {result.tally}." if result.reference else ""
    trip = result.round_trip
    classes = f"verdict {escaped(result.verdict)}"
    if not result.changed_by and all(operator.is_exercised for operator in result.operators):
        classes += " unchanged"  # only then is a match green
    parts = [
        f"<h1>{escaped(result.model)}</h1>",
        f'<p class="{classes}">',
        f"<strong>{escaped(result.verdict.capitalize())}</strong>: {escaped(result.reason)}</p>",
        f"<p>{escaped(facts)}</p>",
        *(f"<p>Note: {escaped(note)}</p>" for note in result.notes),
    ]
    if result.outputs:
        parts += ["<h2>Outputs</h2>", _output_table(result.outputs)]
    if trip and trip.outputs:
        parts += [
            f"<h2>Round trip: {trip.operators_before} operators before, {trip.operators_after} after</h2>",
            _output_table(trip.outputs),
        ]
    if steps := list(map(_step, result.operators)):
        parts += [
            "<h2>Error along the graph</h2>",
            step_plot(steps, Axis(_DECADES, _axis_label, 0), _LEGEND, f"{len(steps)} operators, in execution order"),
            "<h2>Operators</h2>",
            "<p>Choose a heading to sort by it. Errors are ranked as shares of their tolerances, the worst first.</p>",
            step_table(("Operator", "Tensor", "Built-up error", "Own error", "Tolerance", "Status"), steps),
        ]
    return page(f"{result.verdict}: {result.model}", parts)


def _tolerance(difference: Difference | None) -> str:
    return f"{difference.tolerance:.3g}" if difference else "–"


def _output_table(outputs: list[OutputCheck]) -> str:
    rows = []
    for output in outputs:
        evidence = f"{output.evidence} {output.evidence_from}" if output.evidence else "–"
        figures = output.difference or "not compared", _tolerance(output.difference), evidence
        rows.append(("" if output.difference else 'class="not"', (output.signature, output.name, *figures)))
    return table(("Signature", "Output", "Error", "Tolerance", "LiteRT's own moves by"), rows)


def _step(check: OperatorCheck) -> Step:
    figures = check.end_to_end or "–", check.isolated or "–", _tolerance(check.isolated or check.end_to_end)
    cells = check.place, check.tensor, *figures, check.status
    tip = f"{check.place}: {check.isolated}"
    return Step(cells, _share(check.end_to_end), _share(check.isolated), check.status, tip)


def _share(difference: Difference | None) -> float | None:
    """Returns the error over the tolerance. An exact integer has none, so its limit is put at half a step."""
    if difference is None:
        return None
    share = difference.error / (difference.tolerance or (0.5 if difference.unit == STEPS else 1e-9))
    return math.inf if math.isnan(share) else share


def _axis_label(decade: int) -> str:
    if decade == 0:
        return "tolerance"
    bound = {_DECADES[0]: "≤", _DECADES[-1]: "≥"}.get(decade, "")
    return f"{bound}{10.0**decade:g}×"
