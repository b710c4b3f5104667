"""Raises the WHILE that TFLiteConverter makes of a recurrent layer. The loop has time first, and the layer the batch.

>>> model = loop_over(lambda x, state: [op("TANH", op("ADD", dense(x), dense(state)))])
>>> operators(raise_loops(model))
['TRANSPOSE', 'TRANSPOSE', 'SimpleRnn', 'TRANSPOSE', 'TRANSPOSE']
"""

from itertools import count
from typing import NamedTuple

from tflite2tf.analyses.effects import has_effects
from tflite2tf.ir import DType, Graph, Model, Node, Symbol, Value, dims
from tflite2tf.ops import definition_of
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.raising.recurrent.cells import recognize_cell
from tflite2tf.passes.raising.recurrent.layers import Cell, append_layer, scope_of
from tflite2tf.passes.raising.recurrent.loop_body import BodyReader
from tflite2tf.passes.raising.recurrent.loop_frame import LoopFrame, list_operation
from tflite2tf.passes.raising.recurrent.views import append_swap
from tflite2tf.passes.rewriting.constants import uniform_number
from tflite2tf.passes.rewriting.declining import attempt, present, require
from tflite2tf.passes.rewriting.matching import is_used, leaves_graph
from tflite2tf.passes.rewriting.new_nodes import NewNodes
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.sizes import name_sizes_of
from tflite2tf.passes.shape_inference import infer_outputs


class _Result(NamedTuple):
    """A tensor in which the loop has collected the layer's results."""

    value: Value
    has_all_steps: bool  # or else only the last, on an axis of size 1


class _Loop(NamedTuple):
    node: Node
    frame: LoopFrame
    cell: Cell
    sequence: Value
    states: list[Value]  # variables of the loop
    results: list[_Result]


def raise_loops(model: Model) -> Model:
    graphs = {node.graph for node in model.nodes() if node.op == "WHILE"}
    return infer_types(apply_rule(model, _LoopRule(graphs))) if graphs else model


class _LoopRule:
    """Raises the loops of these graphs, and refines the shapes of all other nodes on the way.

    A loop must be shown to have as many turns as its sequence has steps. So shapes are inferred anew behind each raised
    layer, whose loop hid them, and every unknown size gets a name.
    """

    def __init__(self, graphs: set[Graph | None]) -> None:
        self._graphs = graphs
        self._symbols = (Symbol.named(f"size {number}") for number in count())
        self._effects: dict[Graph, bool] = {}

    def __call__(self, editor: Editor, node: Node) -> None:
        require(node.graph in self._graphs)
        is_pure_loop = node.op == "WHILE" and not has_effects(node, self._effects)
        successors = [node]
        if is_pure_loop and (loop := attempt(_read_loop, node)):
            successors = _replace_loop(editor, loop)
        for successor in successors:
            self._refine_shapes(successor)

    def _refine_shapes(self, node: Node) -> None:
        definition = definition_of(node)
        if definition is None:
            return
        if not node.graphs:
            infer_outputs(node, definition)
        name_sizes_of(node, self._symbols)


def _read_loop(node: Node) -> _Loop:
    frame = LoopFrame(node)
    reader = BodyReader(frame)
    changing = [variable for variable in frame.next if not frame.is_invariant(variable)]
    matrices = [v for v in changing if v.rank == 2 and v.dtype is DType.FLOAT32 and v.readers]
    new_states = {variable: reader.term(frame.next[variable]) for variable in matrices}
    cell, sequence, states = recognize_cell(new_states)

    time, batch, width = present(sequence.shape)
    require(time == frame.turns() and not dims.conflict(width, cell.kernel[0].shape[0]))
    for state in states:
        initial = frame.initial[state]
        require(dims.compatible(initial.shape, (batch, cell.units)))
        is_shared_by_rows = initial.shape == (1, cell.units) and batch != 1
        require(not is_shared_by_rows or uniform_number(initial) == 0)

    results = []
    for variable in changing:
        if variable not in states and is_used(frame.final[variable]):
            item, keeps_all = frame.store(variable)
            require(reader.term(item) == new_states[states[0]])
            results += [_Result(value, keeps_all) for value in _stacked(frame.final[variable])]

    name = scope_of([*(value.name for value in (*node.outputs, *frame.body.outputs)), frame.body.name])
    options = cell.options._replace(name=name, return_sequences=any(result.has_all_steps for result in results))
    return _Loop(node, frame, cell._replace(options=options), sequence, states, results)


def _stacked(collected: Value) -> list[Value]:
    """Returns the tensors that hold what the loop has collected. A list must be used for nothing else."""
    if collected.dtype is not DType.VARIANT:
        return [collected]
    tensors = [value for reader in collected.readers for value in reader.outputs]
    require(not leaves_graph(collected) and all(list_operation(value, "Stack") for value in tensors))
    return tensors


def _replace_loop(editor: Editor, loop: _Loop) -> NewNodes:
    node, frame, cell, sequence, states, results = loop
    graph = present(node.graph)
    stacking = {present(result.value.producer) for result in results} - {node}
    initial = [frame.initial[state] for state in states]
    final = [frame.final[state] for state in states]
    with editor.replacing(node, *stacking) as new:
        for variable in filter(frame.is_invariant, frame.next):
            graph.replace(frame.final[variable], frame.initial[variable])
        output = append_layer(new, node, cell, append_swap(new, sequence), initial, final)
        last_step = final[0] if cell.options.return_sequences else output
        for value, has_all_steps in results:
            if has_all_steps:
                append_swap(new, output, into=value)
            else:
                new.op("EXPAND_DIMS", last_step, new.integers(0, "axis"), into=value)
    return new
