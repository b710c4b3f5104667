"""Where the validator finds a value in the export, which may hold it in another layout."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from tflite2tf.backends.onnx.graph.rearranging import can_spell, inverse, spelled
from tflite2tf.ir import Array, DType, Value
from tflite2tf.lowering.builder.scope import Tensor


class Tap(NamedTuple):
    tensor: Tensor
    steps: tuple[Tensor, ...]  # the results of the transposes and reshapes that lead from it to the value

    def read(self, array: Array) -> Array:
        for x in self.steps:
            array = (
                array.transpose(x.node.attrs["perm"]) if x.node.op == "Transpose" else array.reshape(spelled(x.dims))
            )
        return array

    def pin(self, array: Array) -> Array:
        for x in reversed(self.steps):
            is_transpose = x.node.op == "Transpose"
            array = (
                array.transpose(inverse(x.node.attrs["perm"]))
                if is_transpose
                else array.reshape(spelled(x.node.inputs[0].dims))
            )
        return array


def find_taps(inner: Mapping[Value, Tensor], written: Container[Tensor]) -> dict[Value, Tap]:
    """A tap lies before the value's rearrangements, since readers skip those where they can.

    A tensor serves only the first value that it holds. `inner` is in the order of execution.
    """
    taps: dict[Value, Tap] = {}
    taken: dict[Tensor, Value] = {}
    for value, x in inner.items():
        steps: tuple[Tensor, ...] = ()
        while value.origin and x not in taken and x.node.inputs and x.dtype is not DType.VARIANT:
            if x in written:
                taps[value] = Tap(x, steps)
            if not _can_be_undone(x):
                break
            x, steps = x.node.inputs[0], (x, *steps)
        if x in taken and taken[x].producer is value.producer:  # as a recurrence's last result is also its state
            taps.pop(value, None)
        elif value in taps:
            taken[taps[value].tensor] = value
    return taps


def _can_be_undone(x: Tensor) -> bool:
    if x.node.op == "Reshape":
        return can_spell(x.shape) and can_spell(x.node.inputs[0].shape)
    return x.node.op == "Transpose"
