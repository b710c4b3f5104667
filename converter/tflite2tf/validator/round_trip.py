"""Sends an export back through TFLiteConverter, and compares that model with the original."""

from tflite2tf.errors import InvalidModelError, UnsupportedError
from tflite2tf.exports import read_tflite
from tflite2tf.ir import Model
from tflite2tf.runtimes.export_session import ExportSession
from tflite2tf.runtimes.litert import LiteRTSession, Setup
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.checks import Checks
from tflite2tf.validator.results import RoundTrip
from tflite2tf.validator.verdict import describe, differing


def operator_count(model: Model) -> int:
    return sum(node.op != "Const" for node in model.nodes())


def round_trip(checks: Checks, operators_before: int) -> RoundTrip:
    export = checks.comparison.second
    assert isinstance(export, ExportSession)
    try:
        data = export.to_tflite()
        model = read_tflite(data)
    except (RuntimeFailure, InvalidModelError, UnsupportedError) as failure:
        detail = f"TFLiteConverter cannot convert the export with builtin operators: {failure}"
        return RoundTrip(False, operators_before, None, [], detail)
    counts = operators_before, operator_count(model)
    try:
        outputs = checks.outputs_of(LiteRTSession("round trip", model, Setup(data, checks.reference.session.kernels)))
    except RuntimeFailure as failure:
        return RoundTrip(False, *counts, [], f"LiteRT cannot run what TFLiteConverter made: {failure}")
    wrong = differing(outputs)
    return RoundTrip(not wrong, *counts, outputs, describe(wrong[0]) if wrong else "")
