"""Where a lowering's primitives become nodes of the op graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tflite2tf.backends.tflite.builtins.kernels import require_kernel
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType, Node, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Budgets, Primitive, Scope, Tensor, current
from tflite2tf.lowering.builder.translations import Translations
from tflite2tf.lowering.lowerer import primitive_type
from tflite2tf.lowering.target import Target
from tflite2tf.ops import DEFINITIONS
from tflite2tf.ops.rules import known
from tflite2tf.passes.shape_inference import infer_outputs

TRANSLATIONS = Translations("LiteRT", "tflite2tf.backends.tflite.builtins.primitives", ["elementwise", "shapes"])
translates = TRANSLATIONS.register

# Few kernels take these types, so a primitive is computed in the wider one and its results are cast back.
_WIDER = {
    **dict.fromkeys([DType.FLOAT16, DType.BFLOAT16], DType.FLOAT32),
    **dict.fromkeys([DType.INT8, DType.UINT8, DType.INT16, DType.UINT16], DType.INT32),
}
_NEVER_WIDENED = ("Cast", "Identity", "Reshape", "Shape")


class BuiltinTarget(Target):
    def sum_products(self, *_: Any) -> Tensor:
        raise AssertionError("only the lowerings of quantized builtins multiply codes")


class BuiltinScope(Scope):
    """The builtin operators that replace one node. A primitive that is added to it is translated at once."""

    def __init__(self, name: str, budgets: Budgets) -> None:
        """New tensors' names begin with `name`."""
        super().__init__()
        self.budgets = budgets
        self._name = name
        self._operators: list[Node] = []
        self._values: dict[Tensor, Value] = {}

    def add(self, op: str, inputs: Sequence[Any], attrs: dict[str, Any]) -> Primitive:
        primitive = super().add(op, inputs, attrs)
        operands = primitive.inputs
        if op not in _NEVER_WIDENED:
            operands = [emit.cast(x, _WIDER.get(x.dtype, x.dtype)) for x in operands]
        results = TRANSLATIONS.apply(primitive, operands)
        primitive.outputs = [emit.cast(y, due.dtype) for y, due in zip(results, primitive.outputs, strict=True)]
        return primitive

    def tensor_of(self, value: Value) -> Tensor:
        tensor = self.argument(primitive_type(value), value.shape)
        tensor.constant = value.constant
        if tensor.constant is None and (data := known(value)) is not None:
            tensor.constant = Constant.of(data, value.dtype)
        self._values[tensor] = value
        return tensor

    def value_of(self, tensor: Tensor) -> Value:
        if tensor not in self._values:
            assert tensor.constant is not None
            self._operators.append(Node.const(tensor.constant, self._new_value("const")))
            self._values[tensor] = self._operators[-1].output
        value = self._values[tensor]
        if value.origin is None and value.constant is None:
            value.shape = tensor.shape  # a lowering may know more than the shape rule did
        return value

    def add_operator(self, op: str, operands: Sequence[Tensor], count: int, options: dict[str, Any]) -> list[Tensor]:
        require_kernel(op, operands)
        definition = DEFINITIONS[op]
        inputs: list[Value | None] = [self.value_of(x) for x in operands]
        outputs = [self._new_value(op.lower(), index) for index in range(count)]
        node = Node(op, inputs, outputs, definition.options and definition.options(**options))
        dtypes = definition.dtype(node)
        for index, value in enumerate(outputs):
            value.dtype = dtypes if dtypes is None or isinstance(dtypes, DType) else dtypes[index]
        infer_outputs(node, definition)
        self._operators.append(node)
        return [self.tensor_of(value) for value in outputs]

    def _new_value(self, kind: str, index: int = 0) -> Value:
        name = f"{self._name}/{kind}_{len(self._operators)}"
        return Value(f"{name}:{index}" if index else name)

    def finish(self, results: Sequence[Tensor], outputs: Sequence[Value]) -> list[Node]:
        """Returns the new nodes, which now put each result into the old node's output."""
        renamed: dict[Value, Value] = {}
        for result, output in zip(results, outputs, strict=True):
            if result.dtype is not output.dtype:
                raise UnsupportedError(f"no lowering that gives {output.dtype}")
            value = self.value_of(result)
            if value in renamed or value.producer not in self._operators:
                value = self.value_of(builtin("RESHAPE", result, emit.shape_of(result)))
            renamed[value] = output
        for value, output in renamed.items():
            output.shape = output.shape if value.shape is None else value.shape
            output.contents = value.contents
        for node in self._operators:
            node.inputs = [renamed.get(value, value) for value in node.operands]
            node.outputs = [renamed.get(value, value) for value in node.outputs]
        return self._operators


def _scope() -> BuiltinScope:
    scope = current()
    assert isinstance(scope, BuiltinScope)
    return scope


def builtin_results(count: int, op: str, /, *operands: Tensor, **options: Any) -> list[Tensor]:
    """Adds a builtin operator with `count` outputs. The keywords are the fields of its options."""
    return _scope().add_operator(op, operands, count, options)


def builtin(op: str, /, *operands: Tensor, **options: Any) -> Tensor:
    """Adds a builtin operator with one output."""
    return builtin_results(1, op, *operands, **options)[0]


class Maker(NamedTuple):
    node: Node
    operands: list[Tensor]


def made_by(tensor: Tensor, *ops: str) -> Maker | None:
    """Returns the node that computes the tensor, if it is among `ops` and the file did not have it."""
    scope = _scope()
    node = scope.value_of(tensor).producer
    if node is None or node.op not in ops or node.position is not None:
        return None
    return Maker(node, [scope.tensor_of(value) for value in node.operands])


def fixed(operand: Tensor, name: str) -> list[int]:
    """Returns the entries of an operand that the builtin takes as an option."""
    data = operand.known()
    if data is None:
        raise UnsupportedError(f"its {name} must be a constant")
    return [int(entry) for entry in data.flat]


def as_int32(operand: Tensor) -> Tensor:
    """Returns sizes or positions in the one type that every kernel takes. One beyond that type stays out of range."""
    if operand.dtype is DType.INT64:
        operand = emit.clip(operand, *DType.INT32.limits)
    return emit.cast(operand, DType.INT32)
