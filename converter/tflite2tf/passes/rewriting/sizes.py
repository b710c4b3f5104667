"""Reasoning about sizes that are known only when the model runs.

Shape inference gives up on a size such as `T - 2`. Here each such size gets a symbol of its own, so that two uses of
it are seen to be equal, and the model's arithmetic on sizes is followed as formulas such as `3 * T + 1`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from tflite2tf.ir import Array, Model, Node, Symbol, Value
from tflite2tf.ops import OpDef, definition_of
from tflite2tf.ops.rules import entries, known
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import made_by, static
from tflite2tf.passes.rewriting.reshapes import RESHAPES
from tflite2tf.passes.rewriting.walks import MOST_STEPS
from tflite2tf.passes.shape_inference import ShapeInference, is_small


class _NamingSizes(ShapeInference):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._symbols = (Symbol.named(f"?{number}") for number in count())
        # In a subgraph, one symbol would stand for another size in each call.
        self._called = {inner for node in model.nodes() for graph in node.graphs for inner in graph.nodes}

    def infer(self, node: Node, definition: OpDef | None) -> None:
        super().infer(node, definition)
        if definition and node not in self._called:
            name_sizes_of(node, self._symbols)


def name_sizes_of(node: Node, symbols: Iterator[Symbol]) -> None:
    """Gives each unknown size of the node's outputs the next of the symbols."""
    for value in node.outputs:
        if value.shape and None in value.shape:
            value.shape = tuple(next(symbols) if size is None else size for size in value.shape)


def name_unknown_sizes(model: Model) -> bool:
    """Gives the sizes that inference leaves unknown symbols, until it runs again. Tells whether there were any."""
    has_unknown = any(None in (value.shape or ()) for node in model.nodes() for value in node.outputs)
    if has_unknown:
        _NamingSizes(model).run()
    return has_unknown


@dataclass(frozen=True)
class SizeFormula:
    """A whole number plus multiples of unknowns, each of which is a product of symbols or a remainder."""

    number: int = 0
    multiples: frozenset[tuple[Hashable, int]] = frozenset()

    @staticmethod
    def of(size: int | Symbol) -> SizeFormula:
        if isinstance(size, Symbol):
            return SizeFormula(0, frozenset({(size.names, size.factor)}))
        return SizeFormula(int(size))

    def __add__(self, other: SizeFormula) -> SizeFormula:
        factors = dict(self.multiples)
        for unknown, factor in other.multiples:
            factors[unknown] = factors.get(unknown, 0) + factor
        return SizeFormula(self.number + other.number, frozenset(term for term in factors.items() if term[1]))

    def __sub__(self, other: SizeFormula) -> SizeFormula:
        return self + other * SizeFormula(-1)

    def __mul__(self, other: SizeFormula) -> SizeFormula:
        if self.multiples and other.multiples:
            return _unknown("*", self, other)
        if other.multiples:
            return other * self
        scale = other.number
        multiples = frozenset((unknown, factor * scale) for unknown, factor in self.multiples if scale)
        return SizeFormula(self.number * scale, multiples)

    def __mod__(self, other: SizeFormula) -> SizeFormula:
        is_fixed = not self.multiples and not other.multiples and other.number
        return SizeFormula(self.number % other.number) if is_fixed else _unknown("%", self, other)


def _unknown(*definition: Hashable) -> SizeFormula:
    return SizeFormula(0, frozenset({(definition, 1)}))


_ARITHMETIC: dict[str, Callable[..., object]] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "FLOOR_MOD": np.remainder,
}
_JOINING = ("CONCATENATION", "PACK")
_PICKING = ("STRIDED_SLICE", "SLICE", "GATHER", *RESHAPES)  # from their first operand


def size_formulas(value: Value) -> list[SizeFormula]:
    """Returns a formula for each element of a small integer tensor. Declines unless all of them can be followed."""
    return list(_follow(value, {}, MOST_STEPS).flat)


def _follow(value: Value, found: dict[Value, Array], steps: int) -> Array:
    """Returns the formulas in the value's shape. `found` has those of the values that have been followed."""
    require(steps and present(value.dtype).is_integer and is_small(value))
    if value not in found:
        sizes = entries(value)
        if sizes is None or None in sizes:
            formulas: object = _computed(value, found, steps - 1)
        else:
            formulas = [SizeFormula.of(present(size)) for size in sizes]
        found[value] = np.asarray(formulas, object).reshape(static(value.shape))
    return found[value]


def _computed(value: Value, found: dict[Value, Array], steps: int) -> object:
    node = present(made_by(value, *_ARITHMETIC, *_JOINING, *_PICKING))
    if node.op in _PICKING:
        source, *positions = node.operands
        arrays = [_follow(source, found, steps), *(present(known(operand)) for operand in positions)]
    else:
        arrays = [_follow(operand, found, steps) for operand in node.operands]
    if node.op in _ARITHMETIC:
        return _ARITHMETIC[node.op](*arrays)
    fold = present(present(definition_of(node)).fold)
    return present(fold(node, *arrays))
