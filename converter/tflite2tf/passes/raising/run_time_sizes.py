"""Reasoning about sizes that are known only when the model runs.

Shape inference gives up on a size such as `T - 2`. Here each such size gets a symbol of its own, so that two uses of
it are seen to be equal, and the model's arithmetic on sizes is followed as formulas such as `3 * T + 1`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import count

import numpy as np

from tflite2tf.ir import Array, Dim, Model, Node, Symbol, Value, dims
from tflite2tf.ops import OpDef, definition_of
from tflite2tf.ops.rules import entries, known
from tflite2tf.passes.raising.matching import Rule, apply_rule, made_by
from tflite2tf.passes.shape_inference import ShapeInference, infer_shapes, is_small

_MOST_STEPS = 24  # of arithmetic between a SHAPE and the operand that it ends in


class _NamingSizes(ShapeInference):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._symbols = (Symbol.named(f"?{number}") for number in count())
        # In a subgraph, one symbol would stand for another size in each call.
        self._called = {inner for node in model.nodes() for graph in node.graphs for inner in graph.nodes}

    def infer(self, node: Node, definition: OpDef | None) -> None:
        super().infer(node, definition)
        for value in () if node in self._called else node.outputs:
            if value.shape and None in value.shape and definition:
                value.shape = tuple(next(self._symbols) if size is None else size for size in value.shape)


def with_named_sizes(model: Model, rewrite: Callable[[Model], Model]) -> Model:
    """Runs a pass while the sizes that inference leaves unknown have symbols."""
    if not any(None in (value.shape or ()) for node in model.nodes() for value in node.outputs):
        return rewrite(model)
    return infer_shapes(rewrite(_NamingSizes(model).run()))


def apply_with_named_sizes(model: Model, rule: Rule) -> Model:
    return with_named_sizes(model, lambda named: apply_rule(named, rule))


@dataclass(frozen=True)
class Formula:
    """A whole number plus multiples of unknowns, each of which is a product of symbols or a remainder."""

    number: int = 0
    multiples: frozenset[tuple[Hashable, int]] = frozenset()

    @staticmethod
    def of(size: int | Symbol) -> Formula:
        return Formula(0, frozenset({(size.names, size.factor)})) if isinstance(size, Symbol) else Formula(int(size))

    def __add__(self, other: Formula) -> Formula:
        factors = dict(self.multiples)
        for unknown, factor in other.multiples:
            factors[unknown] = factors.get(unknown, 0) + factor
        return Formula(self.number + other.number, frozenset(term for term in factors.items() if term[1]))

    def __sub__(self, other: Formula) -> Formula:
        return self + other * Formula(-1)

    def __mul__(self, other: Formula) -> Formula:
        if self.multiples and other.multiples:
            return _unknown("*", self, other)
        varying, scale = (self, other.number) if self.multiples else (other, self.number)
        multiples = frozenset((unknown, factor * scale) for unknown, factor in varying.multiples if scale)
        return Formula(varying.number * scale, multiples)

    def __mod__(self, other: Formula) -> Formula:
        is_fixed = not self.multiples and not other.multiples and other.number
        return Formula(self.number % other.number) if is_fixed else _unknown("%", self, other)


def _unknown(*definition: Hashable) -> Formula:
    return Formula(0, frozenset({(definition, 1)}))


_ARITHMETIC: dict[str, Callable[..., object]] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "FLOOR_MOD": np.remainder,
}
_JOINING = ("CONCATENATION", "PACK")
_PICKING = ("STRIDED_SLICE", "SLICE", "GATHER", "RESHAPE", "EXPAND_DIMS", "SQUEEZE")  # from their first operand


def formulas(value: Value) -> list[Formula] | None:
    """One for each element of a small integer tensor, if all of them can be followed."""
    found = _Follower().follow(value, _MOST_STEPS)
    return None if found is None else list(found.flat)


def _array_of(sizes: list[Dim] | None) -> Array | None:
    found = [Formula.of(size) for size in sizes or () if size is not None]
    return np.array(found, object) if sizes is not None and len(found) == len(sizes) else None


class _Follower:
    def __init__(self) -> None:
        self._found: dict[Value, Array | None] = {}

    def follow(self, value: Value, steps: int) -> Array | None:
        if not steps or value.dtype is None or not value.dtype.is_integer or not is_small(value):
            return None
        if value not in self._found:
            assert dims.is_static(value.shape)
            found = _array_of(entries(value))
            found = self._computed(value, steps - 1) if found is None else found
            self._found[value] = None if found is None else np.asarray(found, object).reshape(value.shape)
        return self._found[value]

    def _computed(self, value: Value, steps: int) -> Array | None:
        node = made_by(value, *_ARITHMETIC, *_JOINING, *_PICKING)
        if node is None:
            return None
        arrays = [
            known(operand) if index and node.op in _PICKING else self.follow(operand, steps)
            for index, operand in enumerate(node.operands)
        ]
        if any(array is None for array in arrays):
            return None
        if node.op in _ARITHMETIC:
            return np.asarray(_ARITHMETIC[node.op](*arrays), object)
        definition = definition_of(node)
        assert definition is not None and definition.fold is not None
        folded = definition.fold(node, *arrays)
        return None if folded is None else np.asarray(folded, object)
