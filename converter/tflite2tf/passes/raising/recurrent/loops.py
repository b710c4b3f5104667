"""Raises the WHILE that TFLiteConverter makes of a recurrent layer. The loop has time first, and the layer the batch.

>>> model = loop_over(lambda x, state: [op("TANH", op("ADD", dense(x), dense(state)))])
>>> operators(raise_loops(model))
['TRANSPOSE', 'TRANSPOSE', 'SimpleRnn', 'TRANSPOSE', 'TRANSPOSE']
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count

from tflite2tf.analyses.effects import has_effects
from tflite2tf.ir import DType, Graph, Model, Node, Symbol, Value, dims
from tflite2tf.ops import definition_of
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.raising.recurrent.cells import recognize_cell
from tflite2tf.passes.raising.recurrent.layers import append_layer, scope_of
from tflite2tf.passes.raising.recurrent.loop_body import BodyReader
from tflite2tf.passes.raising.recurrent.loop_frame import LoopFrame, list_operation
from tflite2tf.passes.raising.recurrent.reading import Declined, require, uniform_number
from tflite2tf.passes.raising.recurrent.views import append_swap
from tflite2tf.passes.rewiring import NodeList, replace_outputs
from tflite2tf.passes.shape_inference import infer_outputs


def raise_loops(model: Model) -> Model:
    graphs = [graph for graph in model.graphs if any(node.op == "WHILE" for node in graph.nodes)]
    symbols = (Symbol.named(f"size {number}") for number in count())
    effects: dict[Graph, bool] = {}
    for graph in graphs:
        _Rewriter(graph, symbols, effects).run(model)
    return infer_types(remove_dead_nodes(model)) if graphs else model


class _Rewriter:
    def __init__(self, graph: Graph, symbols: Iterator[Symbol], effects: dict[Graph, bool]) -> None:
        self._graph, self._symbols, self._effects = graph, symbols, effects
        self._readers, self._outputs = graph.consumers(), set(graph.outputs)
        self._aliases: dict[Value, Value] = {}
        self._replaced: set[Node] = set()

    def run(self, model: Model) -> None:
        nodes: list[Node] = []
        for node in self._graph.nodes:
            node.inputs = [value and self._aliases.get(value, value) for value in node.inputs]
            successors = [] if node in self._replaced else [node]
            if node.op == "WHILE" and not has_effects(node, self._effects):
                with suppress(Declined):
                    successors = self._raised(node)
            for successor in successors:
                self._refine_shapes(successor)
            nodes += successors
        self._graph.nodes = nodes
        replace_outputs(model, self._graph, self._aliases)

    def _refine_shapes(self, node: Node) -> None:
        """A loop must be shown to have as many turns as its sequence has steps.

        So shapes are inferred anew behind each raised layer, whose loop hid them, and every unknown size gets a name.
        """
        definition = definition_of(node)
        if definition and not node.graphs:
            infer_outputs(node, definition)
        for value in node.outputs if definition else ():
            value.shape = value.shape and tuple(next(self._symbols) if size is None else size for size in value.shape)

    def _is_read(self, value: Value) -> bool:
        return value in self._readers or value in self._outputs

    def _raised(self, loop: Node) -> list[Node]:
        frame = LoopFrame(loop)
        reader, read_inside = BodyReader(frame), frame.body.consumers()
        changing = [variable for variable in frame.next if not frame.is_invariant(variable)]
        matrices = [v for v in changing if v.rank == 2 and v.dtype is DType.FLOAT32 and v in read_inside]
        new_states = {variable: reader.term(frame.next[variable]) for variable in matrices}
        cell, sequence, states = recognize_cell(new_states)

        assert sequence.shape is not None
        time, batch, width = sequence.shape
        require(time == frame.turns() and not dims.conflict(width, cell.kernel[0].shape[0]))
        initial = [frame.initial[state] for state in states]
        for state in initial:
            require(dims.compatible(state.shape, (batch, cell.units)))
            is_shared_by_rows = state.shape == (1, cell.units) and batch != 1
            require(not is_shared_by_rows or uniform_number(state) == 0)

        stores = {v: frame.store(v) for v in changing if v not in states and self._is_read(frame.final[v])}
        require(all(reader.term(store.item) == new_states[states[0]] for store in stores.values()))
        results = [(value, store) for v, store in stores.items() for value in self._stacked(frame.final[v])]

        # Nothing declines from here on.
        self._replaced.update(value.producer for value, _ in results if value.producer)
        self._aliases.update({frame.final[v]: frame.initial[v] for v in frame.next if frame.is_invariant(v)})
        keeps_all = any(store.keeps_all for store in stores.values())
        name = scope_of([*loop.outputs, *frame.body.outputs, Value(frame.body.name)])
        cell = cell._replace(options=cell.options._replace(name=name, return_sequences=keeps_all))
        nodes, final = NodeList(), [frame.final[state] for state in states]
        layer = append_layer(nodes, loop, cell, append_swap(nodes, sequence), initial, final)
        for value, store in results:
            if store.keeps_all:
                append_swap(nodes, layer.output, into=value)
            else:
                last = final[0] if keeps_all else layer.output
                nodes.op("EXPAND_DIMS", last, nodes.constant(0, DType.INT32, "axis"), into=value)
        return nodes

    def _stacked(self, collected: Value) -> list[Value]:
        """The tensors that hold what the loop has collected. A list must be used for nothing else."""
        if collected.dtype is not DType.VARIANT:
            return [collected]
        tensors = [value for reader in self._readers.get(collected, ()) for value in reader.outputs]
        require(collected not in self._outputs and all(list_operation(value, "Stack") for value in tensors))
        return tensors
