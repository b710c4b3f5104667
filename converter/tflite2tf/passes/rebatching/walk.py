"""The walk through an entry graph, which follows the rows, and may run some operators on one row at a time."""

from collections.abc import Collection
from enum import Enum

from tflite2tf.analyses.state_slots import read_slots, written_slots
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Graph, Node, Value, dims
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes
from tflite2tf.passes.rebatching.row_loop import loop_over_rows
from tflite2tf.passes.rebatching.tracker import FIRST, MixedRows, Tracker, lost, shape_of
from tflite2tf.passes.rebatching.widening import follow_or_widen
from tflite2tf.passes.rewriting.nodes import detach_output
from tflite2tf.text.quoting import quoted


class Loops(Enum):
    """Which operators may run on one row at a time."""

    NONE = "none"
    WHERE_NEEDED = "where needed"
    ALL = "all"


class Walk:
    def __init__(self, tracker: Tracker, loops: Loops, leading: Collection[Value], keeps_kernels: bool) -> None:
        """The `leading` outputs must have the rows on their first axis. `keeps_kernels` is for a .tflite result."""
        self._tracker, self._loops, self._leading, self._keeps_kernels = tracker, loops, leading, keeps_kernels
        self._outputs = set(tracker.graph.outputs)
        self._state = {*tracker.graph.variables, *tracker.batched_variables}
        self._held: list[Node] = []  # a refused operator, and those that depend on it
        self._held_values: set[Value] = set()
        self.refusals: list[UnsupportedError] = []  # one for each operator that could not be followed

    def run(self) -> None:
        """Raises UnsupportedError, or MixedRows if that is certain, with a line for each operator."""
        graph = self._tracker.graph
        for index, node in enumerate(graph.nodes):
            if self._loops is not Loops.NONE and self._held and self._should_leave_loop_for(node):
                self._close_loop(graph.nodes[index:], only_if_static=True)
            if self._held_values.isdisjoint(node.operands):
                self._follow(node)
            else:
                self._hold(node)
        if self._held and (self._loops is Loops.NONE or not self._close_loop([])):
            raise self._refusal()
        graph.nodes = list(self._tracker.nodes)

    def _refusal(self) -> UnsupportedError:
        kind = MixedRows if any(isinstance(error, MixedRows) for error in self.refusals) else UnsupportedError
        return kind(map(str, self.refusals))

    def _follow(self, node: Node) -> None:
        tracker = self._tracker
        try:
            if not tracker.positions.keys().isdisjoint(node.operands):
                self._require_batch_kernel(node)
            with tracker.undoing_on_refusal(node):
                results = list(node.outputs)
                follow_or_widen(tracker, node)
                for value in results:
                    if value in self._outputs and value in tracker.positions:
                        self._arrange_output(value)
        except UnsupportedError as error:
            self.refusals.append(type(error)(f"{node.place}: {error}"))
            self._hold(node)

    def _require_batch_kernel(self, node: Node) -> None:
        if self._keeps_kernels and traits_of(node).takes_one_row:
            raise UnsupportedError("its TFLite kernel takes no batch")
        if self._loops is Loops.ALL and not self._touches_state(node):
            raise lost("through all of the model")

    def _arrange_output(self, value: Value) -> None:
        """A model's output has one row after another, unless the rows have an axis of their own."""
        tracker, position = self._tracker, self._tracker.positions[value]
        if position.is_added and self._loops is Loops.NONE:
            raise lost(f"the output {quoted(value.name)} is a scalar")
        if position.is_added or position == FIRST:
            return
        if tracker.rows == 1 and (value in self._leading or not tracker.has_own_axis(value)):
            producer = value.producer
            assert producer is not None
            index = producer.outputs.index(value)
            detach_output(producer, index)
            tracker.positions[producer.outputs[index]] = position
            last = tracker.placed(producer.outputs[index], shape_of(value), FIRST).producer
            assert last is not None
            last.outputs = [value]
            tracker.positions[value] = FIRST
        elif position.outer != 1:
            raise UnsupportedError(f"the rows of a batch would be interleaved in the output {quoted(value.name)}")

    def _hold(self, node: Node) -> None:
        self._held.append(node)
        self._held_values.update(node.outputs)

    def _touches_state(self, node: Node) -> bool:
        alone = [Graph(nodes=[node], variables=[v for v in node.operands if v in self._state])]
        return bool(self._state) and not self._state.isdisjoint([*read_slots(alone), *written_slots(alone)])

    def _should_leave_loop_for(self, node: Node) -> bool:
        """Each row's state lies outside the loop. And a layer is faster on the whole batch."""
        traits = traits_of(node)
        is_layer = traits.product is not None or traits.axes is Axes.RECURRENT
        gains = is_layer and self._loops is Loops.WHERE_NEEDED and not self._held_values.isdisjoint(node.operands)
        return gains or self._touches_state(node)

    def _close_loop(self, later: list[Node], *, only_if_static: bool = False) -> bool:
        """Makes a loop of the held operators, if it can. Rows of different sizes cannot be told apart afterward."""
        needed = self._outputs.union(*(node.operands for node in later))
        results = [value for node in self._held for value in node.outputs if value in needed]
        for value in results:
            is_tensor = value.shape is not None and value.dtype is not None and not value.dtype.is_handle
            if not is_tensor or (only_if_static and not dims.is_static(value.shape)):
                return False
        if any(map(self._touches_state, self._held)):
            self.refusals.append(UnsupportedError("rows that run one at a time cannot each have their own state"))
            raise self._refusal()
        if self._keeps_kernels:  # LiteRT's WHILE fails on results that grow from turn to turn
            self.refusals.append(UnsupportedError("a .tflite cannot run the rows one at a time; a SavedModel can"))
            raise self._refusal()
        loop_over_rows(self._tracker, self._held, results)
        self._held, self._held_values = [], set()
        return True
