"""Replaces what can be computed now by constants: static shape arithmetic, and operators on weights.

>>> model = parse('''
... x = input float32[2,3]
... size = SHAPE(x, out_type=int32)
... double = MUL(size, [2, 1])
... y = FILL(double, 1.5)
... ''')
>>> operators(remove_dead_nodes(fold_constants(model)))
[]
"""

import math
from collections.abc import Hashable

import numpy as np

from tflite2tf.ir import Array, Constant, DType, Graph, Model, Node, dims
from tflite2tf.ir.constant import Derivation
from tflite2tf.limits import MOST_DEFERRED_STEPS, MOST_FOLDED_ELEMENTS, MOST_FOLDED_ELEMENTS_IN_ALL
from tflite2tf.ops import OpDef, definition_of
from tflite2tf.ops.rules import known
from tflite2tf.ops.traits import Axes, Values

_ARITHMETIC = ("ADD", "SUB", "MUL", "DIV", "NEG")


def fold_constants(model: Model, *, weights: bool = True) -> Model:
    """Needs types and shapes. Weights that are only rearranged stay lazy, and shared weights stay shared.

    Without `weights`, only integer arithmetic is folded, and float16 and sparse weights stay as they are stored.
    """
    deferred: dict[Hashable, Constant] = {}
    room = MOST_FOLDED_ELEMENTS_IN_ALL  # computed constants are held in memory and written to the export
    for graph in model.graphs:
        _note_folded_axes(graph)
        room = _fold_graph(graph, deferred, weights, room)
    return model


def _note_folded_axes(graph: Graph) -> None:
    queries = [
        node for node in graph.nodes if node.op == "SHAPE" and node.input(0).shape and not node.input(0).constant
    ]
    if not queries:
        return
    for node in queries:
        value = node.input(0)
        axes = np.arange(value.rank or 0)
        read = {int(axis) for reader in node.output.readers for axis in _entries_read(reader, axes).flat}
        value.folded_axes |= set(axes.tolist()) if node.output in graph.outputs else read
    # A tensor that was computed for its shape alone is about to go, and then only its operands can be checked.
    unneeded = set(queries)
    for node in reversed(graph.nodes):
        is_unneeded = all(v not in graph.outputs and v.is_read_only_by(unneeded) for v in node.outputs)
        if is_unneeded and any(value.folded_axes and dims.is_static(value.shape) for value in node.outputs):
            unneeded.add(node)
            for value in node.operands:
                value.folded_axes = frozenset(range(value.rank or 0))


def _entries_read(reader: Node, entries: Array) -> Array:
    """Those of its first operand that a slice or a gather picks; for any other operator, all."""
    definition, settings = definition_of(reader), [known(value) for value in reader.operands[1:]]
    picks = definition and definition.traits.values is Values.COPIED and definition.traits.axes is Axes.OWN_RULE
    if definition and definition.fold and picks and all(setting is not None for setting in settings):
        picked = definition.fold(reader, entries, *settings) if reader.input(0).shape == entries.shape else None
        return entries if picked is None else np.asarray(picked)
    return entries


def _fold_graph(graph: Graph, deferred: dict[Hashable, Constant], weights: bool, room: int) -> int:
    """Returns the room that is left."""
    nodes: list[Node] = []
    for node in graph.nodes:
        is_eligible = weights or all(value.dtype in (DType.INT32, DType.INT64) for value in node.outputs)
        definition = definition_of(node) if is_eligible else None
        constants = definition and _folded(node, definition, deferred, room)
        if constants and not any(value.referent for value in node.outputs):
            if node.op in _ARITHMETIC and node.output.dtype is DType.FLOAT32:
                _remember_operands(constants[0], node)
            nodes += map(Node.const, constants, node.outputs)
            room -= sum(constant.size for constant in constants if not constant.steps)
        else:
            nodes.append(node)
    graph.nodes = nodes
    return room


def _remember_operands(result: Constant, node: Node) -> None:
    """Lets `update` find its way back from a weight such as a normalization's scale over its deviation."""
    operands = [value.constant for value in node.operands if value.constant]
    ancestors = list(operands)
    for ancestor in ancestors:
        if len(ancestors) > MOST_DEFERRED_STEPS:
            return
        ancestors += ancestor.derivation.sources if ancestor.derivation else ()
    definition = definition_of(node)
    assert definition is not None and definition.fold is not None
    fold = definition.fold

    def compute(*arrays: Array) -> Array:
        found = fold(node, *(array.astype(np.float32) for array in arrays))
        return np.full(result.shape, np.nan, np.float32) if found is None else np.reshape(found, result.shape)

    if len(operands) == len(node.operands):
        result.derivation = Derivation(compute, tuple(operands))


def _folded(node: Node, definition: OpDef, deferred: dict[Hashable, Constant], room: int) -> list[Constant] | None:
    # Folding one of several uses would store the weights twice, and let them train apart.
    is_rearranging = definition.folds_lazily and node.op not in ("DEQUANTIZE", "DENSIFY")
    is_shared = is_rearranging and node.input(0).only_reader is None
    if is_shared and node.output.dtype is DType.FLOAT32:
        return None
    # A small weight is still made from what the file stores, by which `update` finds the way back.
    source = node.input(0).constant if definition.folds_lazily and node.output.dtype is DType.FLOAT32 else None
    is_weight = source and source.dtype.is_float and source.steps < MOST_DEFERRED_STEPS
    is_weight = is_weight and all(value.constant for value in node.operands)
    if not is_weight and all(value.contents is not None and known(value) is not None for value in node.outputs):
        return [Constant.of(value.contents, value.dtype) for value in node.outputs]
    if not definition.fold:
        return None
    operands = [value.constant for value in node.operands if value.constant]
    shapes = [value.shape for value in node.outputs if dims.is_static(value.shape)]
    if len(operands) < len(node.operands) or len(shapes) < len(node.outputs):
        return None
    if definition.folds_lazily:
        # Dequantizing would store the weights wider.
        if node.input(0).dtype != node.output.dtype and not operands[0].dtype.is_float:
            return None
        if is_shared:
            return None
        if max(operand.steps for operand in operands) >= MOST_DEFERRED_STEPS:
            return None
        key = (node.op, shapes[0], operands[0], *(operand.numpy().tobytes() for operand in operands[1:]))
        return [deferred.setdefault(key, _deferred(node, definition, operands, shapes[0]))]
    if any(value.is_quantized for value in (*node.operands, *node.outputs)):
        return None
    if max(map(math.prod, (*shapes, *(operand.shape for operand in operands)))) > min(MOST_FOLDED_ELEMENTS, room):
        return None
    results = definition.fold(node, *(operand.numpy() for operand in operands))
    if results is None:
        return None
    arrays = results if isinstance(results, list) else [results]
    return [Constant.of(np.reshape(a, shape), value.dtype) for a, shape, value in zip(arrays, shapes, node.outputs)]


def _deferred(node: Node, definition: OpDef, operands: list[Constant], shape: tuple[int, ...]) -> Constant:
    fold, dtype = definition.fold, node.output.dtype
    assert fold is not None and dtype is not None
    weights, *settings = operands  # `update` traces the sources of a constant, and a permutation is no weight
    arrays = [setting.numpy() for setting in settings]
    return Constant.derived(dtype, shape, lambda data: np.asarray(fold(node, data, *arrays)), weights)
