"""Sends an export back through TFLiteConverter, and compares that model with the original."""

from tflite2tf.backends.tflite.runner import LiteCandidate
from tflite2tf.errors import InvalidModelError, UnsupportedError
from tflite2tf.exports import read_tflite
from tflite2tf.ir import Model
from tflite2tf.runtimes.candidate import Candidate
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.comparison import Comparison
from tflite2tf.validator.results import RoundTrip
from tflite2tf.validator.verdict import describe, differing


def operator_count(model: Model) -> int:
    return sum(node.op != "Const" for node in model.nodes())


def round_trip(export: Candidate, comparison: Comparison, before: int, resolver: str) -> RoundTrip:
    checks = comparison.new_output_checks()
    try:
        candidate = LiteCandidate(export.to_tflite(), resolver, read_tflite, {})
    except (RuntimeFailure, InvalidModelError, UnsupportedError) as failure:
        return RoundTrip(
            False, before, None, [], f"TFLiteConverter cannot convert the export with builtin operators: {failure}"
        )
    after = operator_count(candidate.model)
    try:
        for made in comparison.reference_calls(candidate):
            comparison.compare_outputs(checks, made, comparison.in_call(candidate, made).outputs(made.key, made.feeds))
    except RuntimeFailure as failure:
        return RoundTrip(False, before, after, [], f"LiteRT cannot run what TFLiteConverter made: {failure}")
    wrong = differing(checks.values())
    return RoundTrip(not wrong, before, after, list(checks.values()), describe(wrong[0]) if wrong else "")
