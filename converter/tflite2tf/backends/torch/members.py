"""The attributes of a generated module: its layers, parameters and buffers, with what the `state_dict` has of each."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tflite2tf.backends.torch.vocabulary import torch, torch_type
from tflite2tf.codegen.expressions import Code, call, literal
from tflite2tf.codegen.labels import Label
from tflite2tf.ir import Array, Constant, DType, Node
from tflite2tf.ir.constant import Derivation
from tflite2tf.ops import definition_of

ONE = "one"  # the role of a buffer that only shows the type and the device of the model
_MOST_INLINE = 6  # elements
_ROLES = {"ADD": "bias", "SUB": "bias", "MUL": "scale", "DIV": "scale"}
_NAMES_OF_WEIGHTS = ("alpha", "bias", "coefficients", "kernel", "offset", "scale", "weights")  # among the operands'


class Member(Code):
    """`self.name` in an expression. Its parts are its label, and the call that makes it in `__init__`."""

    def __init__(
        self,
        label: Label,
        constructor: Code,
        weights: Mapping[str, Derivation] = {},
        tables: Mapping[str, Derivation] = {},
    ) -> None:
        """`weights` are trained and `tables` are not. Both go by their keys inside it, and it is itself under ""."""
        super().__init__("self", [label, constructor])
        self.weights = weights
        self.tables = tables

    @property
    def label(self) -> Label:
        assert isinstance(self.parts[0], Label)
        return self.parts[0]

    @property
    def constructor(self) -> Code:
        return self.parts[1]

    def state_key(self, inner: str) -> str:
        """Returns the key in the model's `state_dict`, for one inside this."""
        return ".".join(filter(None, [*self.label.path, inner]))

    def __str__(self) -> str:
        return f"self.{self.label.local}"


def rearranged(constant: Constant, arrange: Callable[[Array], Array] = np.asarray) -> Derivation:
    return Derivation(arrange, (constant,))


def parameter_label(node: Node, constant: Constant) -> Label:
    """Names a weight that no stock layer has a place for, after its operator's layer and its part in that."""
    definition = definition_of(node)
    positions = [index for index, value in enumerate(node.inputs) if value and value.constant is constant]
    operand = definition.operand_name(positions[0]) if definition and positions else ""
    role = _ROLES.get(node.op) or (operand if operand.endswith(_NAMES_OF_WEIGHTS) else "weight")
    return part_label(node, role)


def part_label(node: Node, role: str) -> Label:
    """Names one of several members with weights that an operator may have."""
    return Label(node.layer_name and f"{node.layer_name}.{role}", role, has_weights=True)


def parameter(label: Label, shape: tuple[int, ...], data: Derivation) -> Member:
    return Member(label, call("nn.Parameter", _zeros(shape, DType.FLOAT32)), weights={"": data})


def buffer(label: Label, constant: Constant) -> Member:
    """Returns a member for an array that is not trained. A short or uniform one is written in the source."""
    array = constant.numpy()
    dtype = constant.dtype
    if not array.size or array.tobytes() == bytes(array.nbytes):  # unlike `any()`, this tells -0.0 from 0.0
        spelled = _zeros(array.shape, dtype)
    elif array.ndim and (array == array.flat[0]).all() and array.flat[0] != 0:
        spelled = torch("full", array.shape, number(array.flat[0]), **_type_setting(dtype))
    elif array.ndim <= 1 and array.size <= _MOST_INLINE:
        entries = list(map(number, array)) if array.ndim else number(array)
        spelled = torch("tensor", entries, **_type_setting(dtype))
    else:
        return Member(label, call("nn.Buffer", _zeros(array.shape, dtype)), tables={"": rearranged(constant)})
    return Member(label, call("nn.Buffer", spelled, persistent=False))


def number(entry: Any) -> Code:
    """Returns the code for a NumPy scalar, with the digits that its type needs."""
    value = entry.item()
    is_largest = entry.dtype == np.float32 and abs(entry) == np.finfo(np.float32).max  # whose 8 digits lie beyond it
    if is_largest or (entry.dtype == np.float64 and math.isfinite(value)):
        return Code(repr(value).replace("e+", "e"))
    return literal(value)


def _zeros(shape: tuple[int, ...], dtype: DType) -> Code:
    sizes = shape or [()]
    return torch("zeros", *sizes, **_type_setting(dtype))


def _type_setting(dtype: DType) -> dict[str, Code]:
    return {} if dtype is DType.FLOAT32 else {"dtype": torch_type(dtype)}
