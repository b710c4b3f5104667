"""Computes the shape of every op output, and follows sizes through the arithmetic on them.

>>> model = parse('''
... x = input float32[?,4,6]
... size = SHAPE(x, out_type=int32)
... batch = SLICE(size, [0], [1])
... target = CONCATENATION(batch, [-1])
... y = RESHAPE(x, target)
... ''')
>>> infer_shapes(model).graphs[0].outputs[0]
Value("y": float32[N,24])
"""

import math
from collections.abc import Sequence

import numpy as np

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Array, DType, Model, Node, Shape, Value, dims
from tflite2tf.ir.constant import SMALL
from tflite2tf.ir.dims import format_shape
from tflite2tf.limits import check_shape
from tflite2tf.ops import OpDef
from tflite2tf.ops.rules import known
from tflite2tf.passes.propagation import Propagation
from tflite2tf.text.quoting import quoted

_SIZE_TYPES = (DType.INT32, DType.INT64)


def infer_shapes(model: Model) -> Model:
    """Fills in every output's shape, once types are known. Raises ShapeError where an operand does not fit."""
    return ShapeInference(model).run()


def stale_records(model: Model) -> list[str]:
    """The op outputs whose recorded type or shape contradicts the computed one, which wins."""
    return [
        f"{node.place}: the file records {quoted(value.name)} as {origin.dtype}{format_shape(origin.shape)},"
        f" but it is {value.dtype}{format_shape(value.shape)}"
        for node in model.nodes()
        for value in node.outputs
        if (origin := value.origin) and value.dtype is not DType.RESOURCE
        if origin.dtype != value.dtype or not dims.compatible(origin.shape, value.shape)
    ]


class ShapeInference(Propagation):
    def infer(self, node: Node, definition: OpDef | None) -> None:
        if node.op == "Const":
            node.output.shape = node.options.shape
        elif definition is None:
            for value in node.outputs:
                value.shape = value.origin.shape if value.origin else value.shape
        else:
            infer_outputs(node, definition)

    def flow(self, source: Value, target: Value, is_first: bool) -> bool:
        return _widen(target, source.shape, is_first)

    def store(self, source: Value, variable: Value, is_first: bool) -> bool:
        # A symbol holds for one call, and a variable outlives it.
        shape = source.shape and tuple(size if isinstance(size, int) else None for size in source.shape)
        return _widen(variable, shape, is_first)


def infer_outputs(node: Node, definition: OpDef) -> None:
    """One node's shapes, from those of its operands."""
    shapes = definition.shape(node, *definition.arguments(node))
    _set_shapes(node, shapes if isinstance(shapes, list) else [shapes])
    if definition.fold or definition.trace:
        _follow_contents(node, definition)


def _widen(target: Value, shape: Shape, is_first: bool) -> bool:
    before = target.shape
    target.shape = shape if is_first else dims.common(before, shape)
    return target.shape != before


def _set_shapes(node: Node, shapes: Sequence[Shape]) -> None:
    if len(shapes) != len(node.outputs):
        raise ShapeError(f"it has {len(node.outputs)} outputs, but gives {len(shapes)}")
    for value, shape in zip(node.outputs, shapes):
        if shape and any(isinstance(size, int) and not 0 <= size < 2**31 for size in shape):
            raise ShapeError(f"its output would have the shape {format_shape(shape)}")
        if shape and shape != value.shape:
            check_shape(shape)
        value.shape, value.contents = shape, None


def is_small(value: Value) -> bool:
    return dims.is_static(value.shape) and math.prod(value.shape) <= SMALL


def _follow_contents(node: Node, definition: OpDef) -> None:
    if not all(is_small(value) and not value.is_quantized for value in node.outputs):
        return
    operands, results = node.operands, None
    if definition.fold and all(is_small(value) and not value.is_quantized for value in operands):
        arrays = [known(value) for value in operands]
        if all(array is not None for array in arrays):
            results = definition.fold(node, *arrays)
    # A trace rule without a fold rule, such as SHAPE's, needs nothing of its operands' data.
    carriers = (*node.outputs, *operands) if definition.fold else node.outputs
    if results is None and definition.trace and all(v.dtype in _SIZE_TYPES and is_small(v) for v in carriers):
        results = definition.trace(node, *operands)
    if results is not None:
        for value, result in zip(node.outputs, results if isinstance(results, list) else [results]):
            value.contents = _settled(np.asarray(result), value)


def _settled(contents: Array, value: Value) -> Array | None:
    """The contents in the value's shape, and in its type if no element is left unknown."""
    assert value.dtype is not None and dims.is_static(value.shape)
    contents = contents.reshape(value.shape)
    if contents.dtype == object and value.dtype is not DType.STRING:
        low, high = value.dtype.limits
        if any(isinstance(size, int) and not low <= size <= high for size in contents.flat):
            return None
        if not dims.is_static(list(contents.flat)):
            return contents
    return contents.astype(value.dtype.numpy)
