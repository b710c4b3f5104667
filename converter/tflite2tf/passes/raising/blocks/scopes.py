"""The original's names for layers, and the blocks that the scopes in those names tell of.

Only the names of layers with weights are relied on. Converters give other results the names of their siblings, or of
their like in the first block. So any other node follows its name only where that agrees with a layer beside it.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby, takewhile
from typing import TypeAlias

from tflite2tf.analyses.tensor_names import Scope, Scopes, is_numbered_by_a_tool, torch_scopes
from tflite2tf.codegen.names import class_name
from tflite2tf.ir import Model, Node
from tflite2tf.passes.raising.blocks.flow import Flow
from tflite2tf.passes.raising.blocks.parts import Part, all_parts, dissolved, steps_of, worth_defining
from tflite2tf.text.names import shared_length

Path: TypeAlias = tuple[Scope, ...]

# What `Scopes.of_layer` looks for in the name of an operator's result.
_LAYER_CLASSES = {
    "ADD": "Add", "AVERAGE_POOL_2D": "Pooling", "CONCATENATION": "Concatenate", "CONV_2D": "Conv", "CONV_3D": "Conv",
    "DEPTHWISE_CONV_2D": "Depthwise", "FULLY_CONNECTED": "Dense", "MAX_POOL_2D": "Pooling", "MEAN": "Pooling",
    "MUL": "Multiply", "PAD": "Pad",
}  # fmt: skip
_CONTAINERS = ("Sequential", "ModuleList", "ModuleDict")  # classes that say nothing of what they hold
_LIST = "layers"  # stands for the name of a `ModuleList`, which is lost


def name_layers(model: Model, flow: Flow) -> dict[Node, Path]:
    """Gives each node its `layer_name`, and returns the scopes that the name is made of."""
    paths = {node: torch_scopes(node) for node in flow.order}
    paths = _without_wrappers(paths, flow) if any(paths.values()) else _numbered_scopes(model, flow)
    for node, path in paths.items():
        node.layer_name = _dotted(path)
    return paths


def _without_wrappers(paths: Mapping[Node, Path], flow: Flow) -> dict[Node, Path]:
    """Leaves out the outer modules that are named `model`, or that hold all layers and are no list."""
    named = [path for node, path in paths.items() if path and node in flow.layers]
    common = named[0][: shared_length(named[0][:-1], *named)] if named else ()
    wrappers = set(takewhile(lambda scope: scope.kind not in _CONTAINERS, common))
    trimmed = {}
    for node, path in paths.items():
        outer = takewhile(lambda scope: scope in wrappers or scope.name == "model", path[:-1])
        trimmed[node] = path[len(list(outer)) :]
    return trimmed


def _numbered_scopes(model: Model, flow: Flow) -> dict[Node, Path]:
    """Returns TensorFlow's scopes, from the first that has siblings with other numbers, or as needed to differ."""
    scopes = Scopes(model)
    found = {node: scopes.telling_scopes(node, _LAYER_CLASSES.get(node.op, node.op)) for node in flow.order}
    found = {node: [] if any(map(is_numbered_by_a_tool, names)) else names for node, names in found.items()}
    siblings: dict[tuple[str, ...], set[str]] = defaultdict(set)
    namesakes: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for node, names in found.items():
        if names and node in flow.layers:
            namesakes[names[-1]].add(tuple(names))
            for depth, name in enumerate(names):
                siblings[_family(names, depth)].add(name)
    paths = {}
    for node, names in found.items():
        needed = 2 if names and len(namesakes[names[-1]]) > 1 else 1
        numbered = (depth for depth in range(len(names) - 1) if len(siblings[_family(names, depth)]) > 1)
        first = next(numbered, max(len(names) - needed, 0))
        paths[node] = tuple(Scope(_stem(name), name) for name in names[first:])
    return paths


def _family(names: Sequence[str], depth: int) -> tuple[str, ...]:
    return *names[:depth], _stem(names[depth])


def _stem(name: str) -> str:
    return re.sub(r"_?\d+$", "", name)


def _dotted(path: Path) -> str:
    names = []
    for depth, scope in enumerate(path):
        is_in_container = depth > 0 and path[depth - 1].kind in _CONTAINERS
        if scope.name.isdigit() and not is_in_container:
            names.append(_LIST)
        names.append(scope.name)
    return ".".join(name for name in names if name)


def parts_by_scopes(flow: Flow, paths: Mapping[Node, Path]) -> list[Part]:
    """Returns the graph's steps, with a part for each scope that holds several layers and is of a repeated class."""
    steps = steps_of(flow)
    parts = _nested(steps, _settled_paths(steps, paths), 0)
    if not any(map(torch_scopes, flow.layers)):  # converters move the ends of TensorFlow's scopes
        torn = {part.token for part in all_parts(parts) if part.children and _results(part) > 1}
        parts = dissolved(parts, lambda part: part.token in torn)
    return worth_defining(parts)


def _results(part: Part) -> int:
    """Counts its tensors that other nodes read."""
    nodes = set(part.nodes)
    return sum(not value.is_read_only_by(nodes) for node in part.nodes for value in node.outputs)


def _settled_paths(steps: Sequence[Part], paths: Mapping[Node, Path]) -> dict[Part, Path]:
    """Returns the scopes that each step is taken to lie in. Between two layers they only close, and then only open."""
    settled = {}
    previous: Path = ()
    between: list[Part] = []
    for step in [*steps, None]:
        if step is not None and not (step.layers and paths[step.main]):
            between.append(step)
            continue
        following = paths[step.main] if step else ()
        common = shared_length(previous, following)
        depth = common
        for other in reversed(between):
            depth = max(depth, shared_length(paths[other.main], previous))
            settled[other] = previous[:depth]
        depth = common
        for other in between:
            if len(settled[other]) == common:
                depth = max(depth, shared_length(paths[other.main], following))
                settled[other] = following[:depth]
        if step:
            settled[step] = following
        previous = following
        between = []
    return settled


def _nested(steps: Sequence[Part], paths: Mapping[Part, Path], depth: int) -> list[Part]:
    parts: list[Part] = []
    for scopes, members in groupby(steps, lambda step: paths[step][depth : depth + 1]):
        inside = list(members)
        if not scopes or sum(step.layers for step in inside) < 2:
            parts += inside
            continue
        [scope] = scopes
        part = Part.of(("scope", scope.kind), _nested(inside, paths, depth + 1))
        if scope.kind in _CONTAINERS:  # these are alike only if what they hold is
            part.token = ("scope", *(child.main.op for child in part.children if child.layers))
        else:
            part.class_name = class_name(scope.kind)
            part.children = _without_sole_container(part)
        parts.append(part)
    return parts


def _without_sole_container(part: Part) -> list[Part]:
    """Returns its children, with the contents of a `Sequential` that holds all of its layers in place of that."""
    children = []
    for child in part.children:
        is_sole_container = child.children and not child.class_name and child.layers == part.layers
        children += child.children if is_sole_container else [child]
    return children
