"""Rewrites that keep a float model's meaning, and give it the form that quantizes best."""

import numpy as np

from tflite2tf.analyses.stored_values import stored_identity, stored_reals, stored_source
from tflite2tf.ir import Constant, DType, Model, Node, dims
from tflite2tf.ops import traits_of
from tflite2tf.ops.arithmetic import MulOptions
from tflite2tf.ops.matmul import FullyConnectedOptions
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.loop_constants import inline_loop_constants
from tflite2tf.passes.pipeline import infer_types, inline
from tflite2tf.passes.rewriting.nodes import NodeList

_FUSABLE = ("RELU", "RELU6", "RELU_N1_TO_1")
_FUSING = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "SUB", "MUL")


def with_reachable_weights(model: Model) -> Model:
    """Moves weights into the loops that use them, and makes layers of products with a stored matrix."""
    inline_loop_constants(model, weights_too=True)
    matrices: dict[object, Constant] = {}
    for graph in model.graphs:
        nodes = NodeList()
        for node in graph.nodes:
            if node.op == "BATCH_MATMUL":
                _as_dense(node, nodes, matrices)
            nodes.append(node)
        graph.nodes = list(nodes)
    return infer_types(remove_dead_nodes(model))


def for_integers(model: Model) -> Model:
    """Also opens composites, fuses activations, and spells operators that lack an integer kernel with a MUL."""
    with_reachable_weights(inline(model))
    for graph in model.graphs:
        nodes = NodeList()
        for node in graph.nodes:
            if not node.outputs or node.output.dtype is not DType.FLOAT32:
                nodes.append(node)
            elif not _fuse(node):
                _as_multiplication(node, nodes)
                nodes.append(node)
        graph.nodes = list(nodes)
    return infer_types(remove_dead_nodes(model))


def _as_dense(node: Node, nodes: NodeList, matrices: dict[object, Constant]) -> None:
    """FULLY_CONNECTED has a scale for each output, where BATCH_MATMUL has one for all."""
    x, weights = node.operands
    source = stored_source(weights)
    if source is None or source.is_quantized or x.dtype is not DType.FLOAT32 or node.options.adj_x:
        return
    if not dims.is_static(weights.shape) or set(weights.shape[:-2]) - {1} or x.rank != node.output.rank or not x.rank:
        return
    key = stored_identity(weights), node.options.adj_y
    if key not in matrices:
        matrix = stored_reals(weights).reshape(weights.shape[-2:])
        matrices[key] = Constant.of(matrix if node.options.adj_y else matrix.T)
    stored = nodes.constant(matrices[key], DType.FLOAT32, weights.name)
    node.become("FULLY_CONNECTED", [x, stored, None], FullyConnectedOptions(keep_num_dims=True))


def _fuse(node: Node) -> bool:
    """Makes an activation part of the operator before it, which saves a rounding. Returns whether it has."""
    if node.op not in _FUSABLE or node.graph is None:
        return False
    source = node.input(0)
    before = source.producer
    if before is None or before.op not in _FUSING or before.options.fused_activation_function != "NONE":
        return False
    if source.only_reader is not node or source in node.graph.outputs or source.referent is not None:
        return False
    assert traits_of(before).fuses_clamp
    before.options = before.options._replace(fused_activation_function=node.op)
    before.outputs[0] = node.output
    return True


def _as_multiplication(node: Node, nodes: NodeList) -> None:
    if node.op == "SQUARE":
        node.become("MUL", node.inputs * 2, MulOptions())
    elif node.op == "NEG" and not stored_source(node.input(0)):
        node.become("MUL", [node.input(0), nodes.constant(-1, DType.FLOAT32, "minus_one")], MulOptions())
    elif node.op == "DIV" and stored_source(node.input(1)) and (divisor := stored_reals(node.input(1))).all():
        with np.errstate(over="ignore"):
            factor = nodes.constant(1 / divisor, DType.FLOAT32, f"{node.input(1).name}/inverse")
        node.become("MUL", [node.input(0), factor], MulOptions(node.options.fused_activation_function))
