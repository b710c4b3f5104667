"""Tensor lists. One that is only read stays the tensor that it was made from; the others are ONNX's sequences."""

import math

from tflite2tf.backends.onnx.graph.build import as_int64, cast
from tflite2tf.backends.onnx.graph.loops import loop
from tflite2tf.backends.onnx.graph.nodes import add_node, known_integers
from tflite2tf.backends.onnx.primitives.registry import translates
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_SEQUENCE = [(DType.VARIANT, ())]
_SEQUENCE_TYPES = (DType.BOOL, DType.FLOAT32, DType.FLOAT64, DType.INT32, DType.INT64, DType.STRING)


def as_sequence(items: Tensor) -> Tensor:
    if items.dtype is DType.VARIANT:
        return items
    if items.dtype not in _SEQUENCE_TYPES:
        raise UnsupportedError(f"ONNX Runtime makes no sequences of {items.dtype}")
    return add_node("SplitToSequence", [items], {"keepdims": 0}, results=_SEQUENCE)[0]


def _edited(op: str, items: Tensor, *operands: Tensor) -> Tensor:
    return add_node(op, [as_sequence(items), *operands], {}, results=_SEQUENCE)[0]


@translates("TensorListFromTensor")
def _from_tensor(primitive: Primitive, x: Tensor, item_shape: Tensor) -> Tensor:
    return x


@translates("TensorListReserve")
def _reserve(primitive: Primitive, item_shape: Tensor, length: Tensor) -> Tensor:
    """An item that is not set yet is zeros, or empty if its shape is unknown."""
    sizes = emit.maximum(cast(emit.flatten(item_shape), DType.INT32), 0)
    zero = emit.constant(0, primitive.attrs["element_dtype"])
    zeros = emit.op("Fill", emit.concat([emit.flatten(length), sizes], 0), zero)
    return as_sequence(zeros) if zeros.dtype in _SEQUENCE_TYPES else zeros  # a scan stacks its items without it


@translates("TensorListLength")
def _length(primitive: Primitive, items: Tensor) -> Tensor:
    return cast(add_node("SequenceLength", [as_sequence(items)], {}, results=[(DType.INT64, ())])[0], DType.INT32)


@translates("TensorListGetItem")
def _get_item(primitive: Primitive, items: Tensor, index: Tensor, item_shape: Tensor) -> Tensor:
    if items.dtype is not DType.VARIANT:
        return emit.gather(items, index)
    item = add_node("SequenceAt", [items, as_int64(index)], {}, results=[(primitive.outputs[-1].dtype, None)])[0]
    sizes = known_integers(item_shape)
    if sizes is None or -1 in sizes:
        return item
    flat = emit.flatten(item)
    return emit.reshape(emit.pad(flat, [(0, math.prod(sizes) - emit.size(flat, 0))]), sizes)


@translates("TensorListSetItem")
def _set_item(
    primitive: Primitive, items: Tensor, index: Tensor, item: Tensor, *, resize_if_index_out_of_bounds: bool
) -> Tensor:
    if resize_if_index_out_of_bounds:
        items = _grown(as_sequence(items), index + 1 - _length(primitive, items), emit.op("ZerosLike", item))
    return _edited("SequenceInsert", _edited("SequenceErase", items, as_int64(index)), item, as_int64(index))


def _grown(items: Tensor, count: Tensor, filler: Tensor) -> Tensor:
    return loop(as_int64(emit.maximum(count, 0)), [items], lambda _, items: [_edited("SequenceInsert", items, filler)])[
        0
    ]


@translates("TensorListPushBack")
def _push(primitive: Primitive, items: Tensor, item: Tensor) -> Tensor:
    return _edited("SequenceInsert", items, item)


@translates("TensorListPopBack")
def _pop(primitive: Primitive, items: Tensor, item_shape: Tensor) -> list[Tensor]:
    last = _length(primitive, items) - 1
    return [_edited("SequenceErase", items), _get_item(primitive, items, last, item_shape)]


@translates("TensorListStack")
def _stack(primitive: Primitive, items: Tensor, item_shape: Tensor, *, num_elements: int) -> Tensor:
    if items.dtype is not DType.VARIANT:
        return items
    return add_node(
        "ConcatFromSequence", [items], {"axis": 0, "new_axis": 1}, results=[(primitive.outputs[0].dtype, None)]
    )[0]
