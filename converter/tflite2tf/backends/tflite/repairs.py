"""Mends the quantization tables of old files, where LiteRT rejects or misreads them. Their meaning does not change."""

from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.ir import Model
from tflite2tf.text.quoting import quoted
from tflite2tf_schema.tflite import bindings, items, text

_STRAY_AXIS = "has a quantized_dimension beyond its axes, for which LiteRT refuses the model"
_ONE_SCALE = (
    "is a dynamic-range depthwise filter with one scale, where LiteRT's builtin kernels read one for each channel"
)


class _Flaw(NamedTuple):
    subgraph: Any
    tensor: int
    kind: str  # completes "the tensor ..."


def describe_flaws(model: Model) -> list[str]:
    """Returns a sentence, without its full stop, for each kind of flaw that the model's file has."""
    return _sentences(_flaws(model.file_table)) if model.file_table else []


def _flaws(root: Any) -> list[_Flaw]:
    return [flaw for subgraph in root.subgraphs for flaw in _flaws_in(subgraph, root)]


def _sentences(found: list[_Flaw]) -> list[str]:
    sentences = []
    for kind in dict.fromkeys(flaw.kind for flaw in found):
        first, *others = (flaw for flaw in found if flaw.kind == kind)
        name = first.subgraph.tensors[first.tensor].name
        more = f" (like {len(others)} more)" if others else ""
        sentences.append(f"The tensor {quoted(name if isinstance(name, str) else text(name))}{more} {kind}")
    return sentences


def repair(root: Any) -> list[str]:
    """Puts mended copies of the flawed tensors into the subgraphs. Returns a note for each kind of flaw."""
    found = _flaws(root)
    for subgraph, index, kind in found:
        tensor = subgraph.tensors[index] = copy(subgraph.tensors[index])
        table = tensor.quantization = copy(tensor.quantization)
        if kind == _ONE_SCALE:
            table.scale, table.zeroPoint = (
                np.resize(each, tensor.shape[-1]) for each in (table.scale, table.zeroPoint)
            )
            table.min = table.max = None
        table.quantizedDimension = len(tensor.shape) - 1
    return [f"{sentence}. That is repaired." for sentence in _sentences(found)]


def _flaws_in(subgraph: Any, root: Any) -> Iterator[_Flaw]:
    tensors = items(subgraph.tensors)
    for index, tensor in enumerate(tensors):
        # Old converters left a filter's axis on its bias.
        axis = tensor.quantization.quantizedDimension if tensor.quantization else 0
        if axis and _scale_count(tensor) and items(tensor.shape) and not 0 <= axis < len(tensor.shape):
            yield _Flaw(subgraph, index, _STRAY_AXIS)
    depthwise = bindings.BuiltinOperator.DEPTHWISE_CONV_2D
    codes = enumerate(items(root.operatorCodes))
    numbers = {number for number, code in codes if max(code.builtinCode, code.deprecatedBuiltinCode) == depthwise}
    operands = (items(operator.inputs) for operator in items(subgraph.operators) if operator.opcodeIndex in numbers)
    for source, weights in dict.fromkeys((inputs[0], inputs[1]) for inputs in operands):
        filter = tensors[weights]
        is_hybrid = (tensors[source].type, filter.type) == (bindings.TensorType.FLOAT32, bindings.TensorType.INT8)
        if is_hybrid and _scale_count(filter) == 1 and max(items(filter.shape)[-1:], default=0) > 1:
            yield _Flaw(subgraph, weights, _ONE_SCALE)


def _scale_count(tensor: Any) -> int:
    table = tensor.quantization
    return 0 if table is None or table.scale is None else len(table.scale)
