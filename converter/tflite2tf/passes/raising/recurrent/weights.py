"""A layer's weights, as blocks of the file's constants that are put together only when they are loaded."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array, Constant, DType, Quantization, Value
from tflite2tf.passes.raising.matching import made_by
from tflite2tf.passes.raising.recurrent.reading import WHOLE, Declined, require
from tflite2tf.passes.rewiring import NodeList


class Block(NamedTuple):
    """Some rows and columns of a constant, or of its transpose. A vector counts as one row."""

    source: Value
    constant: Constant
    rows: range
    columns: range
    is_transposed: bool = False

    @staticmethod
    def of(value: Value) -> "Block":
        codes = symmetric_codes(value)
        value = codes or value
        constant = value.constant
        if constant is None or not (codes or constant.dtype in (DType.FLOAT32, DType.FLOAT16)):
            raise Declined
        require(len(constant.shape) in (1, 2) and constant.size)
        rows, columns = (1, *constant.shape)[-2:]
        return Block(value, constant, range(rows), range(columns))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def transposed(self) -> "Block":
        return self._replace(rows=self.columns, columns=self.rows, is_transposed=not self.is_transposed)

    def part(self, rows: slice = WHOLE, columns: slice = WHOLE) -> "Block":
        return self._replace(rows=self.rows[rows], columns=self.columns[columns])

    def load(self) -> Array:
        return self.taken_from(self.constant.numpy())

    def taken_from(self, data: Array) -> Array:
        """Returns the block as real numbers, from the data of the whole constant."""
        if self.source.is_quantized:
            assert self.source.quantization is not None
            data = self.source.quantization.dequantize(data)
        matrix = np.atleast_2d(data)
        matrix = matrix.T if self.is_transposed else matrix
        return matrix[self.rows.start : self.rows.stop, self.columns.start : self.columns.stop]


def symmetric_codes(value: Value) -> Value | None:
    """Returns the int8 matrix that the value is dequantized from, as are the weights of a dynamic-range layer."""
    node = made_by(value, "DEQUANTIZE")
    codes = node.input(0) if node else None
    if codes is None or codes.constant is None or codes.dtype is not DType.INT8 or codes.rank != 2:
        return None
    quantization = codes.quantization
    if quantization is None or quantization.block_shape or quantization.unreadable or quantization.zero_point.any():
        return None
    return codes


def _column_scales(block: Block) -> Array | None:
    """Returns the scale of each column, for a block of codes whose scales do not run down its rows."""
    quantization = block.source.quantization
    if quantization is None or not block.source.is_quantized:
        return None
    if quantization.is_per_tensor:
        return np.full(len(block.columns), quantization.scale.flat[0])
    if quantization.axis != (0 if block.is_transposed else 1):
        return None
    return quantization.scale.ravel()[block.columns.start : block.columns.stop]


def _quantization_of(row: Sequence[Block]) -> Quantization | None:
    """Returns the scales by which a back end can store the joined blocks as int8 again."""
    known = [scales for scales in map(_column_scales, row) if scales is not None and scales.all()]
    if len(known) < len(row):
        return None
    scale = np.concatenate(known)
    return Quantization(DType.INT8, scale, np.zeros(len(scale), np.int64), axis=1)


def _side_by_side(blocks: Sequence[Block]) -> list[Block]:
    """Joins neighbours within one constant, so that it is loaded once."""
    joined = [blocks[0]]
    for block in blocks[1:]:
        last = joined[-1]
        if block._replace(columns=last.columns) == last and block.columns.start == last.columns.stop:
            joined[-1] = last._replace(columns=range(last.columns.start, block.columns.stop))
        else:
            joined.append(block)
    return joined


def append_weights(nodes: NodeList, table: Sequence[Sequence[Block]], name: str, *, is_vector: bool = False) -> Value:
    """One constant from rows of blocks. If it is all of one original constant, it has that one's name and origin."""
    rows = [_side_by_side(row) for row in table]
    blocks = [block for row in rows for block in row]
    height, width = sum(row[0].shape[0] for row in rows), sum(block.shape[1] for block in rows[0])
    shape = (width,) if is_vector else (height, width)

    sources = list(dict.fromkeys(block.constant for block in blocks))

    def join(*arrays: Array) -> Array:
        data = dict(zip(sources, arrays))
        matrix = np.block([[block.taken_from(data[block.constant]) for block in row] for row in rows])
        return matrix.astype(np.float32, copy=False).reshape(shape)

    value = nodes.constant(Constant.derived(DType.FLOAT32, shape, join, *sources), DType.FLOAT32, name)
    if len(rows) == 1:
        value.quantization = _quantization_of(blocks)
    first = blocks[0]
    if all(block.source is first.source for block in blocks) and first.constant.size == height * width:
        value.name, value.origin = first.source.name, first.source.origin
    return value
