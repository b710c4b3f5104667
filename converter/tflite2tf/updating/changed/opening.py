"""The tuned model as a float op graph, from a Keras model or from a .tflite that the user has made."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tflite2tf.analyses.stored_values import stored_source
from tflite2tf.backends.tflite.builtins import to_builtins_where_possible
from tflite2tf.containers import open_source
from tflite2tf.errors import ShapeError, UnsupportedError, UsageError
from tflite2tf.inputs import Sample
from tflite2tf.ir import Array, Model, Signature, Value
from tflite2tf.ir.copying import copy_model
from tflite2tf.passes.pipeline import run_pass, simplify
from tflite2tf.passes.rebatching import rebatch
from tflite2tf.planning import typed_model
from tflite2tf.record.format import RECORD_NAME
from tflite2tf.runtimes.tuning import Converted
from tflite2tf.text.quoting import listed, printable, quoted
from tflite2tf.updating.float_forms import float_form
from tflite2tf.updating.measuring import answers_of

# Names that a framework gives by counting. Two models may have the same ones for different things.
_COUNTED_BY_KERAS = re.compile(r"(?i)(input_layer|dense|conv\dd|activation|reshape|softmax|concatenate)(_\d+)?")
_COUNTED_BY_CONVERTERS = re.compile(
    r"(?i)(serving_default_)?(identity|(out|in)puts?|args|(stateful)?partitionedcall|keras_tensor)[_:\d]*"
)


class End(NamedTuple):
    """An input or an output of the tuned model."""

    label: str  # for messages
    names: tuple[str, ...]  # those that say what it is
    shape: tuple[object, ...] | None  # in the model that the user gave


class TunedModel(NamedTuple):
    label: str
    model: Model  # in floats, with one signature
    inputs: list[End]  # in the order of that signature
    outputs: list[End]
    # Runs what the user gave on the inputs of a series of calls, from fresh state.
    run: Callable[[list[list[Array]]], list[list[Array]]]
    rounds: bool = False  # its kernels round what they read, as those for dynamic-range weights do

    @property
    def signature(self) -> Signature:
        [signature] = self.model.signatures.values()
        return signature


def from_tflite(path: Path, original: Model) -> TunedModel:
    label = printable(path.name)
    file = open_source(path)
    model = typed_model(file)
    if len(model.signatures) > 1:
        raise UsageError(f"{label} has the signatures {listed(model.signatures)}; keep one, with `convert --signature`")
    [(key, signature)] = model.signatures.items()
    input_names, output_names = list(signature.inputs), list(signature.outputs)

    # An export of ours has the original's own names, whatever they are.
    counted = () if RECORD_NAME in model.metadata else (_COUNTED_BY_KERAS, _COUNTED_BY_CONVERTERS)

    def end(name: str, value: Value) -> End:
        names = [each for each in (name, value.name) if not any(pattern.fullmatch(each) for pattern in counted)]
        return End(name, tuple(names), value.shape)

    def run(calls: list[list[Array]]) -> list[list[Array]]:
        sample = Sample(key, "", [dict(zip(input_names, feeds)) for feeds in calls], {})
        arrays = answers_of(file, [sample]).arrays
        return [[arrays[name][call] for name in output_names] for call in range(len(calls))]

    inputs, outputs = ([end(*item) for item in ends.items()] for ends in (signature.inputs, signature.outputs))
    rounds = any(value.is_quantized for graph in model.graphs for value in graph.values())
    return TunedModel(label, _in_floats(label, model, original), inputs, outputs, run, rounds)


def from_keras(path: Path, converted: Converted, original: Model) -> TunedModel:
    label = printable(path.name)
    model = typed_model(open_source(converted.path))
    [signature] = model.signatures.values()
    signature.inputs = _by_position(signature.inputs)
    signature.outputs = _by_position(signature.outputs)

    def ends(names: list[str], values: dict[str, Value]) -> list[End]:
        return [
            End(name, () if _COUNTED_BY_KERAS.fullmatch(name) else (name,), value.shape)
            for name, value in zip(names, values.values(), strict=True)
        ]

    inputs, outputs = ends(converted.inputs, signature.inputs), ends(converted.outputs, signature.outputs)
    return TunedModel(
        label, _in_floats(label, model, original), inputs, outputs, lambda calls: list(map(converted.call, calls))
    )


def _by_position(ends: dict[str, Value]) -> dict[str, Value]:
    return dict(sorted(ends.items(), key=lambda item: int(item[0].rpartition("_")[2])))


def _in_floats(label: str, model: Model, original: Model) -> Model:
    """Returns the model with float32 weights, and with no custom operator that the app is not known to have."""
    values = (value for graph in model.graphs for value in graph.values())
    if codes := next((value for value in values if value.is_quantized and not stored_source(value)), None):
        raise UsageError(
            f"{label} is quantized already, at {quoted(codes.name)}; pass a float model without fake"
            " quantization, which is then quantized as the original was"
        )
    float_form(model)
    known = {node.custom_code for node in original.nodes()}
    if any(node.op == "CUSTOM" and node.custom_code not in known for node in model.nodes()):
        run_pass(model, to_builtins_where_possible)
    if unknown := {node.custom_code for node in model.nodes() if node.op == "CUSTOM"} - known:
        raise UnsupportedError(f"{label} needs {listed(sorted(unknown))}, which the original's app may lack")
    return model


def with_batch_of(tuned: TunedModel, inputs: list[Value]) -> TunedModel:
    """Returns the tuned model with the batch size of these inputs, if its rows can be followed."""
    own = list(tuned.signature.inputs.values())
    if sorted(value.rank or 0 for value in own) != sorted(value.rank or 0 for value in inputs):
        return tuned
    now, wanted = _batches(own), _batches(inputs)
    if len(now) == len(wanted) == 1 and now != wanted and now != {None}:
        with suppress(ShapeError, UnsupportedError):
            return tuned._replace(model=simplify(rebatch(copy_model(tuned.model), wanted.pop())))
    return tuned


def _batches(inputs: list[Value]) -> set[int | None]:
    sizes = (value.shape[0] for value in inputs if value.shape and len(value.shape) > 1)
    return {size if isinstance(size, int) else None for size in sizes}
