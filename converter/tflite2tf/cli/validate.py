"""`tflite2tf validate`."""

from argparse import Namespace

from tflite2tf.api.validating import validate
from tflite2tf.cli.arguments import conversion_options
from tflite2tf.cli.printing import print_columns, print_json
from tflite2tf.errors import printable
from tflite2tf.validator.results import OutputCheck, ValidationResult


def run(arguments: Namespace) -> int:
    request = {name: getattr(arguments, name) for name in ("data", "seed", "round_trip", "per_op", "report", "backend")}
    result = validate(arguments.model, arguments.converted, **request, **conversion_options(arguments))
    if arguments.json:
        print_json(result.to_dict())
    else:
        print_validation(result)
    return result.exit_status


def print_validation(result: ValidationResult) -> None:
    if result.reference:
        print(f"Against {result.reference}: {result.calls} calls, seed {result.seed}")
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
    print_columns((output.signature, output.name, *_figures(output)) for output in outputs)


def _figures(output: OutputCheck) -> tuple[str, str]:
    if output.difference is None:
        return "not compared", ""
    if output.evidence is None:
        return f"error {output.difference}", f"tolerance {output.difference.tolerance:.3g}"
    return f"moved {output.difference}", f"LiteRT's own: {output.evidence} {output.evidence_from}"
