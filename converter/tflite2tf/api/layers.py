"""The table of `inspect --layers`."""

from typing import Any

from tflite2tf.analyses.costs import Cost, Costs, total
from tflite2tf.api.arguments import model_of
from tflite2tf.cards import plain_shape
from tflite2tf.containers import Source
from tflite2tf.errors import ShapeError
from tflite2tf.ir import Graph, Model, dims
from tflite2tf.ir.copying import copy_model
from tflite2tf.passes.shape_inference import infer_shapes


def layers(model: Source | Model, *, member: str | None = None) -> dict[str, Any]:
    """Returns for each signature a row for each operator, and the totals."""
    model = _at_default_sizes(model_of(model, member))
    costs = Costs(model)
    return {
        key: {
            "inputs": {name: plain_shape(value.shape) for name, value in signature.inputs.items()},
            **_table(signature.graph, costs.of(signature.graph)),
        }
        for key, signature in model.signatures.items()
    }


def _at_default_sizes(model: Model) -> Model:
    """Free sizes become those that LiteRT allocates at first, if the model can take them."""
    fixed = copy_model(model)
    for value in (value for signature in fixed.signatures.values() for value in signature.graph.inputs):
        if value.origin and not dims.is_static(value.shape) and value.rank == len(value.origin.default_shape):
            value.shape = value.origin.default_shape
    try:
        return infer_shapes(fixed)
    except ShapeError:
        return model


def _table(graph: Graph, costs: list[Cost]) -> dict[str, Any]:
    numbers = {value: f"%{number}" for number, value in enumerate(graph.values())}
    computed = {*graph.inputs, *(value for cost in costs for value in cost.node.outputs)}
    rows = [
        {
            "tensor": numbers[node.output] if node.outputs else None,
            "name": node.output.name if node.outputs else "",
            "operator": node.custom_code or node.op,
            "inputs": [plain_shape(value.shape) for value in node.operands if value in computed],
            "outputs": [plain_shape(value.shape) for value in node.outputs],
            "dtype": str(node.output.dtype or "?") if node.outputs else None,
            "parameters": sum(constant.size for constant in parameters),
            "multiply_adds": multiply_adds,
            "live_bytes": live_bytes,
            "has_unknown_sizes": has_unknown_sizes,
        }
        for node, parameters, multiply_adds, live_bytes, has_unknown_sizes in costs
    ]
    peak = max(range(len(costs)), key=lambda row: costs[row].live_bytes, default=None)
    weights = {constant for cost in costs for constant in cost.parameters}
    return {
        "layers": rows,
        "parameters": sum(constant.size for constant in weights),
        "multiply_adds": total(cost.multiply_adds or 0 for cost in costs),
        "peak_bytes": 0 if peak is None else costs[peak].live_bytes,
        "peak_layer": peak,
        "has_unknown_sizes": any(cost.has_unknown_sizes or cost.multiply_adds is None for cost in costs),
    }
