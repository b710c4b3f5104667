"""Turns a model's variables into data flow, for the back ends whose models cannot hold state.

>>> model = parse('''
... x = input float32[1,2]
... memory = variable float32[1,1]
... y = RNN(x, [[1.0, 2.0]], [[3.0]], [4.0], memory)
... ''')
>>> signature = make_state_explicit(model, resets=False).signatures["serving_default"]
>>> signature.state_inputs, signature.state_outputs
({'state_memory': Value("state_memory": float32[1,1])}, {'state_memory': Value("memory/next": float32[1,1])})

A variable that no call changes becomes a constant. Loops and branches take the others as further values.
"""

import numpy as np

from tflite2tf.analyses.state_slots import blank_slot, initializers, read_slots, slot_names, written_slots
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType, Graph, Model, Node, Value, dims
from tflite2tf.ir.graph import CarriedState
from tflite2tf.limits import DATA_BYTES
from tflite2tf.ops import definition_of
from tflite2tf.passes.constant_folding import fold_constants
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.idle_counters import remove_idle_counters
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.recurrent_state import expose_recurrent_state
from tflite2tf.passes.rewriting.nodes import NodeList, entry_graphs
from tflite2tf.text.quoting import quoted


def make_state_explicit(model: Model, *, resets: bool) -> Model:
    """For a model of one signature. With `resets`, each call starts from constants, and the state is not handed on."""
    remove_dead_nodes(expose_recurrent_state(remove_idle_counters(model)))
    (entry,) = entry_graphs(model)
    slots = list(dict.fromkeys([*written_slots([entry]), *read_slots([entry])]))
    names = slot_names(model, written_slots([entry]))
    initial = _take_initial_values(model, slots)
    DATA_BYTES.budget(model.file_bytes).spend(sum(constant.stored_bytes for constant in initial.values()))
    threader = _Threader(model, entry, initial, list(names))
    if resets:
        threader.thread(entry, {})
    else:
        fed = {slot: _like(slot, name) for slot, name in names.items()}
        entry.inputs += fed.values()
        last = threader.thread(entry, fed)
        entry.outputs += [last[slot] for slot in names]
        for signature in model.signatures.values():
            signature.state = tuple(CarriedState(name, initial[slot]) for slot, name in names.items())
    return infer_types(remove_dead_nodes(model))


def without_variables(model: Model) -> Model:
    """For `--state reset`. A model with several entry graphs stays as it is, as does one that takes any batch."""
    entry, *others = entry_graphs(model)
    is_free = any(value.shape and not dims.is_static(value.shape[:1]) for value in entry.inputs)
    if others or is_free or all(slot in entry.variables for slot in written_slots([entry])):
        return model
    return make_state_explicit(model, resets=True)


def require_steady_state(model: Model) -> None:
    """After a change of the batch size: what a call gives as state, the next must be able to take."""
    for signature in model.signatures.values():
        for (name, fed), given in zip(signature.state_inputs.items(), signature.state_outputs.values()):
            has_gained_rows = dims.is_static(fed.shape) and not dims.is_static(given.shape)
            if has_gained_rows or not dims.compatible(fed.shape, given.shape):
                raise UnsupportedError(f"the state {quoted(name)} does not have a row for each of the input's")


def _like(slot: Value, name: str) -> Value:
    return Value(name, slot.dtype, slot.shape, slot.quantization)


def _blank(slot: Value) -> Constant:
    (shape, element), dtype = blank_slot(slot), slot.dtype or DType.FLOAT32
    return Constant(dtype, tuple(shape), lambda: np.full(shape, element, dtype.numpy))


def _take_initial_values(model: Model, slots: list[Value]) -> dict[Value, Constant]:
    """Removes the assignments of CALL_ONCE, and the operator too unless it has other work."""
    setups, problems = initializers(model)
    values = {slot: _blank(slot) for slot in slots}
    for node in fold_constants(Model(setups, {})).nodes():
        if node.op == "ASSIGN_VARIABLE":
            slot, constant = node.input(0).referent, node.input(1).constant
            if slot is None or constant is None:
                problems.append(f"{node.place}: the variable's first value is not known until the model runs")
            else:
                values[slot] = constant
    if problems:
        raise UnsupportedError(problems)
    for graph in setups:
        graph.nodes = [node for node in graph.nodes if node.op != "ASSIGN_VARIABLE"]
    remove_dead_nodes(model)
    for graph in model.graphs:
        graph.nodes = [node for node in graph.nodes if node.op != "CALL_ONCE" or node.graphs[0].nodes]
    return values


class _Threader:
    """Passes each variable's latest value along the nodes of a graph, and through the graphs that they call."""

    def __init__(self, model: Model, entry: Graph, initial: dict[Value, Constant], written: list[Value]) -> None:
        self._model, self._initial, self._written = model, initial, written
        self._variables = {node.output.referent for node in model.nodes() if node.op == "VAR_HANDLE"}
        called = entry.reachable()[1:]
        touched = {*read_slots(called), *written_slots(called)}
        self._passed = [slot for slot in written if slot in touched]  # to every subgraph, as callers may share one
        self._done: set[Graph] = set()

    def thread(self, graph: Graph, state: dict[Value, Value]) -> dict[Value, Value]:
        """Returns the state at the end. A slot without an entry has its initial value."""
        nodes, state = NodeList(), dict(state)
        aliases: dict[Value, Value] = {}

        def latest(slot: Value) -> Value:
            if slot not in state:
                state[slot] = _like(slot, slot.name)
                state[slot].is_initial_state = slot in self._written
                nodes.append(Node.const(self._initial[slot], state[slot]))
            return state[slot]

        for node in graph.nodes:
            node.inputs = [v and (latest(v) if v in graph.variables else aliases.get(v, v)) for v in node.inputs]
            if node.op == "ASSIGN_VARIABLE":
                state[_slot_of(node)] = node.input(1)
            elif node.op == "READ_VARIABLE":
                aliases[node.output] = _read(nodes, node, latest(_slot_of(node)), node.output in graph.outputs)
            elif node.op != "VAR_HANDLE":
                if _hands_on_operands(node):
                    state |= self._thread_call(node, [latest(slot) for slot in self._passed])
                if len(self._data(node.operands)) < len(node.operands):
                    raise UnsupportedError(f"{node.place}: it takes the handle of a variable, and not its value")
                nodes.append(node)
                for value in node.outputs:
                    if value.referent is not None and value.dtype is not DType.RESOURCE:
                        state[value.referent], value.referent = value, None
        aliases |= {variable: latest(variable) for variable in graph.variables if variable in graph.outputs}
        for old, new in aliases.items():
            graph.replace_output(old, new)
        graph.nodes, graph.variables = list(nodes), []
        return state

    def _thread_call(self, node: Node, arguments: list[Value]) -> dict[Value, Value]:
        condition = node.graphs[0] if node.op == "WHILE" else None
        if condition and written_slots([condition]):
            raise UnsupportedError(f"{node.place}: its condition changes a variable, which only TensorFlow can express")
        for graph in (graph for graph in dict.fromkeys(node.graphs) if graph not in self._done):
            self._done.add(graph)
            received = {slot: _like(slot, slot.name) for slot in self._passed}
            last = self.thread(graph, received)
            graph.inputs = [*self._data(graph.inputs), *received.values()]
            if graph is not condition:
                graph.outputs = [*self._data(graph.outputs), *(last[slot] for slot in self._passed)]
        results = {slot: _like(slot, f"{slot.name}/next") for slot in self._passed}
        node.inputs = [*self._data(node.operands), *arguments]
        node.outputs = [*self._data(node.outputs), *results.values()]
        return results

    def _data(self, values: list[Value]) -> list[Value]:
        """Without the handles of variables."""
        return [v for v in values if v.dtype is not DType.RESOURCE or v.referent not in {*self._variables, None}]


def _hands_on_operands(node: Node) -> bool:
    """Returns whether it is a loop, a branch or a call. The subgraph of a scatter only combines two numbers."""
    definition = definition_of(node)
    return bool(definition and definition.calls) and node.op != "CALL_ONCE"


def _slot_of(node: Node) -> Value:
    slot = node.input(0).referent
    if slot is None:
        raise UnsupportedError(f"{node.place}: which resource its handle points to is not known until the model runs")
    return slot


def _read(nodes: NodeList, node: Node, stored: Value, is_output: bool) -> Value:
    """LiteRT gives a read the shape and the scale that the file declares for it."""
    read = node.output
    if not dims.is_static(read.shape) or (read.shape == stored.shape and not read.is_quantized and not is_output):
        return stored
    return nodes.op("RESHAPE", stored, nodes.constant(read.shape, DType.INT32, "shape"), into=read)
