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

from collections.abc import Hashable, Sequence

from tflite2tf.analyses.effects import has_effects
from tflite2tf.analyses.tensor_names import torch_scopes
from tflite2tf.ir import Graph, Model, Node
from tflite2tf.ir.blocks import Block, Use
from tflite2tf.passes.raising.blocks.flow import Flow
from tflite2tf.passes.raising.blocks.parts import Part, all_parts
from tflite2tf.passes.raising.blocks.ranges import add_placeholders
from tflite2tf.passes.raising.blocks.regions import with_regions
from tflite2tf.passes.raising.blocks.repeats import repeated_parts
from tflite2tf.passes.raising.blocks.scopes import name_layers, parts_by_scopes
from tflite2tf.passes.raising.blocks.titles import give_roles, title_of
from tflite2tf.passes.rewriting.nodes import entry_graphs

# How much longer the source may be for the sake of the original's names.
_FOR_SCOPES = 1.2
_FOR_CLASSES = 2  # which PyTorch's scopes also tell


def find_blocks(model: Model) -> Model:
    """Sets each node's `layer_name`, `use` and `role`. A graph without repetition keeps its order."""
    for graph in entry_graphs(model):
        flow = Flow(model, graph)
        paths = name_layers(model, flow)
        if any(has_effects(node, {}) for node in graph.nodes):  # which would have to keep their order
            continue
        by_structure = repeated_parts(with_regions(flow))
        by_names = parts_by_scopes(flow, paths)
        allowance = _FOR_CLASSES if any(map(torch_scopes, flow.layers)) else _FOR_SCOPES
        are_names_better = _written_size(by_names) <= allowance * _written_size(by_structure)
        parts = by_names if are_names_better and any(part.children for part in by_names) else by_structure
        if any(part.children for part in parts):
            _reorder(graph, flow)
            _mark(parts, None, {})
            add_placeholders(graph)
    return model


def _written_size(parts: Sequence[Part]) -> int:
    """Estimates the lines of the source, in which only uses with the very same steps share a definition."""
    forms: dict[Part, int] = {}
    numbers: dict[Hashable, int] = {}
    for part in reversed(list(all_parts(parts))):  # each after those that it holds
        forms[part] = numbers.setdefault((part.token, *map(forms.__getitem__, part.children)), len(numbers))
    sizes = {form: len(part.children) + 2 for part, form in forms.items() if part.children}
    return len(parts) + sum(sizes.values())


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
