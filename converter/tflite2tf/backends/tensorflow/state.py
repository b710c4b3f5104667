"""Where a model's state lives between calls: in variables, nowhere, or with the caller."""

from typing import NamedTuple

from tflite2tf.analyses.state_slots import blank_slot, initializers, read_slots, slot_names, written_slots
from tflite2tf.backends.tensorflow.variables import Variable, new_variable
from tflite2tf.ir import Graph, Model, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor, current
from tflite2tf.lowering.lowerer import Lowerer, primitive_type
from tflite2tf.text.names import unused_name


class Endpoints(NamedTuple):
    """One signature's tensors."""

    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    inner: dict[Value, Tensor]


def placeholder(value: Value, label: str) -> Tensor:
    tensor = emit.op("Placeholder", dtype=primitive_type(value), shape=value.shape, out_shape=value.shape)
    tensor.node.set_label(label)
    return tensor


class State:
    def __init__(self, model: Model, mode: str, lowerer: Lowerer) -> None:
        self.mode = mode
        self._lowerer = lowerer
        self._entered: dict[Value, Tensor] = {}
        graphs = [signature.graph for signature in model.signatures.values()]
        written = written_slots(graphs)
        current().label = "initial_state"
        lowerer.state = {
            slot: emit.fill(*blank_slot(slot), primitive_type(slot)) for slot in (*written, *read_slots(graphs))
        }
        setups, problems = initializers(model)
        lowerer.problems.update(dict.fromkeys(problems))
        for graph in setups:
            lowerer.call(graph, [])
        self._initial = lowerer.state

        # A slot that only the initializer writes is a constant, and needs no name.
        self.names = slot_names(model, written)
        self.variables: dict[Value, Variable] = {}
        self.initializers: dict[Value, Primitive] = {}
        for slot, name in self.names.items() if mode == "keep" else ():
            self.variables[slot] = new_variable(name, primitive_type(slot), slot.shape)
            self.initializers[slot] = self.variables[slot].assign(self._initial[slot])
        lowerer.initializers += self.initializers.values()

    def enter(self, graph: Graph, ends: Endpoints) -> None:
        """Sets up the state that a call of this graph starts from."""
        touched = {*read_slots([graph]), *written_slots([graph])}
        self._entered = {}
        for slot, name in self.names.items():
            if slot in touched and self.mode == "keep":
                current().label = name
                self._entered[slot] = self.variables[slot].read()
            elif slot in touched and self.mode == "explicit":
                self._entered[slot] = ends.inputs[name] = placeholder(slot, name)
        self._lowerer.state = self._initial | self._entered

    def leave(self, graph: Graph, ends: Endpoints) -> list[Primitive]:
        """Hands on the state that the call ends with. Returns the nodes that must run before it returns."""
        stores = []
        for slot, before in self._entered.items():
            after, current().label = self._lowerer.state[slot], self.names[slot]
            if self.mode == "explicit":
                ends.outputs[self.names[slot]] = _named_copy(after, "next_" + self.names[slot])
            elif after is not before:
                stores.append(self.variables[slot].assign(after))
                stores[-1].control = [tensor.node for tensor in self._entered.values()]
        return stores

    def add_signatures(self, signatures: dict[str, Endpoints]) -> None:
        if self.names and self.mode == "keep":
            # A signature without outputs does nothing, and one that returns an op does not reconvert.
            current().label = "reset_state"
            done = _named_copy(emit.constant(True), "reset_state")
            done.node.control = [variable.assign(self._initial[slot]) for slot, variable in self.variables.items()]
            signatures[unused_name("reset_state", signatures)] = Endpoints({}, {"done": done}, {})
        elif self.names and self.mode == "explicit":
            initial = {name: _named_copy(self._initial[slot], "initial_" + name) for slot, name in self.names.items()}
            signatures[unused_name("initial_state", signatures)] = Endpoints({}, initial, {})


def _named_copy(tensor: Tensor, label: str) -> Tensor:
    copy = emit.op("Identity", tensor)
    copy.node.set_label(label)
    return copy
