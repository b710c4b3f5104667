"""The bookkeeping of a WHILE that walks along a sequence: its counters, and how it reads and stores each step."""

from typing import NamedTuple

from tflite2tf.ir import Dim, DType, Node, Value, dims
from tflite2tf.ops.rules import entries, integers
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import either_order, made_by, static
from tflite2tf.passes.rewriting.reshapes import before_copies
from tflite2tf.passes.rewriting.walks import MOST_NODES, end_of_trail, nearby

_MOST_INTEGERS = 3  # in one operand: an entry for each axis of a sequence
_MOST_DEPTH = 4  # of the arithmetic on them


class _Integer(NamedTuple):
    """An integer in the loop: `offset`, plus the number of turns that are done if it `counts`."""

    offset: int
    counts: bool = False


_TURN = _Integer(0, counts=True)
_ZERO = _Integer(0)
_REST = _Integer(-1)  # as the length of a slice


class Store(NamedTuple):
    """A loop variable that collects an item on each turn."""

    item: Value
    keeps_all: bool  # or else only the last, on an axis of size 1


def list_operation(value: Value, name: str) -> Node | None:
    """Returns the value's producer, if that is TensorFlow's or LiteRT's operator `TensorList<name>`."""
    node = value.producer
    return node if node and node.custom_code.removeprefix("Flex") == f"TensorList{name}" else None


class LoopFrame:
    """A loop's variables go by the inputs of its body."""

    def __init__(self, loop: Node) -> None:
        self._condition, self.body = loop.graphs
        self.initial = dict(zip(self.body.inputs, loop.operands))
        self.next = dict(zip(self.body.inputs, self.body.outputs))
        self.final = dict(zip(self.body.inputs, loop.outputs))
        self._variables = dict(zip(self._condition.inputs, self.body.inputs))

    def is_invariant(self, value: Value) -> bool:
        return self.next.get(value) is value

    def outside(self, value: Value) -> Value:
        """Returns the loop's operand for a variable that never changes, and any other value as it is."""
        return self.initial[value] if self.is_invariant(value) else value

    def turns(self) -> Dim:
        """Returns how often the loop runs. Its condition may compare several counters, each with the same limit."""
        tests = nearby([_test(self._condition.outputs[0])], _conjuncts)
        require(len(tests) <= MOST_NODES)
        limits = set()
        for test in tests:
            if test.op == "LESS":
                counter, limit = (self._variables.get(value, value) for value in test.operands)
                require(self._integers(counter) == [_TURN])
                limits.add(_lone_entry(self.outside(limit)))
        require(len(limits) == 1 and limits.isdisjoint((None, 0)))
        return limits.pop()

    def sequence_read_by(self, value: Value) -> Value | None:
        """Returns the tensor outside the loop, [time, batch, width], of which the value is this turn's step.

        Returns None if the value is no item of anything, and declines if it is another one.
        """
        gather = made_by(value, "GATHER")
        node = gather or list_operation(value, "GetItem")
        if node is None:
            return None
        require(self._integers(node.input(1)) == [_TURN] and self.is_invariant(node.input(0)))
        sequence = self.initial[node.input(0)]
        if gather:
            require(gather.options.axis in (0, -3) and not gather.options.batch_dims)
        elif unstacking := list_operation(sequence, "FromTensor"):
            sequence = unstacking.input(0)
        require(sequence.rank == 3 and sequence.dtype is DType.FLOAT32)
        return sequence

    def store(self, variable: Value) -> Store:
        """Reads a variable that the loop leaves with nothing but the items that it has collected."""
        if node := list_operation(self.next[variable], "SetItem"):
            reserve = present(list_operation(self.initial[variable], "Reserve"))
            require(node.input(0) is variable)
            return self._store_at(self._integers(node.input(1)), node.input(2), _lone_entry(reserve.input(1)))
        shape = present(self.initial[variable].shape)
        require(len(shape) == 3)
        updated = end_of_trail(self.next[variable], _before_idle_cast)
        if node := made_by(updated, "DYNAMIC_UPDATE_SLICE"):
            target, update, corner = node.operands
            starts = self._integers(corner)
            require(target is variable and starts[1:] == [_ZERO, _ZERO])
            require(dims.compatible(present(update.shape)[1:], shape[1:]))
            return self._store_at(starts[:1], _item_of(update), shape[0])
        if node := made_by(updated, "CONCATENATION"):
            require(node.options.axis in (0, -3) and len(node.inputs) == 3)
            before, item, after = node.operands
            start, row = self._rows(before, variable)
            next_row = row._replace(offset=row.offset + 1)
            require(start == _ZERO and self._rows(after, variable) == (next_row, _REST))
            return self._store_at([row], _item_of(item), shape[0])
        return Store(_item_of(updated), keeps_all=False)

    def _store_at(self, place: list[_Integer], item: Value, capacity: Dim) -> Store:
        """Returns the store that has a place for each turn, or one place that each turn overwrites."""
        require((place, capacity) in (([_TURN], self.turns()), ([_ZERO], 1)))
        return Store(item, keeps_all=place == [_TURN])

    def _rows(self, value: Value, variable: Value) -> tuple[_Integer, _Integer]:
        """Returns the start and the length of a slice along the variable's first axis, which change with each turn."""
        node = present(made_by(value, "SLICE"))
        starts = self._integers(node.input(1))
        lengths = self._integers(node.input(2))
        require(node.input(0) is variable and starts[1:] == [_ZERO, _ZERO] and len(lengths) == 3)
        for length, size in zip(lengths[1:], present(variable.shape)[1:]):
            require(length == _REST or (length.offset == size and not length.counts))
        return starts[0], lengths[0]

    def _integers(self, value: Value, depth: int = _MOST_DEPTH) -> list[_Integer]:
        """Returns the entries of an integer scalar or vector."""
        value = before_copies(value)
        require(depth and value.dtype in (DType.INT32, DType.INT64))
        if (fixed := integers(self.outside(value))) is not None:
            return [_Integer(number) for number in fixed]
        if value in self.next:
            step = present(made_by(self.next[value], "ADD"))
            require(any(a is value and _lone_entry(self.outside(b)) == 1 for a, b in either_order(step)))
            [start] = static((_lone_entry(self.initial[value]),))
            return [_Integer(start, counts=True)]
        node = present(made_by(value, "ADD", "CONCATENATION", "PACK", "CAST"))
        require(len(node.inputs) <= _MOST_INTEGERS and value.rank in (0, 1))
        found = [integer for operand in node.operands for integer in self._integers(operand, depth - 1)]
        if node.op != "ADD":
            return found
        require(len(found) == 2)
        a, b = found
        require(not (a.counts and b.counts))
        return [_Integer(a.offset + b.offset, a.counts or b.counts)]


def _test(condition: Value) -> Node:
    return present(made_by(before_copies(condition), "LOGICAL_AND", "LESS"))


def _conjuncts(test: Node) -> list[Node]:
    return [_test(value) for value in test.operands] if test.op == "LOGICAL_AND" else []


def _before_idle_cast(value: Value) -> Value | None:
    cast = made_by(value, "CAST")
    return cast.input(0) if cast and cast.input(0).dtype is value.dtype else None


def _lone_entry(value: Value) -> Dim:
    found = entries(value) if value.dtype in (DType.INT32, DType.INT64) else None
    return found[0] if found and len(found) == 1 else None


def _item_of(value: Value) -> Value:
    """Returns the [batch, units] that a value of [1, batch, units] was reshaped from."""
    item = before_copies(value)
    shape = present(value.shape)
    require(len(shape) == 3 and shape[0] == 1 and present(item.shape)[1:] == shape[2:])
    return item
