"""How the original is quantized."""

from collections import Counter
from typing import NamedTuple

from tflite2tf.analyses.stored_values import stored_source
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Model
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Values

_NAMES = {
    (DType.FLOAT32, DType.FLOAT32): "float32",
    (DType.FLOAT32, DType.FLOAT16): "float16",
    (DType.FLOAT32, DType.INT8): "dynamic-range",
    (DType.FLOAT32, DType.INT4): "int4",
    (DType.INT8, DType.INT8): "int8",
    (DType.UINT8, DType.UINT8): "uint8",
    (DType.INT16, DType.INT8): "int16",
}


class Scheme(NamedTuple):
    activations: DType
    weights: DType

    @property
    def name(self) -> str:
        return _NAMES[self]

    @property
    def needs_data(self) -> bool:
        return self.activations is not DType.FLOAT32


def scheme_of(model: Model) -> Scheme:
    """Goes by the type of codes that most of its operators compute on, or else by that of most narrow weights."""
    computed = Counter[DType]()
    stored = Counter[DType]()
    for node in model.nodes():
        if node.op == "Const" and (node.output.is_quantized or node.output.dtype is DType.FLOAT16):
            stored[node.options.dtype] += node.options.size
        elif node.op not in ("QUANTIZE", "DEQUANTIZE") and traits_of(node).values is not Values.COPIED:
            activations = (value for value in node.operands if value.is_quantized and not stored_source(value))
            computed.update(value.dtype for value in activations if value.dtype)
    if computed:
        [(codes, _)] = computed.most_common(1)
        scheme = Scheme(codes, DType.UINT8 if codes is DType.UINT8 else DType.INT8)
    else:
        [(weights, _)] = stored.most_common(1) or [(DType.FLOAT32, 0)]
        scheme = Scheme(DType.FLOAT32, DType.INT8 if weights is DType.UINT8 else weights)
    if scheme not in _NAMES:
        raise UnsupportedError(
            f"the original has {scheme.weights} weights and {scheme.activations} activations, which cannot be made anew"
        )
    return scheme
