"""Where an export holds each value of the op graph, which may be in another layout."""

from collections.abc import Mapping
from functools import partial

from tflite2tf.backends.onnx.graph.rearranging import can_spell, spelled
from tflite2tf.ir import Array, DType, Value
from tflite2tf.ir.axis_orders import inverse
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.runtimes.session import Tap

_Steps = tuple[Tensor, ...]  # the results of the transposes and reshapes that lead from a tensor to a value


def find_taps(inner: Mapping[Value, Tensor], written: Mapping[Tensor, str]) -> dict[Value, Tap]:
    """Returns a tap for each value, which lies before its rearrangements, since readers skip those where they can.

    A tensor serves only the first value that it holds. `inner` is in the order of execution, and `written` has the
    names of the tensors that the export has.
    """
    places: dict[Value, tuple[Tensor, _Steps]] = {}
    taken: dict[Tensor, Value] = {}
    for value, x in inner.items():
        steps: _Steps = ()
        while value.origin and x not in taken and x.node.inputs and x.dtype is not DType.VARIANT:
            if x in written:
                places[value] = x, steps
            if not _can_be_undone(x):
                break
            steps = (x, *steps)
            x = x.node.inputs[0]
        if x in taken and taken[x].producer is value.producer:  # as a recurrence's last result is also its state
            places.pop(value, None)
        elif value in places:
            taken[places[value][0]] = value
    return {
        value: Tap(written[x], partial(_apply, steps), partial(_undo, steps)) for value, (x, steps) in places.items()
    }


def _can_be_undone(x: Tensor) -> bool:
    if x.node.op == "Reshape":
        return can_spell(x.shape) and can_spell(x.node.inputs[0].shape)
    return x.node.op == "Transpose"


def _apply(steps: _Steps, array: Array) -> Array:
    for x in steps:
        is_transpose = x.node.op == "Transpose"
        array = array.transpose(x.node.attrs["perm"]) if is_transpose else array.reshape(spelled(x.dims))
    return array


def _undo(steps: _Steps, array: Array) -> Array:
    for x in reversed(steps):
        if x.node.op == "Transpose":
            array = array.transpose(inverse(x.node.attrs["perm"]))
        else:
            array = array.reshape(spelled(x.node.inputs[0].dims))
    return array
