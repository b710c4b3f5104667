"""Reducing a window that slides along every axis, one axis after the other."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.padding import spread
from tflite2tf.lowering.registry import lowers, no_exact_lowering
from tflite2tf.ops.window_reduction import WindowAxis, window_axes

# The op that reduces an axis, and the one that combines two tensors.
_REDUCERS = {
    "ADD": ("Sum", "AddV2"),
    "MUL": ("Prod", "Mul"),
    "MAXIMUM": ("Max", "Maximum"),
    "MINIMUM": ("Min", "Minimum"),
    "ALL": ("All", "LogicalAnd"),
    "ANY": ("Any", "LogicalOr"),
}
_SYNONYMS = {"MULTIPLY": "MUL", "AND": "ALL", "OR": "ANY"}
_ON_BOOLEANS = {"ADD": "ANY", "MAXIMUM": "ANY", "MUL": "ALL", "MINIMUM": "ALL"}


def body_function(node: Node) -> str:
    """LiteRT does not run a StableHLO body, but goes by the name of its one operator. An empty body is "UPDATE"."""
    names = [inner.op for graph in node.graphs for inner in graph.nodes if inner.op != "Const"]
    if len(node.graphs) != 1 or len(names) > 1:
        raise UnsupportedError("a body that is not one operator, which LiteRT rejects")
    name = names[0].removeprefix("STABLEHLO_").removeprefix("LOGICAL_") if names else "UPDATE"
    return _SYNONYMS.get(name, name)


def require_unscaled_arithmetic(node: Node, function: str) -> None:
    if function in ("ADD", "MUL") and node.input(0).is_quantized:
        raise no_exact_lowering(f"{function} of quantized values, whose scale LiteRT ignores")


def _reduce_axis(name: str, x: Tensor, position: int, axis: WindowAxis) -> Tensor:
    starts = emit.maximum(emit.size(x, position) - axis.span + 1, 0)
    firsts = emit.arange((starts + axis.stride - 1) // axis.stride) * axis.stride
    windows = emit.gather(x, emit.expand_dims(firsts, 1) + emit.arange(axis.size) * axis.dilation, position)
    return emit.reduction(name, windows, [position + 1])


@lowers("REDUCE_WINDOW STABLEHLO_REDUCE_WINDOW", moves_codes=True)
def _reduce_window(node: Node, x: Tensor, initial: Tensor, *window: Tensor) -> Tensor:
    axes, dtype = window_axes(node), x.dtype
    function = node.options.reduce_function if node.op == "REDUCE_WINDOW" else body_function(node)
    if axes is None:
        raise UnsupportedError("a window that is not constant, which LiteRT rejects")
    if function not in _REDUCERS:
        raise UnsupportedError(f"reducing with {function}, which LiteRT rejects")
    require_unscaled_arithmetic(node, function)
    function = _ON_BOOLEANS.get(function, function) if dtype is DType.BOOL else function
    if function in ("ALL", "ANY"):
        x, initial = emit.cast(x, DType.BOOL), emit.cast(initial, DType.BOOL)
    reducer, combiner = _REDUCERS[function]
    x = spread(x, initial, [(axis.step, axis.low, axis.high) for axis in axes])
    for position, axis in enumerate(axes):
        if axis.size > 1 or axis.stride > 1:
            x = _reduce_axis(reducer, x, position, axis)
    return emit.cast(emit.op(combiner, x, emit.scalar(initial)), dtype)
