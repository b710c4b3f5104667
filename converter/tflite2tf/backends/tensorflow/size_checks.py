"""A loaded signature does not check the shapes that it is given, so the graph checks those that it relies on."""

from collections.abc import Mapping

from tflite2tf.ir import Shape
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Scope, Tensor


def insert_size_checks(scope: Scope, first: int, shapes: Mapping[Tensor, Shape]) -> list[Primitive]:
    """Puts an EnsureShape before the readers of each tensor, among the nodes from `first` on.

    Returns the checks of tensors that nothing reads, which must be made to run in another way.
    """
    nodes, scope.nodes = scope.nodes[first:], scope.nodes[:first]
    checked: dict[Tensor, Tensor] = {}

    def check(tensor: Tensor) -> Tensor:
        if tensor not in checked:
            scope.label = tensor.node.label
            checked[tensor] = emit.op("EnsureShape", tensor, shape=shapes[tensor], out_shape=tensor.shape)
        return checked[tensor]

    for node in nodes:
        node.inputs = [check(tensor) if tensor in shapes else tensor for tensor in node.inputs]
        scope.nodes.append(node)
    return [check(tensor).node for tensor in shapes if tensor not in checked]
