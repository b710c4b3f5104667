"""Turns a graph of primitives into one of ONNX nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tflite2tf.backends.onnx.graph.complex_numbers import COMPONENTS
from tflite2tf.backends.onnx.primitives.registry import apply
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType, Node, Shape
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Function, Primitive, Scope, Tensor, current

_NATIVE = "_Native"


def deferred(
    function: Callable[..., Tensor | Sequence[Tensor]],
    operands: Sequence[Tensor | None],
    results: Sequence[tuple[DType, Shape]],
) -> list[Tensor]:
    """Among primitives, a place for a function of the operands that adds ONNX nodes itself."""
    scope = current()

    def call(inputs: Sequence[Tensor]) -> list[Tensor]:
        remaining = iter(inputs)
        made = function(*(operand and next(remaining) for operand in operands))
        return [made] if isinstance(made, Tensor) else list(made)

    node = Primitive(scope, _NATIVE, [scope.local(x) for x in operands if x], {"call": call})
    node.outputs = [Tensor(node, index, dtype, shape) for index, (dtype, shape) in enumerate(results)]
    scope.nodes.append(node)
    return node.outputs


class OnnxScope(Scope):
    """A graph of ONNX nodes. A primitive that is added to it is translated at once."""

    def __init__(self, parent: Scope | None = None, file_bytes: int | None = None) -> None:
        super().__init__(parent, file_bytes)
        shared = parent if isinstance(parent, OnnxScope) else None
        self.operators: dict[Primitive, Node] = shared.operators if shared else {}  # that each primitive came from
        self.problems: dict[str, None] = shared.problems if shared else {}

    def local(self, tensor: Tensor) -> Tensor:
        return tensor  # a subgraph sees the graphs around it

    def add(self, op: str, inputs: Sequence[Any], attrs: dict[str, Any]) -> Primitive:
        primitive = super().add(op, inputs, attrs)
        self.nodes.pop()
        primitive.outputs = _translated(primitive, primitive.inputs)
        return primitive

    def translate(self, primitives: Iterable[Primitive], tensors: dict[Tensor, Tensor]) -> None:
        """Adds the counterpart of each output to `tensors`. What is refused is noted, and the walk goes on."""
        for primitive in primitives:
            self.label = primitive.label
            try:
                results = _translated(primitive, [tensors[x] for x in primitive.inputs])
            except UnsupportedError as error:
                self.problems[f"{self.operators[primitive].place}: {error}"] = None
                results = [self.argument(y.dtype, y.shape) for y in primitive.outputs]
            tensors.update(zip(primitive.outputs, results, strict=True))
            if primitive.is_labelled and not (maker := before_transpose(results[0]).node).is_labelled:
                maker.set_label(primitive.label)


def before_transpose(x: Tensor) -> Tensor:
    return x.node.inputs[0] if x.node.op == "Transpose" else x


def _translated(primitive: Primitive, inputs: list[Tensor]) -> list[Tensor]:
    if primitive.op == "Const":
        return [_constant(primitive)]
    if primitive.op == _NATIVE:
        results: list[Tensor] = primitive.attrs["call"](inputs)
    elif any(x.dtype in COMPONENTS for x in (*inputs, *primitive.outputs)):
        from tflite2tf.backends.onnx.primitives.spectral import apply_to_complex

        results = apply_to_complex(primitive, inputs)
    else:
        results = apply(primitive, inputs)
    for known, result in zip(primitive.outputs, results, strict=True):
        if known.dtype is not DType.VARIANT:
            assert result.dtype is known.dtype, f"{primitive.op} gives {result.dtype}, not {known.dtype}"
            emit.shaped(result, known.shape)
    return results


def _require_text(constant: Constant) -> None:
    try:
        b"\n".join(constant.numpy().flat).decode()
    except UnicodeDecodeError:
        raise UnsupportedError("ONNX's strings are UTF-8 text, and a constant holds other bytes") from None


def _constant(primitive: Primitive) -> Tensor:
    constant = primitive.attrs["value"]
    if constant.is_small and not primitive.weight and constant.dtype is not DType.STRING:
        return emit.constant(constant.numpy())
    if constant.dtype is DType.STRING:
        _require_text(constant)
    result = current().constant(constant)
    result.node.weight = primitive.weight
    return result


def inline(function: Function, arguments: Sequence[Tensor], wanted: Sequence[Tensor]) -> list[Tensor]:
    """Translates, into the current graph, as much of a function as the wanted tensors need."""
    scope, tensors = current(), dict(zip(function.arguments, arguments))
    assert isinstance(scope, OnnxScope)
    scope.translate(needed(function.scope, wanted), tensors)
    return [tensors[x] for x in wanted]


def needed(scope: Scope, wanted: Iterable[Tensor]) -> list[Primitive]:
    live = {x.node for x in wanted}
    for node in reversed(scope.nodes):
        if node in live:
            live.update(x.node for x in node.inputs)
    return [node for node in scope.nodes if node in live]
