"""Operators without a native form: lowered to primitives, which are then written in `keras.ops`."""

from tflite2tf.analyses.non_finite import NonFiniteValues
from tflite2tf.backends.keras.primitives.translator import Result, Translator
from tflite2tf.backends.keras.target import KerasTarget
from tflite2tf.backends.keras.wide_integers import casts_float_to_int64
from tflite2tf.codegen.expressions import Code
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType, Graph, Model, Node, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Scope, Tensor, current
from tflite2tf.lowering.lowerer import Lowerer, primitive_type
from tflite2tf.lowering.plain.conversion import saturating_cast
from tflite2tf.lowering.registry import Lowering


def _cast_within_32_bits(node: Node, x: Tensor) -> Tensor:
    return emit.cast(saturating_cast(x, DType.INT32), DType.INT64)


class _KerasLowerer(Lowerer):
    """Shows each parameter to the lowerings as an argument, so that none builds its numbers in, even in a subgraph."""

    def __init__(self, non_finite: NonFiniteValues, parameters: set[Value], translator: Translator) -> None:
        super().__init__(KerasTarget(), non_finite, parameters)
        self._translator = translator

    def lowering_for(self, node: Node) -> Lowering:
        if casts_float_to_int64(node):
            return Lowering(_cast_within_32_bits, None, False)
        return super().lowering_for(node)

    def _constant(self, value: Value, constant: Constant) -> Tensor:
        if value not in self._parameters:
            return super()._constant(value, constant)
        if value not in self._constants:
            tensor = self._constants[value] = current().root.argument(constant.dtype, constant.shape)
            self._translator.parameters[tensor] = constant, value.name
            self._translator.symbolic.add(tensor)
        return self._constants[value]


class Lowered:
    """The values of one generated function, which is `build_model` or a layer's `call`, as tensors of the lowerings."""

    def __init__(
        self, model: Model, non_finite: NonFiniteValues, parameters: set[Value], translator: Translator
    ) -> None:
        self._translator = translator
        self._parameters = parameters
        self._scope = Scope(file_bytes=model.file_bytes)
        self._lowerer = _KerasLowerer(non_finite, parameters, translator)
        self._tensors: dict[Value, Tensor] = {}

    def bind(self, value: Value, code: Code) -> None:
        """Gives the code for a value that is computed from the function's inputs."""
        tensor = self._scope.argument(primitive_type(value), value.shape)
        self._tensors[value] = tensor
        self._translator.results[tensor] = code
        self._translator.symbolic.add(tensor)

    def tensor(self, value: Value) -> Tensor:
        """Returns the value's tensor. A parameter becomes a weight when it is first asked for."""
        if value in self._parameters and value not in self._tensors:
            assert value.constant is not None
            self.bind(value, self._translator.make_weight(value.constant, value.name))
        with self._scope.entered():
            return self._lowerer.read(value, self._tensors)

    def result(self, value: Value) -> Result | None:
        """Returns what the value was translated to: None for a constant, and for one whose operator has not run."""
        return self._translator.results.get(self._tensors[value]) if value in self._tensors else None

    def is_symbolic(self, value: Value) -> bool:
        return self._tensors.get(value) in self._translator.symbolic

    def run(self, node: Node) -> None:
        """Lowers and translates an operator. Raises UnsupportedError if it has no lowering.

        If Keras cannot express a primitive, the exception becomes the `result` of the outputs that need it.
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
