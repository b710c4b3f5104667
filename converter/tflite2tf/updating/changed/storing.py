"""Quantizes the joined model as the original was, and gives its outputs the original's types."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from tflite2tf.analyses.neighbours import downstream, upstream
from tflite2tf.errors import UsageError
from tflite2tf.inputs import Sample
from tflite2tf.ir import DType, Model, Node, Quantization, Signature, Value
from tflite2tf.ops.conversion import QuantizeTarget
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types, run_pass
from tflite2tf.passes.rewriting.nodes import NodeList
from tflite2tf.passes.transposes import cancel_transposes
from tflite2tf.quantization.ranges import covering, per_tensor, real_range
from tflite2tf.quantizer.calibration import Calibration, calibrate
from tflite2tf.quantizer.choosing import float_operators
from tflite2tf.quantizer.ends import give_output
from tflite2tf.quantizer.full_integer import quantize_to_integers
from tflite2tf.quantizer.halves import halve_weights
from tflite2tf.quantizer.layers import Layer
from tflite2tf.quantizer.preparation import for_integers, with_reachable_weights
from tflite2tf.quantizer.weights_only import quantize_weights
from tflite2tf.text.quoting import listed, quoted
from tflite2tf.updating.changed.clamps import drop_idle_clamps, narrow_to_clamps, with_activations_first
from tflite2tf.updating.changed.endings import is_squashed
from tflite2tf.updating.changed.kernels import ancestor, kernel_of
from tflite2tf.updating.changed.schemes import Scheme
from tflite2tf.updating.changed.weights import store_kernels

# These have a kernel for int8, but none for uint8.
_WITHOUT_UINT8 = (
    *("ABS", "EXP", "LOG", "RSQRT", "SQRT", "GELU", "SQUARED_DIFFERENCE", "BATCH_MATMUL"),
    *("UNIDIRECTIONAL_SEQUENCE_LSTM", "EMBEDDING_LOOKUP", "DYNAMIC_UPDATE_SLICE"),
)
_LEAST_CODES = 1 / 8  # the share of its codes that an output must use, to keep the original's scale


def store_as(model: Model, original: Model, scheme: Scheme, samples: Iterable[Sample] | None) -> None:
    """Rewrites the joined model in place. The samples have the original's types."""
    [whole], [signature] = original.signatures.values(), model.signatures.values()
    infer_types(remove_dead_nodes(cancel_transposes(model)))
    calibration = Calibration()
    if scheme.needs_data:
        assert samples is not None
        _match_signs(signature, scheme.activations)
        run_pass(run_pass(model, with_activations_first), for_integers)
        calibration = calibrate(model, samples, watches_tensors=True)
        if not any(value in calibration.tensors for value in signature.graph.values()):
            raise UsageError("the data has one sample; calibration needs many, and one more to check the result on")
        _to_integers(model, original, scheme, calibration)
    elif scheme.weights is DType.FLOAT16:
        if too_wide := halve_weights(model, ()):
            model.notes.append(f"Weights too large or too small for float16 stay float32: {listed(too_wide)}.")
    elif scheme.weights is not DType.FLOAT32:
        run_pass(model, with_reachable_weights)
        if samples is not None:
            calibration = calibrate(model, samples, watches_tensors=False)
        quantize_weights(model, scheme.weights, calibration, ())
    for name, theirs in whole.outputs.items():
        if theirs.is_quantized and not signature.outputs[name].is_quantized:
            _give_codes(model, name, theirs, calibration)
    run_pass(model, remove_dead_nodes)


def _to_integers(model: Model, original: Model, scheme: Scheme, calibration: Calibration) -> None:
    [whole], [signature] = original.signatures.values(), model.signatures.values()
    narrow_to_clamps(model, calibration, original)
    for name, value in signature.outputs.items():
        if _holds(whole.outputs[name], value, calibration) and (
            kept := _as_type(whole.outputs[name], scheme.activations)
        ):
            calibration.scales[value] = kept

    layers = list(original.nodes())
    ancestors = {
        node: found for node in model.nodes() if (kernel := kernel_of(node)) and (found := ancestor(kernel, layers))
    }
    keep_float = _float_operators(model, original, ancestors, scheme)
    store_kernels(model, original, ancestors, calibration, scheme.weights, keep_float)
    # With a type for its ends, the quantizer leaves fewer last layers in floats, which the app may not run.
    ends_in_floats = any(value.producer in set(float_operators(original)) for value in whole.outputs.values())
    end_type = None if ends_in_floats else scheme.activations
    quantized = quantize_to_integers(model, calibration, scheme.activations, keep_float, end_type)
    run_pass(run_pass(model, remove_dead_nodes), drop_idle_clamps)

    in_original = {node.kind for node in float_operators(original)}
    if kinds := sorted({node.kind for node in model.nodes() if node in quantized.float_operators} - in_original):
        model.warn(f"{listed(kinds)} cannot be {scheme.name} here, so the new file computes that in floats")


def _float_operators(model: Model, original: Model, ancestors: Mapping[Node, Node], scheme: Scheme) -> set[Node]:
    """Returns those that the original left in floats, and those that lack a kernel for its type."""
    in_floats = set(float_operators(original))
    kinds = {node.kind for node in in_floats} - {node.kind for node in original.nodes() if node not in in_floats}
    if scheme.activations is DType.UINT8:
        kinds.update(_WITHOUT_UINT8)
    found = {node for node in model.nodes() if node.kind in kinds and not Layer.of(node)}
    found.update(node for node, former in ancestors.items() if former in in_floats)

    # A front end, such as a spectrogram, needs its floats however the converter has spelt it.
    [whole], [signature] = original.signatures.values(), model.signatures.values()
    if any(node in in_floats for value in whole.graph.inputs for node in value.readers):
        integer = [node for node, former in ancestors.items() if former not in in_floats]
        integer = integer or [node for node in model.nodes() if kernel_of(node) and node not in found]
        later = downstream(signature.graph, [node.output for node in integer])
        found.update(set(upstream(node.output for node in integer)) - {*integer, *later})
    return found.intersection(float_operators(model))


def _as_type(codes: Value, dtype: DType) -> Quantization | None:
    """Returns the quantization that stands for the same numbers in another type of that width."""
    scheme = codes.quantization
    if scheme is None or codes.dtype is None or not scheme.is_per_tensor or codes.dtype.bits != dtype.bits:
        return None
    shift = dtype.limits[0] - codes.dtype.limits[0]
    return per_tensor(dtype, float(scheme.scale[0]), int(scheme.zero_point[0]) + shift)


def _match_signs(signature: Signature, dtype: DType) -> None:
    """Has a uint8 input of an int8 model, or the reverse, shifted by one operator that loses nothing."""
    for codes in signature.graph.inputs:
        scheme = _as_type(codes, dtype) if codes.is_quantized and codes.dtype is not dtype else None
        if scheme is None:
            continue
        readers = codes.readers
        nodes = NodeList()
        shifted = Value(f"{codes.name}_{dtype}", dtype, codes.shape, scheme)
        nodes.op("QUANTIZE", codes, options=QuantizeTarget(dtype), into=shifted)
        for node in readers:
            node.inputs = [shifted]
        signature.graph.nodes[:0] = nodes


def _holds(theirs: Value, reals: Value, calibration: Calibration) -> bool:
    """Tells whether the scale of the original's output suits the new one. An app may have that built in."""
    low, high, step = real_range(theirs)
    seen = calibration.tensors.get(reals)
    if seen is None or not step:
        return theirs.is_quantized
    if is_squashed(reals):
        return low <= 0 and high >= 1 - 2 * step and (is_squashed(theirs) or high - low < 1 / _LEAST_CODES)
    return low - step <= seen.low and seen.high <= high + step and seen.high - seen.low >= _LEAST_CODES * (high - low)


def _give_codes(model: Model, name: str, theirs: Value, calibration: Calibration) -> None:
    [signature] = model.signatures.values()
    reals = signature.outputs[name]
    assert theirs.dtype is not None and theirs.quantization is not None
    node = reals.producer
    inner = node.input(0) if node is not None and node.op == "DEQUANTIZE" else reals
    scheme = theirs.quantization._replace(dtype=theirs.dtype)
    if reals not in calibration.scales and not _holds(theirs, reals, calibration):
        seen = calibration.tensors[reals]
        scheme = _as_type(inner, theirs.dtype) or covering(seen.low, seen.high, theirs.dtype)
        model.warn(
            f"the output {quoted(name)} has the {scheme}, and had the {theirs.quantization}, which does not suit"
            " its new numbers; the app must take them from the file"
        )
    give_output(signature.graph, reals, replace(reals, dtype=theirs.dtype, quantization=scheme, producer=None))
