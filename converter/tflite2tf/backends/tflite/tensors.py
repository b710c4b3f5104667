"""One value as a tensor's table."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.backends.tflite.tables import Tables
from tflite2tf.ir import Constant, Quantization, TensorOrigin, Value
from tflite2tf_schema.tflite import bindings


class Keeping(NamedTuple):
    """How much of what the original says of its tensors is kept. `TfliteWriter` explains the first two."""

    in_place: bool
    with_new_shapes: bool
    is_as_read: bool  # the model has the file's operators and inputs, so all of that still holds

    @property
    def keeps_all_tensors(self) -> bool:
        return self.in_place or self.is_as_read


def tensor_table(value: Value, is_variable: bool, tables: Tables, keeping: Keeping) -> Any:
    """Returns a copy of the file's table with what has changed, or a new table."""
    origin = value.origin if value.origin and value.origin.file_table else None
    tensor = copy(origin.file_table) if origin else bindings.TensorT()
    if (tensor.name or b"").decode(errors="replace") != value.name:
        tensor.name = value.name
    if value.constant is not None:
        tensor.buffer, tensor.sparsity = tables.buffer(value.constant, _sparse_layout(value, value.constant))

    if origin and _is_described(value, keeping):
        if value.quantization is not None and _has_new_scales(value.quantization, origin):
            tensor.quantization = _rescaled(value.quantization, origin)
        if keeping.with_new_shapes and value.constant is None and value.rank == len(origin.default_shape):
            _write_shape(tensor, value)
        return tensor

    if value.constant is None and origin and tables.has_data(tensor.buffer):  # a constant that became an input
        tensor.buffer = 0
        tensor.sparsity = None
    tensor.type = getattr(bindings.TensorType, str(value.dtype).upper())
    tensor.isVariable = is_variable
    if value.quantization is None or not value.is_quantized:
        tensor.quantization = None
    elif origin is None or _is_plain(value.quantization):
        tensor.quantization = _quantization(value.quantization)
    _write_shape(tensor, value)
    return tensor


def _is_described(value: Value, keeping: Keeping) -> bool:
    """Tells whether the file's table still gives the value's type and shape."""
    if keeping.in_place:
        return True
    if value.constant is not None:
        return value.constant.file_table is not None
    return keeping.is_as_read


def _sparse_layout(value: Value, constant: Constant) -> Any:
    """Returns the layout of a sparse tensor that has only got other numbers, which it keeps."""
    origin = value.origin
    if origin and origin.is_sparse and (constant.dtype, constant.shape) == (origin.dtype, origin.default_shape):
        return origin.file_table.sparsity
    return None


def _is_plain(quantization: Quantization) -> bool:
    return not quantization.block_shape and not quantization.unreadable


def _has_new_scales(edited: Quantization, origin: TensorOrigin) -> bool:
    imported = origin.quantization
    if edited is imported or not _is_plain(edited):
        return False
    if imported is None or not np.array_equal(imported.scale.ravel(), edited.scale.ravel()):
        return True
    return not (imported.zero_point == edited.zero_point).all()


def _rescaled(edited: Quantization, origin: TensorOrigin) -> Any:
    """Returns the table for new scales. Zero points that are not new stay as the file has them."""
    table = _quantization(edited)
    imported = origin.quantization
    if imported is not None and np.array_equal(imported.zero_point, edited.zero_point):
        table.zeroPoint = origin.file_table.quantization.zeroPoint
    return table


def _quantization(quantization: Quantization) -> Any:
    return bindings.QuantizationParametersT(
        scale=quantization.scale.astype(np.float32).ravel(),
        zeroPoint=quantization.zero_point.astype(np.int64).ravel(),
        quantizedDimension=0 if quantization.is_per_tensor else quantization.axis,
    )


def _write_shape(tensor: Any, value: Value) -> None:
    """A dynamic size keeps the original's default, which is known to suit the model."""
    sizes, origin = fixed_sizes(value), value.origin
    if value.producer is not None and value.producer.op == "READ_VARIABLE" and None in (sizes or ()):
        sizes = None  # LiteRT resizes that output only if it has no shape
    defaults = (1,) * len(sizes or ())
    if origin and len(origin.default_shape) == len(defaults):
        defaults = origin.default_shape
    if origin and origin.permutation and sizes:
        defaults = tuple(defaults[axis] for axis in origin.permutation)
    tensor.shape = [default if size is None else size for size, default in zip(sizes or (), defaults)]
    tensor.shapeSignature = [-1 if size is None else size for size in sizes] if sizes and None in sizes else None
    tensor.hasRank = sizes is not None


def fixed_sizes(value: Value) -> tuple[int | None, ...] | None:
    """Returns the shape with None for each size that is no number."""
    return None if value.shape is None else tuple(size if isinstance(size, int) else None for size in value.shape)
