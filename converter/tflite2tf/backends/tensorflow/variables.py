"""Resource variables, as a graph-style SavedModel has them."""

from typing import NamedTuple

from tflite2tf.ir import DType, Shape
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor


class Variable(NamedTuple):
    handle: Tensor
    snapshot: Tensor

    def read(self) -> Tensor:
        return emit.op("ReadVariableOp", self.handle, dtype=self.snapshot.dtype, out_shape=self.snapshot.shape)

    def assign(self, value: Tensor) -> Primitive:
        return emit.node("AssignVariableOp", self.handle, value)


def new_variable(label: str, dtype: DType, shape: Shape) -> Variable:
    handle = emit.op("VarHandleOp", dtype=dtype, shape=shape, out_shape=())
    handle.node.set_label(label)
    return Variable(handle, emit.op("ReadVariableOp", handle, dtype=dtype, out_shape=shape))
