"""The places where a file stores its weights. Each slot gets a `Constant` of its own, by which it is found again.

A converter stores equal tensors in one buffer, and gives all layers without a bias one tensor of zeros. Exports have
those as separate weights (see `passes.untying`), so they are separate slots. Outside the part that was tuned, each
reading of a tensor that is not distinctive is a slot too, since it may have nothing to do with the tuned weight.

>>> model = parse('''
... x = input float32[1,2]
... y = MUL(x, [1.5, 2.5])
... ''')
>>> model.graphs[0].nodes[0].output.origin = "a tensor of a file"
>>> [slot.stored.shape for slot in find_slots(model, Untying(), model).values()]
[(2,)]
"""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tflite2tf.analyses.structure import UNPACKING, fingerprint, stored_operands, unpacking
from tflite2tf.analyses.weight_uses import is_distinctive
from tflite2tf.ir import Constant, DType, Graph, Model, Node, Quantization, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes
from tflite2tf.passes.rewriting.nodes import uncompared
from tflite2tf.record.file_tensors import FileTensor, Untying


class Read(NamedTuple):
    node: Node
    position: int


class Place(NamedTuple):
    """A tensor of the file. It is another slot's too if it has a `keeper`, and then only the `reads` are this one's."""

    graph: Graph
    value: Value
    reads: list[Read]  # past the operators that unpack it
    keeper: "Slot | None" = None


@dataclass(eq=False)
class Slot:
    name: str
    stored: Constant
    quantization: Quantization | None
    places: list[Place] = field(default_factory=list)

    @property
    def channel_axis(self) -> int:
        """The axis whose entries feed different results: a layer's output channels, or else the first."""
        for node, position in (read for place in self.places for read in place.reads):
            product = traits_of(node).product
            if product and product.weights == position:
                return product.channel_axis_of(node)
        return 0


def find_slots(model: Model, untying: Untying, tuned_part: Model) -> dict[Constant, Slot]:
    """Changes the model, so that each of its stored numbers comes from a slot's constant."""
    slots: dict[Hashable, Slot] = {}
    tuned_operators = {node.position for node in tuned_part.nodes()}
    for graph in model.graphs:
        _GraphSlots(graph, untying, tuned_operators, slots).run()
    return {slot.stored: slot for slot in slots.values()}


def mark_file_tensors(model: Model, untying: Untying) -> Model:
    """Makes a `FileTensor` of each slot that can become a weight, so that an export can tell where its weights lie."""
    unmarked = {node: node.options for node in model.nodes() if node.op == "Const"}
    structure = fingerprint(model)
    tensors = {
        constant: FileTensor(constant, structure)
        for constant, slot in find_slots(model, untying, model).items()
        if any(place.value.holds_reals or any(map(_is_bias, place.reads)) for place in slot.places)
    }
    for node in model.nodes():
        if node.op == "Const":
            node.options = tensors.get(node.options) or unmarked[node]
    for operand, node in stored_operands(model).items():
        if isinstance(node.options, FileTensor):
            node.options.reads.append(operand)
    return model


def _is_bias(read: Read) -> bool:
    """Returns whether it is a layer's bias, whose scale the file may leave to the kernel."""
    product = traits_of(read.node).product
    return product is not None and product.bias == read.position


class _GraphSlots:
    def __init__(
        self, graph: Graph, untying: Untying, tuned_operators: Container[object], slots: dict[Hashable, Slot]
    ) -> None:
        self._graph = graph
        self._untying = untying
        self._tuned_operators = tuned_operators
        self._slots = slots
        self._reads: dict[Value, list[Read]] = defaultdict(list)
        for node in graph.nodes:
            for position, value in enumerate(node.inputs):
                if value is not None and node.op not in UNPACKING and (source := unpacking(value)):
                    self._reads[source[0].output].append(Read(node, position))
        self._identities: dict[Value, Hashable] = {}
        stored = [node for node in graph.nodes if node.op == "Const" and node.output.origin]
        counts = Counter(node.options for node in stored)
        seen = Counter[Constant]()
        for node in stored:
            constant = node.options
            if constant.dtype is DType.STRING:
                continue
            if untying.by_names and (counts[constant] > 1 or not is_distinctive(constant)):
                self._identities[node.output] = constant, node.output.name
            else:  # the n-th tensor of a buffer is the same weight in every subgraph
                self._identities[node.output] = constant, seen[constant]
            seen[constant] += 1

    def run(self) -> None:
        copies: dict[Node, list[Node]] = defaultdict(list)
        for value in self._identities:
            assert value.producer is not None
            constant = value.producer.options
            keeper = None
            for owner, reads in self._owners(value, constant).items():
                slot = self._slot(value, constant, self._identities[value] if owner is None else (constant, owner))
                slot.places.append(Place(self._graph, value, reads, keeper))
                if keeper is None:
                    keeper = slot
                    value.producer.options = slot.stored
                else:
                    for read in reads:
                        copies[read.node] += _copy_for(read, slot)
        self._graph.nodes = [each for node in self._graph.nodes for each in (*copies[node], node)]

    def _slot(self, value: Value, constant: Constant, identity: Hashable) -> Slot:
        quantization = value.quantization if value.is_quantized else None
        key = identity, quantization and (quantization.scale.tobytes(), quantization.zero_point.tobytes())
        if key not in self._slots:
            self._slots[key] = Slot(value.name, constant.alias(), quantization)
        return self._slots[key]

    def _owners(self, value: Value, constant: Constant) -> dict[Hashable, list[Read]]:
        """Returns a tensor's reads, by the weight that each stands for. None, the tensor as such, comes first."""
        owned = [(self._layer_of(read), read) for read in self._reads[value]]
        if any(owner is not None for owner, _ in owned) and constant.numpy().any():
            owned = [(None, read) for _, read in owned]
        outside = {read for owner, read in owned if owner is None and read.node.position not in self._tuned_operators}
        if outside and value.holds_reals and not is_distinctive(constant):
            owned = [(read if read in outside else owner, read) for owner, read in owned]
        if not owned:
            return {None: []}
        found: dict[Hashable, list[Read]] = defaultdict(list)
        for owner, read in sorted(owned, key=lambda pair: pair[0] is not None):
            found[owner].append(read)
        return found

    def _layer_of(self, read: Read) -> Hashable:
        """Returns the layer or gate whose own bias the export makes of this read, if its tensor is all zeros."""
        traits = traits_of(read.node)
        if traits.product and traits.product.bias == read.position and self._untying.biases:
            return self._identity(read.node.input(traits.product.weights))
        if traits.axes is Axes.RECURRENT and self._untying.gates and read.node.input(read.position).rank == 1:
            return read.position, *map(self._identity, _matrices(read.node))
        return None

    def _identity(self, value: Value) -> Hashable:
        source = unpacking(value)
        return self._identities.get(source[0].output, value) if source else value


def _matrices(node: Node) -> Iterator[Value]:
    return (value for value in node.operands if value.rank == 2 and unpacking(value))


def _copy_for(read: Read, slot: Slot) -> list[Node]:
    first, *steps = unpacking(read.node.input(read.position))
    nodes = [Node.const(slot.stored, _copied(first.output))]
    for step in steps:
        nodes.append(replace(step, inputs=[nodes[-1].output], outputs=[_copied(step.output)]))
    read.node.inputs[read.position] = nodes[-1].output
    return nodes


def _copied(value: Value) -> Value:
    return replace(value, origin=uncompared(value.origin))
