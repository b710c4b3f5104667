"""One run of `quantize`, from the file and the data to the new file."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tflite2tf.backends.tflite.builtins import to_builtins_where_possible
from tflite2tf.backends.tflite.metadata import follow_edits, set_metadata
from tflite2tf.backends.tflite.original import Original
from tflite2tf.backends.tflite.session import session_of
from tflite2tf.backends.tflite.writer import TfliteWriter
from tflite2tf.containers import ModelFile, open_source
from tflite2tf.errors import UnsupportedError, UsageError
from tflite2tf.inputs import Data, Fitting, original_card, read_samples
from tflite2tf.inputs.ahead import read_ahead
from tflite2tf.ir import DType, Model, Node, Value
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import run_pass
from tflite2tf.planning import typed_model
from tflite2tf.quantizer.calibration import CALIBRATOR, Calibration, calibrate
from tflite2tf.quantizer.checking import Reference, check, noise_for, reference_for
from tflite2tf.quantizer.choosing import Why
from tflite2tf.quantizer.correcting import BiasCorrection
from tflite2tf.quantizer.ends import give_integer_ends
from tflite2tf.quantizer.full_integer import quantize_to_integers
from tflite2tf.quantizer.halves import halve_weights
from tflite2tf.quantizer.pooling import pool_by_means
from tflite2tf.quantizer.preparation import for_integers, with_reachable_weights
from tflite2tf.quantizer.results import FloatOperator, QuantizationResult
from tflite2tf.quantizer.samples import Division
from tflite2tf.quantizer.weights_only import quantize_weights
from tflite2tf.runtimes.kernels import XNNPACK
from tflite2tf.runtimes.session import Session
from tflite2tf.runtimes.worker import LITERT, RuntimeFailure
from tflite2tf.text.quoting import listed, printable

_ACTIVATIONS = {"int8": DType.INT8, "int16": DType.INT16}
_WEIGHTS = {"dynamic-range": DType.INT8, "int4": DType.INT4}


class Request(NamedTuple):
    to: str
    data: Data | None
    fitting: Fitting
    io_type: DType | None
    keep_float: Sequence[Value]  # of the model that is quantized
    labels: tuple[str, ...] | None
    progress: Callable[[int], None] | None


class Quantizer:
    def __init__(self, file: ModelFile, model: Model, request: Request) -> None:
        """`model` is the file's typed op graph, which this changes."""
        if request.to in _ACTIVATIONS and request.data is None:
            raise UsageError(
                f"{request.to} needs --data: a hundred or so inputs like those that the model will get, from which it"
                " learns the range of each tensor. --to dynamic-range, int4 and float16 need none"
            )
        if request.io_type is not None and request.to not in _ACTIVATIONS:
            raise UsageError(f"--io-type applies to int8 and int16, not to {request.to}, whose activations are float")
        self._file = file
        self._model = model
        self._request = request
        self._division: Division | None = None
        self._correction = BiasCorrection(model)

    def write(self, path: Path) -> QuantizationResult:
        """Raises, and leaves a file that is not to be used, if that does not follow the original."""
        request, model = self._request, self._model
        if request.data is not None and request.to != "float16":
            CALIBRATOR.start()
        LITERT.start()
        result = QuantizationResult(path, request.to, self._file.stored_bytes)
        if request.labels is not None:
            set_metadata(model, labels=request.labels)  # first, as it may refuse them
        if request.data is not None:
            inputs = {key: ports.inputs for key, ports in original_card(model, model).items()}
            samples = read_ahead(read_samples(request.data, inputs, request.fitting))
            self._division = Division(samples, inputs, request.progress)
        try:
            self._quantize(result)
            self._write(result)
            if reference := self._reference(result):
                check(result, open_source(path), reference, request.labels)
        finally:
            CALIBRATOR.release()
            LITERT.release()
        return result

    def _quantize(self, result: QuantizationResult) -> None:
        request, model = self._request, self._model
        kept = self._kept_operators()
        run_pass(model, to_builtins_where_possible)
        if request.to in _ACTIVATIONS:
            run_pass(model, for_integers)
        elif request.to in _WEIGHTS:
            run_pass(model, with_reachable_weights)
        kept |= self._kept_operators()  # an activation may now be part of the layer before it
        calibration = self._calibration()
        operators = len(list(model.nodes()))

        if request.to in _ACTIVATIONS:
            self._to_integers(result, calibration, kept)
        elif request.to in _WEIGHTS:
            result.costs = quantize_weights(model, _WEIGHTS[request.to], calibration, kept)
        elif too_wide := halve_weights(model, kept):
            result.notes.append(f"Weights too large or too small for float16 stay float32: {listed(too_wide)}.")
        if len(list(model.nodes())) == operators:
            result.notes.append("Nothing was left to quantize: its weights are quantized already, or are too few.")
        result.costs.sort(key=lambda cost: -cost.error)
        run_pass(model, remove_dead_nodes)
        if calibration.photos and (request.io_type or request.labels) and (request.fitting.mean or request.fitting.std):
            set_metadata(model, mean=request.fitting.mean or None, std=request.fitting.std or None)

    def _to_integers(self, result: QuantizationResult, calibration: Calibration, kept: set[Node]) -> None:
        request, model = self._request, self._model
        if request.to == "int8":
            pool_by_means(model, calibration)
        self._correction.watch_float_layers()
        found = quantize_to_integers(model, calibration, _ACTIVATIONS[request.to], kept, request.io_type)
        reasons = found.float_operators
        result.float_operators = [_described(node, reasons[node]) for node in model.nodes() if node in reasons]
        # What stays float for want of a kernel may still have int8 weights.
        others = {node for node in model.nodes() if reasons.get(node) in (None, Why.ASKED, Why.FRONT_END)}
        result.costs = found.costs + quantize_weights(model, DType.INT8, calibration, others)
        self._correction.correct(found.factors)
        if request.io_type is not None:
            mixed = {node for node, why in reasons.items() if why is Why.MIXED}
            give_integer_ends(model, request.io_type, calibration, mixed)

    def _kept_operators(self) -> set[Node]:
        """Returns the operators that make the named tensors; for an input or a weight, those that read it."""
        kept = set()
        pending = list(self._request.keep_float)
        for value in pending:
            if value.producer is not None and value.producer.op not in ("Const", "DEQUANTIZE", "DENSIFY"):
                kept.add(value.producer)
                continue
            kept.update(value.readers)
            pending += [node.output for node in value.readers if node.op in ("DEQUANTIZE", "DENSIFY")]
        return kept

    def _calibration(self) -> Calibration:
        request, model, division = self._request, self._model, self._division
        if division is None:
            return Calibration()
        if request.to == "float16":
            for _ in division.for_calibration():  # only the check needs data
                pass
            division.calibrated.clear()
            return Calibration()
        samples = division.for_calibration()
        if request.to == "int8":
            samples = self._correction.keeping_some(samples)
        try:
            calibration = calibrate(model, samples, watches_tensors=request.to in _ACTIVATIONS)
        except RuntimeFailure as failure:
            cause = printable(str(failure))
            raise UnsupportedError(f"LiteRT cannot run {self._file.label} on this data: {cause}") from failure
        if request.to in _ACTIVATIONS:
            _require_samples(model, division)
        return calibration

    def _write(self, result: QuantizationResult) -> None:
        follow_edits(self._model)
        writer = TfliteWriter(self._model, drops_unused_codes=True)
        writer.write(result.destination)
        result.bytes = result.destination.stat().st_size
        if self._division is not None:
            result.notes[:0] = self._division.notes
            result.calibration_samples = self._division.calibrated.total()
            result.checked_samples = sum(map(self._division.count, self._division.held_back))
        result.notes += self._model.notes
        result.notes += [
            f"{name} is left out, as it indexes the original's tensors." for name in writer.dropped_metadata
        ]
        result.warnings += self._model.warnings

    def _reference(self, result: QuantizationResult) -> Reference | None:
        """Runs the original on the samples that were held back, or else on noise."""
        original = typed_model(self._file)
        choices = [self._division.held_back] if self._division else list(noise_for(original))
        refusal = ""
        for make_session in (self._as_it_is, self._in_builtins):
            with suppress(UnsupportedError):
                session = make_session(original)
                for samples in choices:
                    try:
                        return reference_for(session, original, samples, self._request.labels)
                    except RuntimeFailure as failure:
                        refusal = refusal or printable(str(failure))
                        session = make_session(original)
        if self._division is not None:
            raise UnsupportedError(f"LiteRT cannot run {self._file.label} on this data: {refusal}")
        result.warnings.append(f"the new file was not checked, since LiteRT cannot run the original: {refusal}")
        return None

    def _as_it_is(self, original: Model) -> Session:
        return Original(self._file, original).session(kernels=XNNPACK)

    def _in_builtins(self, original: Model) -> Session:
        """LiteRT's Python package lacks some of MediaPipe's operators."""
        return session_of("original in builtins", to_builtins_where_possible(typed_model(self._file)), XNNPACK)


def _require_samples(model: Model, division: Division) -> None:
    held = {sample.signature for sample in division.held_back}
    for key, signature in model.signatures.items():
        takes_data = bool(signature.inputs) and not any(
            division.calibrated[other] for other, each in model.signatures.items() if each.graph is signature.graph
        )
        if takes_data and key in held:
            raise UsageError("the data has one sample; calibration needs many, and one more to check the result on")
        if takes_data:
            raise UsageError(
                f"the data does not feed the signature {listed([key])}; give its inputs too, or first leave it out"
                " with `convert --signature`"
            )


def _described(node: Node, why: Why) -> FloatOperator:
    tensor = node.output if node.outputs else node.operands[-1]
    return FloatOperator(tensor.name, node.custom_code or node.op, why.value)
