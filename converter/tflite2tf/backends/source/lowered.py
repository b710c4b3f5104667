"""Operators without a native form: lowered to primitives, which a translator then writes."""

from collections.abc import Container
from typing import Any

from tflite2tf.analyses.non_finite import NonFiniteValues
from tflite2tf.backends.source.translator import Translator
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, Graph, Model, Node, Value
from tflite2tf.lowering.builder.scope import Scope, Tensor, current
from tflite2tf.lowering.lowerer import Lowerer, primitive_type
from tflite2tf.lowering.target import Target


class SourceLowerer(Lowerer):
    """Shows each parameter to the lowerings as an argument, so that none builds its numbers in, even in a subgraph."""

    def __init__(
        self, target: Target, non_finite: NonFiniteValues, parameters: Container[Value], translator: Translator
    ) -> None:
        super().__init__(target, non_finite, parameters)
        self.translator = translator

    def _constant(self, value: Value, constant: Constant) -> Tensor:
        if value not in self._parameters:
            return super()._constant(value, constant)
        if value not in self._constants:
            tensor = self._constants[value] = current().root.argument(constant.dtype, constant.shape)
            self.translator.parameters[tensor] = constant, value.name
            self.translator.symbolic.add(tensor)
        return self._constants[value]


class Lowered:
    """The values of one generated function, as tensors of the lowerings."""

    def __init__(self, model: Model, lowerer: SourceLowerer) -> None:
        self._lowerer = lowerer
        self._translator = lowerer.translator
        self._scope = Scope(file_bytes=model.file_bytes)
        self._tensors: dict[Value, Tensor] = {}

    def bind(self, value: Value, result: Any) -> None:
        """Gives the translation of a value that is computed from the function's inputs."""
        tensor = self._scope.argument(primitive_type(value), value.shape)
        self._tensors[value] = tensor
        self._translator.results[tensor] = result
        self._translator.symbolic.add(tensor)

    def tensor(self, value: Value) -> Tensor:
        with self._scope.entered():
            return self._lowerer.read(value, self._tensors)

    def result(self, value: Value) -> Any:
        """Returns what the value was translated to: None for a constant, and for one whose operator has not run."""
        return self._translator.results.get(self._tensors[value]) if value in self._tensors else None

    def is_symbolic(self, value: Value) -> bool:
        return self._tensors.get(value) in self._translator.symbolic

    def run(self, node: Node) -> None:
        """Lowers and translates an operator. Raises UnsupportedError if it has no lowering.

        If the framework cannot express a primitive, the exception becomes the `result` of the outputs that need it.
        """
        operands = list(dict.fromkeys(node.operands))
        arguments = [self.tensor(value) for value in operands]
        first = len(self._scope.nodes)
        with self._scope.entered():
            found = self._lowerer.lower(Graph(inputs=operands, nodes=[node]), arguments)
        self._tensors.update((value, found[value]) for value in node.outputs)
        if problems := list(self._lowerer.problems):
            self._lowerer.problems.clear()
            raise UnsupportedError(problems)
        self._translator.run(self._scope.nodes[first:])
