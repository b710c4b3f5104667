"""Writes down how a conversion has made each weight of the file's tensors.

A pass only leaves a function (`Constant.derived`). To learn what that does, it is run on stand-ins, never on the
weights. Most functions return a view, whose strides say all. The others are run on the elements' positions.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from tflite2tf.ir import Array, Constant, Node, Quantization
from tflite2tf.ir.constant import Derivation
from tflite2tf.limits import MOST_FOLDED_ELEMENTS
from tflite2tf.record.file_tensors import FileTensor
from tflite2tf.record.format import Json
from tflite2tf.record.layouts import layout_of_view, layouts_between
from tflite2tf.record.steps import OPERATORS, Piece, assembled, checksum

_DIGIT = 2**22  # positions go through float32 in digits this small, which no factor blurs
_MOST_PIECES = 2**12


def origins_of(weights: Mapping[str, Derivation], nodes: Iterable[Node], idle: Collection[str] = ()) -> dict[str, Any]:
    """Returns a record's `origins`. `nodes` are those of the converted model, and `idle` weights change no result."""
    steps = _Steps()
    entries = {}
    with np.errstate(all="ignore"):
        for name, derivation in weights.items():
            step = None if name in idle else steps.of_derivation(derivation)
            entries[name] = _entry(derivation, step, name in idle)
        rounded = [steps.of_constant(node.input(0).constant) for node in nodes if node.op == "FakeQuantize"]
    return {
        "structure": steps.structure,
        "steps": steps.written,
        "weights": entries,
        "rounded": sorted({step for step in rounded if step is not None}),
    }


def _entry(derivation: Derivation, step: int | None, is_idle: bool) -> Json:
    if step is not None:
        return {"shape": list(np.shape(derivation.function(*_blanks(derivation)))), "step": step}
    array = derivation.load()
    return {"shape": list(array.shape)} if is_idle else {"shape": list(array.shape), "checksum": checksum(array)}


class _Steps:
    """Its methods return the number of a step, or None for what cannot be traced to the file."""

    def __init__(self) -> None:
        self.written: list[Json] = []
        self.structure = ""
        self._known: dict[Constant, int | None] = {}

    def of_constant(self, constant: Constant | None) -> int | None:
        if constant is None or not constant.size:
            return None
        if constant not in self._known:
            self._known[constant] = self._of_new_constant(constant)
        return self._known[constant]

    def _of_new_constant(self, constant: Constant) -> int | None:
        if isinstance(constant, FileTensor):
            self.structure = constant.structure
            return self._add({"reads": list(map(list, constant.reads))}) if constant.reads else None
        if constant.derivation is None:
            return None
        function, sources = constant.derivation
        if getattr(function, "__func__", None) is Quantization.dequantize:
            return self.of_constant(sources[0])  # a tensor's step gives real numbers already
        if constant.dtype.is_float and any(source.dtype.is_integer for source in sources):
            return None  # it takes codes, and the stand-ins are real numbers
        return self.of_derivation(constant.derivation)

    def of_derivation(self, derivation: Derivation) -> int | None:
        if all(self.of_constant(source) is None for source in derivation.sources):
            return None
        blanks = _blanks(derivation)
        result = np.asarray(derivation.function(*blanks))
        if not result.size:
            return None
        if len(blanks) == 1 and np.may_share_memory(result, blanks[0]):
            return self._viewing(derivation.sources[0], blanks[0], result)
        if operator := _operator_of(derivation, result.size):
            views = [np.broadcast_to(blank, _broadcast_shape(blanks)) for blank in blanks]
            return self._add({"operator": operator, "of": list(map(self._viewing, derivation.sources, blanks, views))})
        pieces = _pieces_of(derivation)
        if not pieces:
            return None
        operands = {index: self._operand(derivation.sources[index]) for index in sorted({p.step for p in pieces})}
        return self._assembling(result.size, [piece._replace(step=operands[piece.step]) for piece in pieces])

    def _viewing(self, source: Constant, blank: Array, view: Array) -> int:
        if view.flags.c_contiguous and view.size == blank.size:
            return self._operand(source)
        return self._assembling(view.size, [Piece(self._operand(source), layout_of_view(view, blank))])

    def _assembling(self, size: int, pieces: list[Piece]) -> int:
        return self._add({"size": size, "pieces": [piece.to_json() for piece in pieces]})

    def _operand(self, constant: Constant) -> int:
        """Returns its step. One that the file does not store is spelled out."""
        step = self.of_constant(constant)
        return self._add({"numbers": constant.numpy().astype(np.float32).ravel().tolist()}) if step is None else step

    def _add(self, step: Json) -> int:
        self.written.append(step)
        return len(self.written) - 1


def _blanks(derivation: Derivation) -> list[Array]:
    """Returns zeros in the shapes of the sources. Large ones take no memory until they are touched."""
    return [np.zeros(source.shape, np.float32) for source in derivation.sources]


def _broadcast_shape(arrays: list[Array]) -> tuple[int, ...]:
    return np.broadcast_shapes(*(array.shape for array in arrays))


def _samples(derivation: Derivation) -> list[Array]:
    """Returns unequal numbers of both signs, in the shapes of the sources."""
    return [
        (20 * np.sin(np.arange(source.size, dtype=np.float32) + np.float32(1 + index / 7))).reshape(source.shape)
        for index, source in enumerate(derivation.sources)
    ]


def _operator_of(derivation: Derivation, size: int) -> str | None:
    """Returns the name of the arithmetic that it does, if it is folded from two small constants."""
    if len(derivation.sources) != 2 or size > MOST_FOLDED_ELEMENTS:
        return None
    samples = _samples(derivation)
    try:
        if np.prod(_broadcast_shape(samples)) != size:
            return None
    except ValueError:
        return None
    found = np.ravel(derivation.function(*samples))
    return next((name for name, apply in OPERATORS.items() if np.array_equal(np.ravel(apply(*samples)), found)), None)


def _pieces_of(derivation: Derivation) -> list[Piece] | None:
    """Returns the pieces that it assembles, with the sources' positions for their steps. None if it does more."""
    pieces: list[Piece] = []
    for index, source in enumerate(derivation.sources):
        factors = _probed(derivation, index, np.ones(source.size, np.float32))
        if not np.isfinite(factors).all():
            return None
        digits = _position_digits(derivation, index)
        while factors.any():
            factor = float(factors[np.argmax(factors != 0)])
            is_taken = factors == factor
            positions = sum(np.rint(found[is_taken] / np.float64(factor)) * unit for unit, found in digits)
            layouts = layouts_between(np.flatnonzero(is_taken), np.asarray(positions, np.int64))
            if layouts is None or len(pieces) > _MOST_PIECES:
                return None
            pieces += [Piece(index, layout, factor) for layout in layouts]
            factors = np.where(is_taken, 0, factors)
    return pieces if _give_the_same(pieces, derivation) else None


def _position_digits(derivation: Derivation, index: int) -> list[tuple[int, Array]]:
    """Returns its results for the two digits of one source's positions, each with the digit's unit."""
    size = derivation.sources[index].size
    low = np.resize(np.arange(min(size, _DIGIT), dtype=np.float32), size)
    digits = [(1, _probed(derivation, index, low))]
    if size > _DIGIT:
        high = np.arange(-(-size // _DIGIT), dtype=np.float32).repeat(_DIGIT)[:size]
        digits.append((_DIGIT, _probed(derivation, index, high)))
    return digits


def _probed(derivation: Derivation, index: int, flat: Array) -> Array:
    """Returns its flat result, with these numbers for one source and zeros for the others."""
    stand_ins = _blanks(derivation)
    stand_ins[index] = flat.reshape(stand_ins[index].shape)
    return np.ravel(derivation.function(*stand_ins))


def _give_the_same(pieces: list[Piece], derivation: Derivation) -> bool:
    samples = _samples(derivation)
    wanted = np.ravel(derivation.function(*samples))
    if not all(piece.layout.fits(wanted.size, samples[piece.step].size) for piece in pieces):
        return False
    return np.array_equal(assembled(wanted.size, pieces, dict(enumerate(samples))), wanted)
