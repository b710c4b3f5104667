"""Makes an export's weights again from an original's tensors, as its record says. Nothing in the record is trusted."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, Constant, DType
from tflite2tf.ir.constant import Derivation
from tflite2tf.limits import MOST_DEFERRED_STEPS, MOST_RANK
from tflite2tf.record.format import Json, reading_a_record
from tflite2tf.record.steps import OPERATORS, Piece, assembled, integer

# What making one weight may cost, in elements: a base, and a factor on those of all the original's tensors.
_MOST_WORK, _MOST_WORK_PER_ELEMENT = 2**22, 16
_WORK_OF_A_CALL = 64
_MOST_DEPTH = 2 * MOST_DEFERRED_STEPS + 2  # an operand that is broadcast takes a step of its own


class ExportedWeight(NamedTuple):
    shape: tuple[int, ...]
    derivation: Derivation | None  # None if the file does not store it
    checksum: int | None = None  # of such a weight, unless it changes no result


class Rebuilt(NamedTuple):
    weights: dict[str, ExportedWeight]
    rounded: list[Constant]  # what a fake-quant node keeps on its codes


class _Step(NamedTuple):
    result: Constant
    work: int
    depth: int


def rebuilt(origins: Json, tensors: Mapping[tuple[int, int], Constant]) -> Rebuilt:
    """`tensors` give the original's real numbers as float32, by the operator's number and the operand's position."""
    most_work = _MOST_WORK + _MOST_WORK_PER_ELEMENT * sum(tensor.size for tensor in set(tensors.values()))
    with reading_a_record():
        steps: dict[int, _Step] = {}
        for number, written in enumerate(origins["steps"]):
            steps[number] = step = _step(written, steps, tensors)
            if step.work > most_work or step.depth > _MOST_DEPTH:
                raise ValueError("no conversion takes so much")
        weights = {name: _weight(entry, steps) for name, entry in origins["weights"].items()}
        return Rebuilt(weights, [steps[number].result for number in origins["rounded"]])


def _weight(entry: Json, steps: Mapping[int, _Step]) -> ExportedWeight:
    shape = tuple(map(integer, entry["shape"]))
    if len(shape) > MOST_RANK or min(shape, default=0) < 0:
        raise ValueError(shape)
    if "step" not in entry:
        return ExportedWeight(shape, None, entry.get("checksum"))
    source = steps[entry["step"]].result
    if source.size != math.prod(shape):
        raise ValueError(shape)
    return ExportedWeight(shape, Derivation(lambda array: array.reshape(shape), (source,)))


def _step(written: Json, earlier: Mapping[int, _Step], tensors: Mapping[tuple[int, int], Constant]) -> _Step:
    if "reads" in written:
        tensor, *others = {tensors[operator, position] for operator, position in written["reads"]}
        if others:
            raise UnsupportedError("the tuned model has one weight where this original has several separate tensors")
        return _Step(tensor, tensor.size, 0)
    if "numbers" in written:
        numbers = Constant.of([float(number) for number in written["numbers"]], DType.FLOAT32)
        return _Step(numbers, numbers.size, 0)
    if "operator" in written:
        first, second = (earlier[number] for number in written["of"])
        return _arithmetic(OPERATORS[written["operator"]], first, second)
    return _assembly(integer(written["size"]), list(map(Piece.from_json, written["pieces"])), earlier)


def _arithmetic(operator: Callable[[Array, Array], Array], first: _Step, second: _Step) -> _Step:
    def compute(*operands: Array) -> Array:
        with np.errstate(all="ignore"):
            return operator(*(operand.astype(np.float32).ravel() for operand in operands))

    if first.result.size != second.result.size:
        raise ValueError("the operands differ in size")
    return _derived(first.result.size, compute, [first, second], 0)


def _assembly(size: int, pieces: Sequence[Piece], earlier: Mapping[int, _Step]) -> _Step:
    sources = {piece.step: earlier[piece.step] for piece in pieces}
    for piece in pieces:
        if len(piece.layout.axes) > 2 * MOST_RANK or not piece.layout.fits(size, sources[piece.step].result.size):
            raise ValueError("a piece leaves its arrays")
        if not 0 < abs(piece.factor) <= float(np.finfo(np.float32).max):
            raise ValueError(piece.factor)

    def assemble(*arrays: Array) -> Array:
        return assembled(size, pieces, dict(zip(sources, arrays)))

    return _derived(size, assemble, list(sources.values()), sum(p.layout.size + _WORK_OF_A_CALL for p in pieces))


def _derived(size: int, function: Callable[..., Array], sources: Sequence[_Step], extra_work: int) -> _Step:
    result = Constant.derived(DType.FLOAT32, (size,), function, *(source.result for source in sources))
    work = size + extra_work + _WORK_OF_A_CALL + sum(source.work for source in sources)
    return _Step(result, work, 1 + max(source.depth for source in sources))
