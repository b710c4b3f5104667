"""Mends the quantization tables of old files, where LiteRT rejects or misreads them. Their meaning does not change."""

from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.text.quoting import listed
from tflite2tf_schema.tflite import bindings, items, text

STRAY_AXIS = "has a quantized_dimension beyond its axes, for which LiteRT refuses the model"
ONE_SCALE = (
    "is a dynamic-range depthwise filter with one scale, where LiteRT's builtin kernels read one for each channel"
)


class Flaw(NamedTuple):
    subgraph: Any
    tensor: int
    kind: str  # completes "the tensor ..."


def flaws(record: Any) -> list[Flaw]:
    return [flaw for subgraph in record.subgraphs for flaw in _flaws_in(subgraph, record)]


def describe(found: list[Flaw]) -> list[str]:
    """Returns a sentence, without its full stop, for each kind of flaw."""
    sentences = []
    for kind in dict.fromkeys(flaw.kind for flaw in found):
        first, *others = (text(flaw.subgraph.tensors[flaw.tensor].name) for flaw in found if flaw.kind == kind)
        more = f" (like {len(others)} more)" if others else ""
        sentences.append(f"The tensor {listed([first])}{more} {kind}")
    return sentences


def repair(record: Any) -> list[Flaw]:
    """Puts mended copies of the flawed tensors into the record's subgraphs, and returns what was wrong."""
    found = flaws(record)
    for subgraph, index, kind in found:
        tensor = subgraph.tensors[index] = copy(subgraph.tensors[index])
        table = tensor.quantization = copy(tensor.quantization)
        if kind == ONE_SCALE:
            table.scale, table.zeroPoint = (
                np.resize(each, tensor.shape[-1]) for each in (table.scale, table.zeroPoint)
            )
            table.min = table.max = None
        table.quantizedDimension = len(tensor.shape) - 1
    return found


def _flaws_in(subgraph: Any, record: Any) -> Iterator[Flaw]:
    tensors = items(subgraph.tensors)
    for index, tensor in enumerate(tensors):
        # Old converters left a filter's axis on its bias.
        axis = tensor.quantization.quantizedDimension if tensor.quantization else 0
        if axis and _scale_count(tensor) and items(tensor.shape) and not 0 <= axis < len(tensor.shape):
            yield Flaw(subgraph, index, STRAY_AXIS)
    depthwise = bindings.BuiltinOperator.DEPTHWISE_CONV_2D
    codes = enumerate(items(record.operatorCodes))
    numbers = {number for number, code in codes if max(code.builtinCode, code.deprecatedBuiltinCode) == depthwise}
    operands = (items(operator.inputs) for operator in items(subgraph.operators) if operator.opcodeIndex in numbers)
    for source, weights in dict.fromkeys((inputs[0], inputs[1]) for inputs in operands):
        filter = tensors[weights]
        is_hybrid = (tensors[source].type, filter.type) == (bindings.TensorType.FLOAT32, bindings.TensorType.INT8)
        if is_hybrid and _scale_count(filter) == 1 and max(items(filter.shape)[-1:], default=0) > 1:
            yield Flaw(subgraph, weights, ONE_SCALE)


def _scale_count(tensor: Any) -> int:
    table = tensor.quantization
    return 0 if table is None or table.scale is None else len(table.scale)
