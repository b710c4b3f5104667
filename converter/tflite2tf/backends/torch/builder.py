"""The statements of `forward` while they are written: layers, their weights, and the code for each value.

A native form (see `forms`) writes an operator with `layer`. Any other operator is lowered to primitives.
"""

import math
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

from tflite2tf.analyses.non_finite import NonFiniteValues
from tflite2tf.analyses.operands import unrounded
from tflite2tf.analyses.tensor_names import torch_scopes
from tflite2tf.backends.source.lowered import Lowered, SourceLowerer
from tflite2tf.backends.source.parameters import Parameters, Weight
from tflite2tf.backends.source.target import SourceTarget
from tflite2tf.backends.torch.members import part_label
from tflite2tf.backends.torch.rounding import layer_member
from tflite2tf.backends.torch.translator import Held, Translator
from tflite2tf.backends.torch.vocabulary import functional, method
from tflite2tf.backends.torch.windows import pads_unevenly
from tflite2tf.codegen.expressions import Code, Variable, call
from tflite2tf.codegen.labels import Label
from tflite2tf.codegen.statements import Body
from tflite2tf.ir import Model, Node, Value
from tflite2tf.ir.axis_orders import Order
from tflite2tf.ops.activation import fused_bounds


class ModuleBuilder:
    def __init__(self, model: Model) -> None:
        (self.signature,) = model.signatures.values()
        self.body = Body()
        self.translator = Translator(self.body)
        self._parameters = Parameters(model)
        fixed = self._parameters.fixed_tables
        self._trained = {value for value in self._parameters.values if value.constant not in fixed}
        non_finite = NonFiniteValues(model, state_is_fed=True)
        self.values = Lowered(model, SourceLowerer(SourceTarget("PyTorch"), non_finite, self._trained, self.translator))
        self._shared_layers: dict[Hashable, Code] = {}

    @cached_property
    def pads_unevenly(self) -> bool:
        """Whether some 2-D convolution with a stride has more padding at the end than at the start."""
        return any(map(pads_unevenly, self.signature.graph.nodes))

    def read(self, value: Value, order: Order | None = None) -> Code:
        """Returns the value in its own order of axes, or else as it would be held in this `order`."""
        return self.translator.in_order(self.values.tensor(value), order)

    def image(self, value: Value, rank: int) -> Code:
        """Returns a channels-last value with its channels first."""
        return self.translator.image(self.values.tensor(value), rank)

    def as_held(self, value: Value) -> Held:
        """Returns the value in whatever order it has, for an operator that works in any."""
        return self.translator.as_held(self.values.tensor(value))

    def let(self, code: Code) -> Variable:
        return self.translator.let(code)

    def bind(self, value: Value, result: Code | Held) -> None:
        self.values.bind(value, result if isinstance(result, Held) else self.let(result))

    def is_read(self, value: Value) -> bool:
        return bool(value.readers) or value in self.signature.graph.outputs

    def is_trained(self, value: Value) -> bool:
        """Whether it is a parameter, and no fixed table."""
        return value in self._trained

    def can_own(self, node: Node, *operands: Value | None) -> bool:
        """Whether a layer can have the operands that are present as its parameters, which may be fake-quantized."""
        stored = [unrounded(value) for value in operands if value]
        return self._trained.issuperset(stored) and self._parameters.can_own(node, *stored)

    def layer(
        self,
        node: Node,
        kind: str,
        /,
        *arguments: Any,
        role: str,
        is_part: bool = False,
        weights: Mapping[str, Weight] = {},
        **settings: Any,
    ) -> Code:
        """Returns a module of this class, such as `nn.Linear`. Operators that share their weights get the same one.

        `weights` go by their keys inside it. It is named for its `role` where the file tells no name. If it
        `is_part` of the operator's layer, the role follows that name.
        """
        is_shared = bool(weights) and self._parameters.is_shared(node)
        key = (self._parameters.layer_key(node), kind, role) if is_shared else None
        if key in self._shared_layers:
            return self._shared_layers[key]
        label = part_label(node, role) if is_part else Label.of(node, role, has_weights=bool(weights))
        if not weights and not torch_scopes(node):  # then its tensors' names are rather those of its neighbours
            label = Label("", role)
        member = layer_member(label, call(kind, *arguments, **settings), weights)
        if not is_shared:
            return member
        self._shared_layers[key] = self.let(member)
        return self._shared_layers[key]

    def activated(self, node: Node, x: Code) -> Code:
        """Returns `x` through the operator's fused activation."""
        low, high = fused_bounds(node)
        if low == 0 and high in (6, math.inf):
            return functional("relu6" if high == 6 else "relu", self.let(x))
        return x if high == math.inf else method(self.let(x), "clamp", low, high)
