"""One validation, from the two files to the result."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tflite2tf.analyses.parameters import parameters
from tflite2tf.backends import FORMATS, backend_of
from tflite2tf.comparison.pairing import Pairing
from tflite2tf.comparison.side_by_side import Comparison
from tflite2tf.containers import ModelFile
from tflite2tf.errors import UsageError
from tflite2tf.exports import read_tflite, session_class_of
from tflite2tf.inputs import Data, Fitting
from tflite2tf.ir import Value
from tflite2tf.ir.copying import copy_model
from tflite2tf.planning import cut_down, prepare, typed_model
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.export_session import ExportSession, Setting
from tflite2tf.runtimes.worker import LITERT, RuntimeUnavailable, started
from tflite2tf.validator.checks import Checks
from tflite2tf.validator.extremes import Extremes
from tflite2tf.validator.float_references import WEIGHT_ROUNDING, FloatReference, needs_float_reference
from tflite2tf.validator.pairing import comparable_values, expected_array
from tflite2tf.validator.reference import Reference, ReferenceSearch, changes_rounding
from tflite2tf.validator.results import ValidationResult
from tflite2tf.validator.round_trip import operator_count, round_trip
from tflite2tf.validator.spans import Span, Spans, is_quantized
from tflite2tf.validator.tolerances import Rewrites
from tflite2tf.validator.verdict import judge, judge_extreme

_SpansByKey = dict[str, dict[Value, Span]]


class Request(NamedTuple):
    data: Data | None = None
    seed: int = 0
    per_op: bool = False
    round_trip: bool = False
    fitting: Fitting | None = None
    tries_extremes: bool = True  # if there is no data


def validate_export(file: ModelFile, export: ExportFile, request: Request) -> ValidationResult:
    if request.round_trip and not session_class_of(export).can_round_trip:
        raise UsageError(f"--round-trip needs an export that TFLiteConverter takes, not a {export.format} file")
    try:
        with validation_of(file, export, request) as validation:
            return validation.run()
    except RuntimeUnavailable as cause:
        return ValidationResult(file.label, request.seed, reason=str(cause))


@contextmanager
def validation_of(file: ModelFile, export: ExportFile, request: Request) -> Iterator["Validation"]:
    """Yields a validation, for as long as the two runtimes hold its models."""
    with started(LITERT, session_class_of(export).worker_for(export)) as scratch:
        yield Validation(file, export, request, scratch)


class Validation:
    def __init__(self, file: ModelFile, export: ExportFile, request: Request, scratch: Path) -> None:
        self._file = file
        self._export = export
        self._request = request
        self._scratch = scratch
        self._options = export.options
        self._original = typed_model(file)
        self._model = prepare(copy_model(self._original), self._options, FORMATS[export.format])
        self._inner = {
            key: comparable_values(signature.graph, self._original.graphs.index(self._original.signatures[key].graph))
            for key, signature in self._model.signatures.items()
        }
        self.result = ValidationResult(file.label, request.seed)

    def run(self) -> ValidationResult:
        checks, request = self.load(), self._request
        if checks is None:
            return self.result
        judge(checks, self.result, request.per_op)
        if request.round_trip and self.result.passed:
            self._round_trip(checks)
        # What rounded weights may do is estimated for sums of many like terms, which only noise gives.
        if request.tries_extremes and self._options.weights_dtype == "float32":
            self._try_extremes(checks)
        return self.result

    def load(self) -> Checks | None:
        """Opens both models. Returns None, with the reason in `result`, if LiteRT cannot run the original."""
        search = ReferenceSearch(self._file, self._original, self._model, self._options, self.result)
        reference = search.find(self._inner, self._request.data, self._request.fitting)
        if reference is None:
            return None
        setting = Setting(self._scratch, read_tflite, self._model, reference.session.kernels)
        session = session_class_of(self._export)(self._export, setting)
        comparison = Comparison(reference.session, session, self._pairings(reference), self._options.state == "reset")
        spans: _SpansByKey = {}
        if changes_rounding(self._options):
            spans = {key: self._spans(reference, key, session) for key in self._inner}
        float_references = self._float_references(reference, spans)
        return Checks(comparison, reference, self._model, self._rewrites(spans), float_references)

    def _pairings(self, reference: Reference) -> dict[str, Pairing]:
        return {
            key: Pairing(key, reference.tensors[key], ends.inputs, ends.outputs, self._inner[key], expected_array)
            for key, ends in self._model.signatures.items()
        }

    def _spans(self, reference: Reference, key: str, session: ExportSession) -> dict[Value, Span]:
        values = self._inner[key]
        # Without inner tensors, an export is judged by its outputs, which have only their own operators' tolerances.
        pinned = [value for value in values if value in session.taps] or values
        inputs = self._model.signatures[key].inputs.values()
        known = {value.tensor_index for value in (*pinned, *inputs) if value.origin}
        spans = Spans(reference.original.model.signatures[key].graph, known)
        return {value: span for value in values if (span := spans.behind(value))}

    def _rewrites(self, spans: _SpansByKey) -> Rewrites:
        """Returns the roundings that the options have changed, and names those options in the result."""
        options = self._options
        quantized_nodes = {
            value: span.main
            for behind in spans.values()
            for value, span in behind.items()
            if options.quantization != "exact" and any(map(is_quantized, span.nodes))
        }
        if quantized_nodes:
            self.result.changed_by.append(f"--quantization {options.quantization}")
        rounding = WEIGHT_ROUNDING[options.weights_dtype]
        rounded = parameters(self._model) if rounding else ()
        if rounded:
            self.result.changed_by.append(f"--weights-dtype {options.weights_dtype}")
        return Rewrites(quantized_nodes, rounding, rounded)

    def _float_references(self, reference: Reference, spans: _SpansByKey) -> list[FloatReference]:
        results: dict[tuple[str, Span], set[int]] = {}
        for key, behind in spans.items():
            for value, span in behind.items():
                results.setdefault((key, span), set()).add(value.tensor_index)
        saturating = not backend_of(FORMATS[self._export.format]).keeps_operators
        return [
            FloatReference(reference.session, key, span, tensors, self._options, saturating)
            for (key, span), tensors in results.items()
            if needs_float_reference(span, self._options)
        ]

    def _try_extremes(self, checks: Checks) -> None:
        for key, plans in checks.reference.plans.items():
            if not plans or not self.result.passed:
                continue
            for extreme in Extremes(checks, key, plans[0], self._request.seed).accepted():
                judge_extreme(extreme, self.result)
                if not self.result.passed:
                    return

    def _round_trip(self, checks: Checks) -> None:
        result = self.result
        before = operator_count(cut_down(copy_model(self._original), self._options))
        trip = result.round_trip = round_trip(checks, before)
        if not trip.passed:
            result.verdict = "differs" if trip.outputs else "not validated"
            result.reason = f"the export agrees with the original, but the round trip does not: {trip.detail}"
