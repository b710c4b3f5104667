"""`tflite2tf validate`."""

from argparse import Namespace

from tflite2tf.api.validating import validate
from tflite2tf.cli.arguments import FITTING_FLAGS, conversion_options
from tflite2tf.cli.printing import print_columns, print_json
from tflite2tf.text.name_runs import folded
from tflite2tf.text.quoting import printable
from tflite2tf.validator.results import OutputCheck, ValidationResult

_REQUEST = ("member", "format", "data", "seed", "round_trip", "per_op", "report", "backend", *FITTING_FLAGS)


def run(arguments: Namespace) -> int:
    request = {name: getattr(arguments, name) for name in _REQUEST}
    result = validate(arguments.model, arguments.converted, **request, **conversion_options(arguments))
    if arguments.json:
        print_json(result.to_dict())
    else:
        print_validation(result)
    return result.exit_status


def print_validation(result: ValidationResult) -> None:
    if result.reference:
        calls = "1 call" if result.calls == 1 else f"{result.calls} calls"
        print(f"Against {result.reference}: {calls}, seed {result.seed}")
        _print_outputs(result.outputs)
        print(f"Operators: {result.tally}")
    if trip := result.round_trip:
        after = "" if trip.operators_after is None else f", {trip.operators_after} after"
        print(f"Round trip: {trip.operators_before} operators before{after}")
        _print_outputs(trip.outputs)
    for note in result.notes:
        print(f"Note: {printable(note)}")
    print(f"{'PASS' if result.passed else 'FAIL'}, {result.verdict}: {printable(result.reason)}")


def _print_outputs(outputs: list[OutputCheck]) -> None:
    """Prints a line for each output. Like ones that are within their tolerance share one, with the largest error."""
    rows = []
    for run in folded((output.name, (output.signature, _is_plain(output) or output.name)) for output in outputs):
        members = [outputs[position] for position in run.positions]
        worst = max(members, key=lambda output: output.difference.error if output.difference else 0)
        remark = f"the worst of {len(members)}" if len(members) > 1 else ""
        rows.append((worst.signature, run.name, *_figures(worst), remark))
    print_columns(rows)


def _is_plain(output: OutputCheck) -> bool:
    return output.difference is not None and output.difference.is_within_tolerance and output.evidence is None


def _figures(output: OutputCheck) -> tuple[str, str]:
    if output.difference is None:
        return "not compared", ""
    if output.evidence is None:
        return f"error {output.difference}", f"tolerance {output.difference.tolerance:.3g}"
    return f"moved {output.difference}", f"LiteRT's own: {output.evidence} {output.evidence_from}"
