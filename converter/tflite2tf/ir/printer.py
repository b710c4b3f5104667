"""The op graph as text."""

from collections.abc import Iterable, Iterator, Mapping

from tflite2tf.ir.constant import Constant
from tflite2tf.ir.dims import format_shape
from tflite2tf.ir.graph import Graph, Node, Value
from tflite2tf.ir.model import Model
from tflite2tf.text.quoting import printable, quoted

_MOST_PRINTED_ELEMENTS = 8


def format_type(value: Value) -> str:
    quantization = f" ({value.quantization})" if value.is_quantized else ""
    return f"{value.dtype or '?'}{format_shape(value.shape)}{quantization}"


def format_model(model: Model, names: Mapping[str, str] | None = None) -> str:
    """`names` has what to print in place of some tensors' names."""
    numbers = {graph: number for number, graph in enumerate(model.graphs)}
    return "\n".join(line for graph in model.graphs for line in _graph_lines(graph, numbers, names or {}))


def _graph_lines(graph: Graph, graph_numbers: dict[Graph, int], names: Mapping[str, str]) -> Iterator[str]:
    numbers = {value: number for number, value in enumerate(graph.values())}

    def references(values: Iterable[Value | None]) -> str:
        return ", ".join("_" if value is None else f"%{numbers.get(value, '?')}" for value in values)

    def described(value: Value) -> str:
        return f"{format_type(value)}  {quoted(names.get(value.name, value.name))}"

    yield f"graph {graph_numbers[graph]} {quoted(graph.name)}"
    for role, values in (("input", graph.inputs), ("variable", graph.variables)):
        for value in values:
            yield f"  %{numbers[value]} = {role} : {described(value)}"
    for node in graph.nodes:
        arguments = [references(node.inputs), *_options(node), *(f"graph {graph_numbers[g]}" for g in node.graphs)]
        call = f"{node.label}({', '.join(filter(None, arguments))})"
        types = ", ".join(map(described, node.outputs))
        yield f"  {references(node.outputs)} = {call} : {types}" if node.outputs else f"  {call}"
    yield f"  return {references(graph.outputs)}"


def _options(node: Node) -> list[str]:
    options = node.options
    if isinstance(options, Constant):
        return [printable(str(options.numpy().tolist()))] if 0 < options.size <= _MOST_PRINTED_ELEMENTS else []
    if not hasattr(options, "_asdict"):
        return []
    return [
        printable(f"{name}={' '.join(str(value).split())}")
        for name, value in options._asdict().items()
        if value != options._field_defaults.get(name)
    ]
