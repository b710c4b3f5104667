"""Weights as variables, in a checkpoint."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from tflite2tf.backends.tensorflow.streaming import LazyBytes
from tflite2tf.backends.tensorflow.variables import Variable, new_variable
from tflite2tf.backends.tensorflow.weights import constants_of
from tflite2tf.ir import Constant, DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.op_specs import dtype_codes
from tflite2tf.lowering.builder.scope import Primitive, Scope, Tensor, current
from tflite2tf_schema.tensor_bundle import BundledTensor, write_bundle

_LEAST_VARIABLE_BYTES = 2**16


class StoredWeight(NamedTuple):
    variable: Variable
    constant: Constant
    is_parameter: bool  # of a trainable export, and not merely large
    read: Primitive  # what has taken the constant's place

    @property
    def is_frozen(self) -> bool:
        return self.is_parameter and self.read.is_frozen

    @property
    def is_trainable(self) -> bool:
        return self.is_parameter and not self.read.is_frozen

    @property
    def name(self) -> str:
        return self.variable.handle.node.name


def move_to_checkpoint(scope: Scope, *, trainable: bool, is_large: bool) -> list[StoredWeight]:
    """Makes variables of the parameters that are to be trained, and of all but the small constants of a large model."""
    stored = []
    for node, constant in constants_of(scope):
        is_parameter, tensor = trainable and node.is_parameter, node.outputs[0]
        is_heavy = is_large and tensor.dtype is not DType.STRING and constant.stored_bytes >= _LEAST_VARIABLE_BYTES
        if is_parameter or is_heavy:
            scope.label = node.label
            variable = new_variable(node.label, tensor.dtype, constant.shape)
            node.op, node.inputs, node.attrs = "ReadVariableOp", [variable.handle], {"dtype": tensor.dtype}
            node.is_labelled = False
            stored.append(StoredWeight(variable, constant, is_parameter, node))
    return stored


class Checkpoint:
    def __init__(self, weights: list[StoredWeight]) -> None:
        """Adds the nodes that save and restore the variables."""
        self.weights = weights
        current().label = "save"
        self.prefix = emit.op("PlaceholderWithDefault", emit.constant(b"model", DType.STRING), shape=(), out_shape=())
        # A variable's key is its node's name, which is given later.
        keys = current().constant(Constant(DType.STRING, (len(weights),), lambda: np.array(self._keys(), object)))
        slices = emit.constant([b""] * len(weights), DType.STRING)
        snapshots: list[Tensor] = [weight.variable.snapshot for weight in weights]
        restored = emit.ops("RestoreV2", self.prefix, keys, slices, dtypes=[tensor.dtype for tensor in snapshots])
        assignments = [weight.variable.assign(tensor) for weight, tensor in zip(weights, restored)]
        self.restore = emit.node("NoOp")
        self.restore.control = assignments
        saved = emit.node("SaveV2", self.prefix, keys, slices, snapshots)
        self.save = emit.op("Identity", self.prefix)
        self.save.node.control = [saved]

    def _keys(self) -> list[bytes]:
        return [weight.name.encode() for weight in self.weights]

    def write(self, prefix: Path) -> None:
        tensors = (
            BundledTensor(key, dtype_codes()[variable.snapshot.dtype], constant.shape, LazyBytes(constant))
            for key, (variable, constant, _, _) in zip(self._keys(), self.weights)
        )
        write_bundle(prefix, tensors)
