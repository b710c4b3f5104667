"""Gives inputs and outputs an axis of size 1 in front, which can then be followed as a batch of one."""

from dataclasses import replace

from tflite2tf.ir import DType, Model, Signature, Value, dims
from tflite2tf.ir.origins import BatchPosition
from tflite2tf.ops.layout import SqueezeOptions
from tflite2tf.passes.rebatching.plans import Plan
from tflite2tf.passes.rewriting.nodes import NodeList, uncompared


def add_front_axes(model: Model, signature: Signature, plan: Plan) -> None:
    graph = signature.graph
    inputs = [value for index, value in enumerate(graph.inputs) if index in plan.gaining]
    successors = dict(zip(signature.state_inputs.values(), signature.state_outputs.values()))
    outputs = [successors[value] for value in inputs if value in successors]
    if plan.outputs_gain:
        has_fixed_inputs = all(dims.is_static(value.shape) for value in graph.inputs)
        outputs += [value for value in graph.outputs if not (has_fixed_inputs and _has_free_length(value))]
    before, after = NodeList(), NodeList()
    gained = {value: _gained(value) for value in dict.fromkeys(outputs)}
    for value in inputs:
        wide = _gained(value)
        graph.replace_input(value, wide)
        if dims.is_static(value.shape):
            before.op("RESHAPE", wide, before.constant(value.shape, DType.INT32, "shape"), into=value)
        else:
            before.op("SQUEEZE", wide, options=SqueezeOptions((0,)), into=value)
    for value, wide in gained.items():
        if dims.is_static(wide.shape):
            after.op("RESHAPE", value, after.constant(wide.shape, DType.INT32, "shape"), into=wide)
        else:
            after.op("EXPAND_DIMS", value, after.constant(0, DType.INT32, "axis"), into=wide)
    for value in dict.fromkeys([*inputs, *outputs]):
        value.name, value.origin = f"{value.name}/row", uncompared(value.origin)
    for value, wide in gained.items():
        graph.replace_output(value, wide)
    graph.nodes = [*before, *graph.nodes, *after]


def _has_free_length(value: Value) -> bool:
    """With inputs of fixed sizes, such an output has as many entries as the data decides, so rows do not stack."""
    return bool(value.shape) and not dims.is_static((value.shape or ())[:1])


def _gained(value: Value) -> Value:
    origin = value.origin and value.origin._replace(batch=BatchPosition(0, is_added=True))
    shape = None if value.shape is None else (1, *value.shape)
    return replace(
        value, shape=shape, origin=origin, producer=None, contents=None, referent=None, folded_axes=frozenset()
    )
