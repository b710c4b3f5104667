"""Moves the caches that `odml.update_kv_cache` hides into variables, which `--state` and `--batch` then treat as usual.

Each node comes to read its layer's keys and values, which all signatures share, and a first position of its own; and
its results are assigned to those three.
"""

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Graph, Model, Node, Value, dims
from tflite2tf.ops.language_models import INTERNAL_CACHE
from tflite2tf.ops.state import VarHandleOptions
from tflite2tf.passes.rewriting.nodes import NodeList, entry_graphs


def expose_caches(model: Model) -> Model:
    slots: dict[str, Value] = {}
    entries = entry_graphs(model)
    for graph in model.graphs:
        nodes, layers = NodeList(), set[int]()
        for node in graph.nodes:
            if node.kind != INTERNAL_CACHE:
                nodes.append(node)
                continue
            layer = max(node.options.layer_index, 0)
            if layer in layers or graph not in entries:
                raise UnsupportedError(f"{node.place}: it updates layer {layer} again, or inside control flow")
            layers.add(layer)
            _expose(node, _slots_of(node, layer, entries.index(graph), slots), nodes)
        graph.nodes = list(nodes)
    setup = _zeroing(list(slots.values()))
    model.graphs.append(setup)
    for graph in entries:
        graph.nodes.insert(0, Node("CALL_ONCE", [], [], graphs=(setup,)))
    return model


def _slots_of(node: Node, layer: int, entry: int, slots: dict[str, Value]) -> list[Value]:
    shape = node.output.shape and (1, *node.output.shape[1:])
    if not dims.is_static(shape) or dims.conflict((node.output.shape or shape)[0], 1):
        raise UnsupportedError(f"{node.place}: LiteRT's cache has one row, and fixed sizes")
    wanted = [Value(f"{kind}_cache_{layer}", DType.FLOAT32, shape) for kind in ("key", "value")]
    wanted.append(Value(f"first_position_{entry}_{layer}", DType.INT32, (1,)))
    found = [slots.setdefault(slot.name, slot) for slot in wanted]
    if found[0].shape != shape:
        raise UnsupportedError(f"{node.place}: another signature gives the cache of layer {layer} another shape")
    return found


def _handle(nodes: NodeList, slot: Value) -> Value:
    handle = Value(f"{slot.name}/handle", DType.RESOURCE, (), referent=slot)
    nodes.append(Node("VAR_HANDLE", [], [handle], VarHandleOptions(shared_name=slot.name)))
    return handle


def _expose(node: Node, slots: list[Value], nodes: NodeList) -> None:
    handles = [_handle(nodes, slot) for slot in slots]
    for slot, handle in zip(slots, handles):
        node.inputs.append(nodes.op("READ_VARIABLE", handle, into=Value(f"{slot.name}/read", slot.dtype, slot.shape)))
    node.outputs.append(Value(f"{slots[-1].name}/next", DType.INT32, (1,)))
    node.imported_options = None
    nodes.append(node)
    nodes += [Node("ASSIGN_VARIABLE", [handle, result], []) for handle, result in zip(handles, node.outputs)]


def _zeroing(slots: list[Value]) -> Graph:
    nodes = NodeList()
    for slot in slots:
        assert slot.dtype is not None
        zero, shape = nodes.constant(np.zeros(()), slot.dtype, "zero"), nodes.constant(slot.shape, DType.INT32, "shape")
        zeros = nodes.op("FILL", shape, zero, into=Value(f"{slot.name}/zeros", slot.dtype, slot.shape))
        nodes.append(Node("ASSIGN_VARIABLE", [_handle(nodes, slot), zeros], []))
    return Graph("empty_caches", nodes=list(nodes))
