"""Values, nodes, graphs and signatures. All are identified by object, never by name.

The graph keeps its own edges. `Node.inputs`, `Node.outputs` and `Graph.nodes` are lists to edit at will, and each
value's `producer` and `readers` follow. A node reads its operands only while it is in a graph.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tflite2tf.ir.blocks import Use
from tflite2tf.ir.constant import Constant
from tflite2tf.ir.dims import Shape, format_shape
from tflite2tf.ir.dtypes import Array, DType
from tflite2tf.ir.origins import GraphOrigin, TensorOrigin
from tflite2tf.ir.quantization import Quantization
from tflite2tf.ir.watched_lists import watch
from tflite2tf.text.quoting import listed, quoted


@dataclass(eq=False, repr=False, slots=True)
class Value:
    name: str = ""
    dtype: DType | None = None
    shape: Shape = None
    quantization: Quantization | None = None
    producer: Node | None = None
    origin: TensorOrigin | None = None
    # The data of a small tensor, as far as inference knows it. An integer tensor that is partly
    # known has an object array of `Dim`s.
    contents: Array | None = None
    # The state that a resource handle points to, or that this op output is stored into.
    referent: Value | None = None
    folded_axes: frozenset[int] = frozenset()  # those whose sizes have been folded into constants
    is_initial_state: bool = False  # a constant that a call's state starts from, which training did not make
    _reads: dict[Node, int] = field(default_factory=dict, init=False)  # how many operands of each reader it is

    @property
    def readers(self) -> list[Node]:
        """The nodes that read it, once for each operand, and in no particular order."""
        return [node for node, count in self._reads.items() for _ in range(count)]

    @property
    def only_reader(self) -> Node | None:
        """The node that reads it, if that is the only one and reads it once. It may be an output of the graph too."""
        if len(self._reads) != 1:
            return None
        ((node, count),) = self._reads.items()
        return node if count == 1 else None

    def is_read_only_by(self, nodes: Set[Node]) -> bool:
        """Tells whether all of its readers, if it has any, are among these."""
        return self._reads.keys() <= nodes

    @property
    def constant(self) -> Constant | None:
        node = self.producer
        return node.options if node is not None and node.op == "Const" else None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def is_quantized(self) -> bool:
        return self.quantization is not None and self.dtype is not None and self.dtype.is_integer

    @property
    def holds_reals(self) -> bool:
        """Whether it is a float, or codes that stand for real numbers."""
        return self.is_quantized or (self.dtype is not None and self.dtype.is_float)

    @property
    def has_nd_blocks(self) -> bool:
        return self.is_quantized and self.quantization is not None and self.quantization.has_nd_blocks

    @property
    def tensor_index(self) -> int:
        """In its subgraph of the file, for a value that came from one."""
        assert self.origin is not None
        return self.origin.tensor

    @property
    def is_stored_sparse(self) -> bool:
        return self.origin is not None and self.origin.is_sparse

    def __repr__(self) -> str:
        return f"Value({quoted(self.name)}: {self.dtype or '?'}{format_shape(self.shape)})"


@dataclass(eq=False, repr=False, slots=True)
class Node:
    graph: Graph | None = field(default=None, init=False)  # the one that it is in
    op: str  # a TFLite builtin's name, "CUSTOM", or "Const"
    inputs: list[Value | None]  # None is an absent optional operand
    outputs: list[Value]
    options: Any = None  # the operator's named tuple; a `Constant` for "Const"; raw bytes for an unknown custom op
    graphs: tuple[Graph, ...] = ()  # the subgraphs that it calls
    intermediates: tuple[Value, ...] = ()
    custom_code: str = ""
    version: int = 1
    position: tuple[int, int] | None = None  # subgraph and operator index in the file
    file_table: Any = None  # the flatbuffer's table
    imported_options: Any = None  # what `options` was on import; while it still is, the record's are written back
    implied_operand: Constant | None = None  # what the importer made of its options, in place of the file's operand
    name_hint: str = ""  # for a raised operator: the name of the tensor that best tells which layer it was
    gives_states: bool = False  # a pass has made the states that it would update in place its last outputs
    marks_range: bool = False  # a clamp that stands only for the calibrated range of a tensor that was quantized
    # What `find_blocks` finds.
    use: Use | None = None  # the innermost that it lies in
    layer_name: str = ""  # the original's, with dots between its scopes, as far as the file tells
    role: str = ""  # its part in its block, where that says more than its operator: "expand"

    @staticmethod
    def const(constant: Constant, value: Value | None = None) -> Node:
        value = value or Value()
        value.dtype, value.shape = constant.dtype, constant.shape
        return Node("Const", [], [value], constant)

    def become(self, op: str, inputs: Iterable[Value | None], options: Any = None) -> None:
        """Turns into another operator with the same outputs, and forgets what the file stores of the old one."""
        self.op = op
        self.inputs = list(inputs)
        self.options = options
        self.custom_code = ""
        self.version = 1
        self.file_table = None

    def leave_graph(self) -> None:
        """Stops reading its operands. The caller assigns `graph.nodes` afterward, once for many such nodes."""
        if self.graph is not None:
            self._count_reads(self.inputs, -1)
            self.graph = None

    @property
    def kind(self) -> str:
        """The key of the operator in the registries."""
        return f"CUSTOM:{self.custom_code}" if self.op == "CUSTOM" else self.op

    @property
    def operands(self) -> list[Value]:
        """The inputs that are present."""
        return [value for value in self.inputs if value is not None]

    @property
    def output(self) -> Value:
        return self.outputs[0]

    def input(self, index: int) -> Value:
        """An operand that the operator's definition requires."""
        value = self.inputs[index]
        assert value is not None
        return value

    def optional_input(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    @property
    def label(self) -> str:
        return f"CUSTOM {quoted(self.custom_code)}" if self.op == "CUSTOM" else self.op

    @property
    def place(self) -> str:
        """Where a message points: `subgraph 0, op 41, CUSTOM "Foo"`."""
        if self.position is None:
            return self.label
        return f"subgraph {self.position[0]}, op {self.position[1]}, {self.label}"

    def __repr__(self) -> str:
        return f"Node({self.place})"

    def _inputs_changed(self, old: Sequence[Value | None], new: Sequence[Value | None]) -> None:
        if self.graph is not None:
            self._count_reads(new, 1)
            self._count_reads(old, -1)

    def _outputs_changed(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for value in new:
            value.producer = self

    def _count_reads(self, operands: Sequence[Value | None], change: int) -> None:
        for value in operands:
            if value is None:
                continue
            value._reads[self] = count = value._reads.get(self, 0) + change
            if not count:
                del value._reads[self]


@dataclass(eq=False, repr=False, slots=True)
class Graph:
    """One that is made of nodes of another graph is a view of them: they stay in the other."""

    name: str = ""
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)  # in execution order
    variables: list[Value] = field(default_factory=list)  # variable tensors, which ops update in place
    origin: GraphOrigin | None = None
    file_table: Any = None
    _signatures: list[Signature] = field(default_factory=list, init=False)  # those that name its inputs and outputs

    def __repr__(self) -> str:
        return f"Graph({quoted(self.name)}: {len(self.nodes)} nodes)"

    def values(self) -> Iterator[Value]:
        yield from self.inputs
        yield from self.variables
        for node in self.nodes:
            yield from node.outputs

    def replace(self, old: Value, new: Value) -> None:
        """Has everything that reads `old` read `new`: nodes, the graph's outputs and its signatures."""
        for node in list(old._reads):
            if node.graph is self:
                node.inputs = [new if value is old else value for value in node.inputs]
        self.replace_output(old, new)

    def replace_output(self, old: Value, new: Value) -> None:
        """Has the graph and its signatures give `new` in place of `old`."""
        if old not in self.outputs:
            return
        self.outputs = [new if value is old else value for value in self.outputs]
        for signature in self._signatures:
            signature.outputs = {name: new if value is old else value for name, value in signature.outputs.items()}

    def replace_input(self, old: Value, new: Value) -> None:
        """Has the graph and its signatures take `new` in place of `old`. The readers of `old` stay."""
        self.inputs = [new if value is old else value for value in self.inputs]
        for signature in self._signatures:
            signature.inputs = {name: new if value is old else value for name, value in signature.inputs.items()}

    def reachable(self) -> list[Graph]:
        """This graph and all that it calls, directly or not."""
        found, seen = [self], {self}
        for graph in found:
            for node in graph.nodes:
                for callee in node.graphs:
                    if callee not in seen:
                        seen.add(callee)
                        found.append(callee)
        return found

    def _nodes_changed(self, old: Sequence[Node], new: Sequence[Node]) -> None:
        is_being_made = not hasattr(self, "variables")
        for node in new:
            if node.graph is None:
                node._count_reads(node.inputs, 1)
            elif is_being_made:
                continue
            node.graph = self
        if not old:
            return
        staying = set(self.nodes)
        for node in old:
            if node.graph is self and node not in staying:
                node.leave_graph()


watch(Node, "inputs", Node._inputs_changed)
watch(Node, "outputs", Node._outputs_changed)
watch(Graph, "nodes", Graph._nodes_changed)


class CarriedState(NamedTuple):
    """State that the caller feeds, and gets back for the next call."""

    name: str
    initial: Constant  # for the file's batch size


@dataclass(eq=False, repr=False, slots=True)
class Signature:
    """An entry point: names for inputs and outputs of one graph."""

    key: str
    graph: Graph
    inputs: dict[str, Value]
    outputs: dict[str, Value]
    is_implicit: bool = False  # the file has no signatures, so the names are the tensors'
    state: tuple[CarriedState, ...] = ()  # one for each of the graph's last inputs, and of its last outputs

    def __post_init__(self) -> None:
        self.graph._signatures.append(self)

    @property
    def state_inputs(self) -> dict[str, Value]:
        return self._state_among(self.graph.inputs)

    @property
    def state_outputs(self) -> dict[str, Value]:
        return self._state_among(self.graph.outputs)

    def __repr__(self) -> str:
        return f"Signature({quoted(self.key)}: {listed(self.inputs)} -> {listed(self.outputs)})"

    def _state_among(self, ends: list[Value]) -> dict[str, Value]:
        return {state.name: value for state, value in zip(self.state, ends[len(ends) - len(self.state) :])}
