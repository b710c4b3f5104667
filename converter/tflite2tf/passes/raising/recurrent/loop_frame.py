"""The bookkeeping of a WHILE that walks along a sequence: its counters, and how it reads and stores each step."""

from typing import NamedTuple

from tflite2tf.ir import Dim, DType, Node, Value, dims
from tflite2tf.ops.rules import entries, integers
from tflite2tf.passes.raising.matching import either_order, made_by
from tflite2tf.passes.raising.recurrent.reading import Declined, before_reshapes, require

_MOST_INDICES = 3


class Index(NamedTuple):
    """An integer in the loop: `offset`, plus the number of turns that are done if it `counts`."""

    offset: int
    counts: bool = False


_TURN, _ZERO, _REST = Index(0, counts=True), Index(0), Index(-1)


class Store(NamedTuple):
    """A loop variable that collects an item on each turn."""

    item: Value
    keeps_all: bool  # or else only the last, on an axis of size 1


def list_operation(value: Value, name: str) -> Node | None:
    """The value's producer, if that is TensorFlow's or LiteRT's operator `TensorList<name>`."""
    node = value.producer
    return node if node and node.custom_code.removeprefix("Flex") == f"TensorList{name}" else None


def _lone_entry(value: Value) -> Dim:
    found = entries(value) if value.dtype in (DType.INT32, DType.INT64) else None
    return found[0] if found and len(found) == 1 else None


class LoopFrame:
    def __init__(self, loop: Node) -> None:
        self._condition, self.body = loop.graphs
        self.initial = dict(zip(self.body.inputs, loop.operands))
        self.next = dict(zip(self.body.inputs, self.body.outputs))
        self.final = dict(zip(self.body.inputs, loop.outputs))
        self._variables = dict(zip(self._condition.inputs, self.body.inputs))

    def is_invariant(self, value: Value) -> bool:
        return self.next.get(value) is value

    def outside(self, value: Value) -> Value:
        """The operand of the loop, for a variable that never changes; any other value as it is."""
        return self.initial[value] if self.is_invariant(value) else value

    def turns(self) -> Dim:
        """The condition may compare several counters, each with the same limit."""
        tests, limits = [self._condition.outputs[0]], set()
        for test in tests:
            node = made_by(before_reshapes(test), "LOGICAL_AND", "LESS")
            if node is None or len(tests) > len(self._condition.nodes):
                raise Declined
            if node.op == "LOGICAL_AND":
                tests += node.operands
                continue
            counter, limit = (self._variables.get(value, value) for value in node.operands)
            require(self._indices(counter) == [_TURN])
            limits.add(_lone_entry(self.outside(limit)))
        require(len(limits) == 1 and limits.isdisjoint((None, 0)))
        return limits.pop()

    def _indices(self, value: Value, depth: int = 4) -> list[Index]:
        """The entries of an integer scalar or vector."""
        value = before_reshapes(value)
        require(depth and value.dtype in (DType.INT32, DType.INT64))
        if (fixed := integers(self.outside(value))) is not None:
            return [Index(number) for number in fixed]
        if value in self.next:
            step, start = made_by(self.next[value], "ADD"), _lone_entry(self.initial[value])
            if step is None or not isinstance(start, int):
                raise Declined
            require(any(a is value and _lone_entry(self.outside(b)) == 1 for a, b in either_order(step)))
            return [Index(start, counts=True)]
        node = made_by(value, "ADD", "CONCATENATION", "PACK", "CAST")
        if node is None or len(node.inputs) > _MOST_INDICES or value.rank not in (0, 1):
            raise Declined
        found = [index for operand in node.operands for index in self._indices(operand, depth - 1)]
        if node.op != "ADD":
            return found
        require(len(found) == 2 and not all(index.counts for index in found))
        return [Index(sum(index.offset for index in found), any(index.counts for index in found))]

    def sequence_read_by(self, value: Value) -> Value | None:
        """The tensor outside the loop, [time, batch, width], of which the value is this turn's step."""
        gather = made_by(value, "GATHER")
        node = gather or list_operation(value, "GetItem")
        if node is None:
            return None
        require(self._indices(node.input(1)) == [_TURN] and self.is_invariant(node.input(0)))
        sequence = self.initial[node.input(0)]
        if gather:
            require(gather.options.axis in (0, -3) and not gather.options.batch_dims)
        elif unstacking := list_operation(sequence, "FromTensor"):
            sequence = unstacking.input(0)
        require(sequence.rank == 3 and sequence.dtype is DType.FLOAT32)
        return sequence

    def store(self, variable: Value) -> Store:
        """For a variable that is left with nothing but the items."""
        new, initial = self.next[variable], self.initial[variable]
        if node := list_operation(new, "SetItem"):
            reserve = list_operation(initial, "Reserve")
            if reserve is None or node.input(0) is not variable:
                raise Declined
            return self._store_at(self._indices(node.input(1)), node.input(2), _lone_entry(reserve.input(1)))
        if initial.shape is None or len(initial.shape) != 3:
            raise Declined
        while (copy := made_by(new, "CAST")) and copy.input(0).dtype is new.dtype:
            new = copy.input(0)
        if node := made_by(new, "DYNAMIC_UPDATE_SLICE"):
            corner, update = self._indices(node.input(2)), node.input(1)
            require(node.input(0) is variable and corner[1:] == [_ZERO, _ZERO])
            fills_step = update.shape is not None and dims.compatible(update.shape[1:], initial.shape[1:])
            require(fills_step)
            return self._store_at(corner[:1], _item_of(update), initial.shape[0])
        if node := made_by(new, "CONCATENATION"):
            require(node.options.axis in (0, -3) and len(node.inputs) == 3)
            before, item, after = node.operands
            (start, length), (resume, rest) = self._rows(before, variable), self._rows(after, variable)
            require((start, resume, rest) == (_ZERO, length._replace(offset=length.offset + 1), _REST))
            return self._store_at([length], _item_of(item), initial.shape[0])
        return Store(_item_of(new), keeps_all=False)

    def _store_at(self, place: list[Index], item: Value, capacity: Dim) -> Store:
        require((place, capacity) in (([_TURN], self.turns()), ([_ZERO], 1)))
        return Store(item, keeps_all=place == [_TURN])

    def _rows(self, value: Value, variable: Value) -> tuple[Index, Index]:
        """The start and the length of a slice along the variable's first axis."""
        node = made_by(value, "SLICE")
        if node is None or node.input(0) is not variable or variable.shape is None:
            raise Declined
        start, length = self._indices(node.input(1)), self._indices(node.input(2))
        require(start[1:] == [_ZERO, _ZERO] and len(length) == 3)
        for index, size in zip(length[1:], variable.shape[1:]):
            require(index == _REST or (index.offset == size and not index.counts))
        return start[0], length[0]


def _item_of(value: Value) -> Value:
    """From [1, batch, units] to [batch, units]."""
    item = before_reshapes(value)
    if value.shape is None or item.shape is None:
        raise Declined
    require(len(value.shape) == 3 and value.shape[0] == 1 and item.shape[1:] == value.shape[2:])
    return item
