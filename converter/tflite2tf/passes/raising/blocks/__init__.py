"""Finds what a model repeats, so that a generator of source can write it once.

>>> model = parse('''
... x = input float32[4]
... a = SIN(x)
... b = COS(a)
... c = EXP(b)
... d = ADD(x, c)
... e = SIN(d)
... f = COS(e)
... g = EXP(f)
... h = ADD(g, d)
... y = NEG(h)
... ''')
>>> uses = [node.use for node in find_blocks(model).graphs[0].nodes]
>>> [use and use.block.name for use in dict.fromkeys(uses)]
['ResidualBlock', 'ResidualBlock', None]

The pass only reorders nodes and marks them, so a wrong guess makes the source less tidy and cannot change a result.
It has two accounts of the blocks: that of the scopes in tensors' names, and that of the graph's structure.
"""

from collections import Counter
from collections.abc import Hashable, Sequence

from tflite2tf.analyses.effects import has_effects
from tflite2tf.analyses.tensor_names import torch_scopes
from tflite2tf.ir import Graph, Model, Node
from tflite2tf.ir.blocks import Block, Use
from tflite2tf.ops import traits_of
from tflite2tf.passes.raising.blocks.flow import Flow
from tflite2tf.passes.raising.blocks.parts import Part, all_parts
from tflite2tf.passes.raising.blocks.ranges import add_placeholders
from tflite2tf.passes.raising.blocks.regions import with_regions
from tflite2tf.passes.raising.blocks.repeats import repeated_parts
from tflite2tf.passes.raising.blocks.scopes import name_layers, parts_by_scopes
from tflite2tf.passes.raising.blocks.titles import give_roles, title_of
from tflite2tf.passes.rewriting.nodes import entry_graphs


def find_blocks(model: Model) -> Model:
    """Sets each node's `layer_name`, `use` and `role`. A graph without repetition keeps its order."""
    for graph in entry_graphs(model):
        flow = Flow(model, graph)
        paths = name_layers(model, flow)
        if any(has_effects(node, {}) for node in graph.nodes):  # which would have to keep their order
            continue
        by_structure = repeated_parts(with_regions(flow))
        by_names = parts_by_scopes(flow, paths)
        needed = _layers_in_blocks(by_structure)
        if any(map(torch_scopes, flow.layers)):
            needed //= 2  # PyTorch's names also tell the classes, which is worth more
        parts = by_names if _layers_in_blocks(by_names) >= max(needed, 1) else by_structure
        if any(part.children for part in parts):
            _reorder(graph, flow)
            _mark(parts, None, {})
            add_placeholders(graph)
    return model


def _layers_in_blocks(parts: Sequence[Part]) -> int:
    """Counts the layers that lie in a use of a block, of which some other use has the same layers."""
    kinds = {
        part: (part.token, *(node.op for node in part.nodes if traits_of(node).product))
        for part in all_parts(parts)
        if part.children
    }
    uses = Counter(kinds.values())

    def count(parts: Sequence[Part]) -> int:
        return sum(part.layers if uses[kinds[part]] > 1 else count(part.children) for part in parts if part.children)

    return count(parts)


def _reorder(graph: Graph, flow: Flow) -> None:
    graph.nodes = [*(node for node in graph.nodes if node.op == "Const"), *flow.order]
    for node in flow.order:
        if _is_commutative(node):  # so that the shortcut comes first in all uses
            node.inputs = [*sorted(node.operands, key=lambda value: flow.depth(value.producer))]


def _is_commutative(node: Node) -> bool:
    if node.op not in ("ADD", "MUL"):
        return False
    a, b = node.operands
    return a.constant is None and b.constant is None and a.shape == b.shape


def _mark(parts: Sequence[Part], parent: Use | None, blocks: dict[Hashable, Block]) -> None:
    for part in parts:
        if not part.children:
            for node in part.nodes:
                node.use = parent
            continue
        if part.token not in blocks:
            blocks[part.token] = Block(part.class_name or title_of(part), is_told=bool(part.class_name))
        _mark(part.children, Use(blocks[part.token], parent), blocks)
        give_roles(part)
