"""A graph as a sequence of parts, each a run of consecutive nodes that may hold smaller parts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from tflite2tf.ir import Node
from tflite2tf.ir.blocks import is_worth_defining
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes
from tflite2tf.passes.raising.blocks.flow import Flow

POINTWISE = "pointwise"  # the token of a convolution whose kernel covers one pixel
_MANY = 5
_ACTIVATIONS = frozenset(
    """Clip ELU FakeQuantize GELU HARD_SWISH HardSigmoid LEAKY_RELU LOGISTIC Mish PRELU RELU RELU6 RELU_0_TO_1
    RELU_N1_TO_1 Selu Silu Softplus TANH""".split()
)


@dataclass(eq=False)
class Part:
    token: Hashable  # equal for parts that are alike
    nodes: list[Node]
    main: Node  # a step's own operator, or that of the last child
    layers: int
    children: list[Part] = field(default_factory=list)
    main_path: list[Part] = field(default_factory=list)  # of a region: the children between its fork and its join
    has_bypass: bool = False  # of a region: its join also reads what the main path began with, or little more
    class_name: str = ""  # the original's

    @staticmethod
    def of(token: Hashable, children: list[Part]) -> Part:
        nodes = [node for child in children for node in child.nodes]
        return Part(token, nodes, children[-1].main, sum(child.layers for child in children), children)


def all_parts(parts: Sequence[Part]) -> Iterator[Part]:
    """Yields these parts and all that they hold."""
    pending = list(parts)
    while pending:
        part = pending.pop()
        yield part
        pending += part.children


def dissolved(parts: Sequence[Part], should_go: Callable[[Part], bool]) -> list[Part]:
    """Returns the parts with their children in place of those that should go, at any depth."""
    kept: list[Part] = []
    pending = list(reversed(parts))
    while pending:
        part = pending.pop()
        if part.children and should_go(part):
            pending += reversed(part.children)
        else:
            part.children = dissolved(part.children, should_go)
            kept.append(part)
    return kept


def worth_defining(parts: Sequence[Part]) -> list[Part]:
    """Dissolves the parts that are too rare or too small to be blocks."""
    uses = Counter(part.token for part in all_parts(parts))
    parts = dissolved(parts, lambda part: uses[part.token] < 2 or not _is_substantial(part, uses[part.token]))
    sizes: Counter[Hashable] = Counter()
    for part in all_parts(parts):
        size = len(part.children if any(child.children for child in part.children) else part.nodes)
        sizes[part.token] = max(sizes[part.token], size)
    return dissolved(parts, lambda part: not is_worth_defining(sizes[part.token], uses[part.token]))


def _is_substantial(part: Part, uses: int) -> bool:
    """Tells whether a person would give it a name. A reshape and a transpose are none, however often they meet."""
    inner_blocks = sum(bool(child.children) for child in part.children)
    if inner_blocks == 1 and len(part.children) == 2 and not part.has_bypass:
        return False
    if part.layers > 1 or part.has_bypass:
        return True
    steps = sum(not inner.children for inner in all_parts([part]))
    return steps >= _MANY or (part.layers == 1 and uses > _MANY)


def steps_of(flow: Flow) -> list[Part]:
    """Returns a part for each operator, which includes the padding before it and the activations after it."""
    steps: list[Part] = []
    before: list[Node] = []
    for node in flow.order:
        if node in flow.fixed or _pads_a_window(node):
            before.append(node)
        elif steps and not before and _is_activation_of(node, steps[-1].nodes[-1]):
            steps[-1].nodes.append(node)
        else:
            steps.append(Part(_token(node, flow), [*before, node], node, int(node in flow.layers)))
            before = []
    return steps


def _pads_a_window(node: Node) -> bool:
    if traits_of(node).axes is not Axes.PADDING:
        return False
    reader = node.output.only_reader
    return reader is not None and (traits_of(reader).axes is Axes.IMAGE or "Conv" in reader.op)


def _is_activation_of(node: Node, previous: Node) -> bool:
    return node.op in _ACTIVATIONS and node.input(0).producer is previous and node.input(0).only_reader is node


def _token(node: Node, flow: Flow) -> Hashable:
    if node.op in ("CONV_2D", "Conv1D") and set((node.input(1).shape or ())[1:-1]) == {1}:
        return POINTWISE
    return node.kind if len(flow.computed_operands(node)) == 1 else f"{node.kind} of several"
