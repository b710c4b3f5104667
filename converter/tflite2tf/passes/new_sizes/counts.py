"""The rules for arithmetic with a number that is an old size."""

import math

import numpy as np

from tflite2tf.errors import ShapeError
from tflite2tf.ir import DType, Node, Value, dims
from tflite2tf.ops.rules import integers
from tflite2tf.passes.new_sizes.site import Site

_PASSED = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE", "QUANTIZE", "DEQUANTIZE", "CAST")


def _made_by(value: Value, op: str) -> Node | None:
    """Returns the operator of this kind that gave the value, before any reshapes and changes of type."""
    node = value.producer
    while node and node.op in _PASSED:
        node = node.input(0).producer
    return node if node and node.op == op else None


def _number(value: Value) -> float | None:
    source = _made_by(value, "Const")
    if source is None or source.options.size != 1:
        return None
    data, quantization = source.options.numpy(), source.output.quantization
    return float((quantization.dequantize(data) if quantization and source.output.is_quantized else data).flat[0])


def follow_average(site: Site, node: Node) -> bool:
    """A sum that was divided by the number of its terms still is."""
    place = 0 if node.op == "MUL" and _made_by(node.input(1), "SUM") else 1
    total, factor = _made_by(node.input(1 - place), "SUM"), node.input(place)
    if total is None or not total.input(0).shape:
        return False
    x = total.input(0)
    old_shape, axes = site.old_shape(x), {axis % (x.rank or 1) for axis in integers(total.input(1)) or ()}
    if old_shape is None or x.shape is None or axes.isdisjoint(site.changed_axes(x)):
        return False
    old_count, new_count = (dims.product(shape[axis] for axis in axes) for shape in (old_shape, x.shape))
    number, exponent = _number(factor), 1 if node.op == "DIV" else -1
    if number is None or not isinstance(old_count, int) or not math.isclose(number, old_count**exponent, rel_tol=1e-2):
        return False
    if not isinstance(new_count, int) or factor.dtype is not DType.FLOAT32 or not dims.is_static(factor.shape):
        raise ShapeError(f"it divides a sum by its {old_count} terms, and can follow only a fixed size, in floats")
    new_number = number * (new_count / old_count) ** exponent
    node.inputs[place] = site.nodes.constant(np.full(factor.shape, new_number), DType.FLOAT32, factor.name)
    return True


def check_coordinates(site: Site, node: Node) -> bool:
    """A place in a flattened map becomes a row and a column by way of the map's width."""
    if _made_by(node.input(0), "ARG_MAX") or _made_by(node.input(0), "TOPK_V2"):
        number = _number(node.input(1))
        if any(number in (width, height * width) for height, width in site.maps):
            raise ShapeError(f"it divides a position by {number:g}, which is the old size of a feature map")
    return False
