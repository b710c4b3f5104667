"""One validation, from the two files to the result."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tflite2tf.analyses.parameters import parameters
from tflite2tf.backends import FORMATS, backend_of
from tflite2tf.backends.tflite.loading import misread_by_xnnpack
from tflite2tf.backends.tflite.repairs import describe_flaws
from tflite2tf.containers import ModelFile
from tflite2tf.errors import UsageError
from tflite2tf.exports import read_tflite
from tflite2tf.inputs import Data, Fitting, original_card, read_calls
from tflite2tf.ir import Model, Shape, Signature, Value, dims
from tflite2tf.ir.copying import copy_model
from tflite2tf.options import Options
from tflite2tf.planning import cut_down, prepare, typed_model
from tflite2tf.runtimes.candidate import Candidate, Runner, Setting
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.worker import LITERT, RuntimeUnavailable, exclusive_use
from tflite2tf.text.quoting import quoted
from tflite2tf.validator.comparison import Comparison, Subject
from tflite2tf.validator.exploration import further_runs
from tflite2tf.validator.extremes import Extremes
from tflite2tf.validator.float_references import WEIGHT_ROUNDING, FloatReference, needs_float_reference
from tflite2tf.validator.inputs import InputPlan
from tflite2tf.validator.reference import Batching, Call, Reference, sampled_runs, user_runs
from tflite2tf.validator.resized_part import RESIZED_NOTE, resized_part
from tflite2tf.validator.results import ValidationResult
from tflite2tf.validator.round_trip import operator_count, round_trip
from tflite2tf.validator.spans import Span, Spans, given_tensors, is_quantized
from tflite2tf.validator.tolerances import Rewrites
from tflite2tf.validator.verdict import judge, judge_extreme
from tflite2tf.validator.views import batch_size, comparable_values, original_shape
from tflite2tf.validator.widening import Widened

_DYNAMIC_BATCH_SIZES = (2, 1, 3)


class Request(NamedTuple):
    data: Data | None = None
    seed: int = 0
    per_op: bool = False
    round_trip: bool = False
    fitting: Fitting | None = None
    tries_extremes: bool = True  # if there is no data


def validate_export(file: ModelFile, export: ExportFile, request: Request) -> ValidationResult:
    if request.round_trip and not _runner_of(export).can_round_trip:
        raise UsageError(f"--round-trip needs an export that TFLiteConverter takes, not a {export.format} file")
    try:
        with runtimes_for(export) as scratch:
            return Validation(file, export, request).run(scratch)
    except RuntimeUnavailable as cause:
        return ValidationResult(file.label, request.seed, reason=str(cause))


def _runner_of(export: ExportFile) -> Runner:
    runner = backend_of(FORMATS[export.format]).runner()
    assert runner is not None
    return runner


@contextmanager
def runtimes_for(export: ExportFile) -> Iterator[Path]:
    """Starts LiteRT and the export's runtime, and yields a folder that lasts as long as they hold the models."""
    own_worker = _runner_of(export).worker_for(export)
    with exclusive_use(), tempfile.TemporaryDirectory(prefix="tflite2tf-") as scratch:
        try:
            LITERT.start()
            own_worker.start()  # it loads while LiteRT is at work
            yield Path(scratch)
        finally:
            for worker in (LITERT, own_worker):
                worker.release()


class Sides(NamedTuple):
    """The two models, ready to be called."""

    comparison: Comparison
    candidate: Candidate
    runs: list[list[Call]]


class Validation:
    def __init__(self, file: ModelFile, export: ExportFile, request: Request) -> None:
        self._file, self._export, self._request = file, export, request
        self._options: Options = export.options
        self._original = typed_model(file)
        self._model = prepare(copy_model(self._original), self._options, FORMATS[export.format])
        self.result = ValidationResult(file.label, request.seed)
        self._changes_rounding = self._options.quantization != "exact" or self._options.weights_dtype != "float32"
        self._plans: dict[str, list[InputPlan]] = {}
        self._values = {
            key: comparable_values(signature.graph, self._original.graphs.index(self._original.signatures[key].graph))
            for key, signature in self._model.signatures.items()
        }

    def run(self, scratch: Path) -> ValidationResult:
        sides = self.sides(scratch)
        if sides is None:
            return self.result
        comparison, candidate, runs = sides

        def explore() -> list[list[Call]]:
            if self._request.data is not None:
                return []
            reference, coverage = comparison.reference, comparison.coverage
            return further_runs(reference, coverage, self._plans, self._batching(), self._request.seed)

        judge(comparison, candidate, self.result, runs, explore, self._request.per_op)
        if self._request.round_trip and self.result.passed:
            self._round_trip(candidate, comparison, comparison.reference)
        # What rounded weights may do is estimated for sums of many like terms, which only noise gives.
        if self._request.tries_extremes and self._request.data is None and self._options.weights_dtype == "float32":
            self._try_extremes(comparison, candidate)
        return self.result

    def _try_extremes(self, comparison: Comparison, candidate: Candidate) -> None:
        for key, plans in self._plans.items():
            if not plans or not self.result.passed:
                continue
            extremes = Extremes(comparison, key, plans[0], self._batching(), self._request.seed)
            for extreme in extremes.accepted(candidate):
                judge_extreme(extreme, candidate, self.result)
                if not self.result.passed:
                    return

    def random_runs(self, reference: Reference, seed: int) -> list[list[Call]]:
        return sampled_runs(reference, self._plans, self._batching(), seed)

    def sides(self, scratch: Path) -> Sides | None:
        """Loads both models. Returns None, with the reason in `result`, if LiteRT cannot run the original."""
        result, options = self.result, self._options
        found = self._find_reference()
        if found is None:
            return None
        reference, runs = found
        result.reference = str(reference)
        result.notes += [
            f"XNNPACK misreads 64-bit options, as in {node.place}; it was given them as 32-bit ones"
            for node in misread_by_xnnpack(self._original)[:1]
        ]
        result.notes += [f"{flaw}; it was given a repaired copy" for flaw in describe_flaws(self._original)]
        setting = Setting(self._model, scratch, reference.resolver, read_tflite)
        candidate = _runner_of(self._export).candidate(self._export, setting)
        candidate = Widened(candidate, self._model) if candidate.narrows_64_bits else candidate
        spans = {key: self._spans(reference, key, candidate) for key in self._values} if self._changes_rounding else {}
        quantized_nodes = {
            value: span.main
            for behind in spans.values()
            for value, span in behind.items()
            if options.quantization != "exact" and any(map(is_quantized, span.nodes))
        }
        rounding = WEIGHT_ROUNDING[options.weights_dtype]
        rewrites = Rewrites(quantized_nodes, rounding, trained := parameters(self._model) if rounding else ())
        result.changed_by = [f"--quantization {options.quantization}"] * bool(quantized_nodes)
        result.changed_by += [f"--weights-dtype {options.weights_dtype}"] * bool(trained)
        subject = Subject(self._model, self._values, rewrites, options.state == "reset")
        return Sides(Comparison(subject, reference, self._float_references(reference, spans)), candidate, runs)

    def _find_reference(self) -> tuple[Reference, list[list[Call]]] | None:
        """The whole original if LiteRT runs it. Failing that, and for data that enters at a cut, the part kept."""
        options, data = self._options, self._request.data
        wanted = {
            key: [v.tensor_index for v in (*self._values[key], *s.inputs.values(), *s.outputs.values()) if v.origin]
            for key, s in self._model.signatures.items()
        }
        resized = resized_part(self._original, options)
        if self._changes_rounding:
            for key, signature in (resized or cut_down(copy_model(self._original), options)).signatures.items():
                wanted[key] += given_tensors(signature.graph)
        enters_at_cut = options.inputs and (data is not None or self._batching().sizes or options.input_shape)
        parts: list[Model | None] = [] if enters_at_cut else [None]
        if options.inputs or options.outputs or options.signature:
            parts.append(cut_down(copy_model(self._original), options))
        if resized:
            parts = [resized]
            self.result.notes.append(RESIZED_NOTE)
        refusal = ""
        for part in parts:
            reference = Reference(self._file, self._original, part, wanted)
            shapes = {key: self._input_shapes(signature) for key, signature in reference.signatures.items()}
            card = None if data is None else original_card(self._original, reference.model, shapes)
            fed = None if data is None else read_calls(data, reference.model, self._request.fitting, card)
            for _ in reference.back_ends():
                if fed is not None:
                    runs = user_runs(reference, self._batching(), fed)
                    if reference.accepts(runs[0][0].key, runs[0][0].parts[0]):
                        self.result.notes += fed.notes
                        return reference, runs
                    continue
                plans = {
                    key: reference.plans(reference.signatures[key], shapes[key], self._request.seed) for key in shapes
                }
                if any(plans.values()):
                    self._plans = plans
                    self._describe_sizes(plans, shapes)
                    return reference, self.random_runs(reference, self._request.seed)
            refusal = reference.refusal
        self.result.reason = f"there is no reference, because LiteRT cannot run the original: {refusal}"
        return None

    def _describe_sizes(self, plans: dict[str, list[InputPlan]], shapes: dict[str, dict[Value, Shape]]) -> None:
        for key, accepted in plans.items():
            self.result.input_shapes += [f"{key}: {plan}" for plan in accepted]
            if len(accepted) == 1 and any(s is not None and not dims.is_static(s) for s in shapes[key].values()):
                self.result.notes.append(
                    f"LiteRT ran {quoted(key)} at only one of the sizes tried; pass others with --data"
                )

    def _input_shapes(self, signature: Signature) -> dict[Value, Shape]:
        """What LiteRT may be fed: the export's input shapes, in the original's layout and batch size."""
        exported = {value.tensor_index: value for value in self._model.signatures[signature.key].inputs.values()}
        return {value: original_shape(exported.get(value.tensor_index, value)) for value in signature.graph.inputs}

    def _batching(self) -> Batching:
        """The inputs tell this, and not the options: a back end may free the batch unasked."""
        inputs = [(key, value) for key, s in self._model.signatures.items() for value in s.inputs.values()]
        origins = [(key, value.origin) for key, value in inputs if value.origin]
        sizes = [batch_size(value) for _, value in inputs if value.origin and value.origin.batch]
        return Batching(
            () if not sizes else (sizes[0],) if isinstance(sizes[0], int) else _DYNAMIC_BATCH_SIZES,
            {key: origin.batch.original_rows for key, origin in origins if origin.batch},
            {(key, origin.tensor) for key, origin in origins if not origin.batch},
        )

    def _spans(self, reference: Reference, key: str, candidate: Candidate) -> dict[Value, Span]:
        values, inputs = self._values[key], self._model.signatures[key].inputs.values()
        # Without inner tensors, an export is judged by its outputs, which have only their own operators' tolerances.
        pinned = [value for value in values if value in candidate.reachable] or values
        spans = Spans(reference.signatures[key].graph, {v.tensor_index for v in (*pinned, *inputs) if v.origin})
        return {value: span for value in values if (span := spans.behind(value.tensor_index))}

    def _float_references(self, reference: Reference, spans: dict[str, dict[Value, Span]]) -> list[FloatReference]:
        results: dict[tuple[str, Span], set[int]] = {}
        for key, behind in spans.items():
            for value, span in behind.items():
                results.setdefault((key, span), set()).add(value.tensor_index)
        saturating = not backend_of(FORMATS[self._export.format]).keeps_operators
        return [
            FloatReference(reference, key, span, tensors, self._options, saturating)
            for (key, span), tensors in results.items()
            if needs_float_reference(span, self._options)
        ]

    def _round_trip(self, candidate: Candidate, comparison: Comparison, reference: Reference) -> None:
        result = self.result
        before = operator_count(cut_down(copy_model(self._original), self._options))
        result.round_trip = round_trip(candidate, comparison, before, reference.resolver)
        if not result.round_trip.passed:
            result.verdict = "differs" if result.round_trip.outputs else "not validated"
            result.reason = (
                f"the export agrees with the original, but the round trip does not: {result.round_trip.detail}"
            )
