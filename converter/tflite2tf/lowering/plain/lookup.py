"""Looking rows up in a table. A quantized table keeps its type, and only the rows that are picked become floats."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, Quantization, Value, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.indexing import require_whole_bytes
from tflite2tf.lowering.quantized.block_parameters import dequantize_blocks
from tflite2tf.lowering.registry import lowers, no_exact_lowering


def _by_row(values: Tensor, rank: int) -> Tensor:
    """A value for each row, shaped to broadcast over rows of a tensor of this rank."""
    return emit.reshape(values, [-1] + [1] * (rank - 1))


def _scaled_blocks(rows: Tensor, ids: Tensor, quantization: Quantization, block_shape: tuple[int, ...]) -> Tensor:
    blocks, length = quantization.scale.shape[-1], block_shape[-1]
    if block_shape != (1, length) or dims.conflict(rows.dims[1], blocks * length):
        raise no_exact_lowering(f"blocks of {list(block_shape)} that are not equal parts of a row")
    scales = emit.cast(emit.gather(emit.constant(quantization.scale), ids), DType.FLOAT32)
    return emit.reshape(emit.reshape(rows, [-1, blocks, length]) * emit.expand_dims(scales, 2), [-1, blocks * length])


def _dequantized(rows: Tensor, ids: Tensor, table: Value) -> Tensor:
    if rows.dtype.is_float and table.origin is not None and table.origin.dtype.is_integer:
        return rows  # a pass has dequantized the whole table
    quantization = table.quantization
    if quantization is None or table.dtype not in (DType.INT8, DType.UINT8, DType.INT4, DType.INT2):
        raise UnsupportedError(
            f"float rows from {'an unquantized' if quantization is None else 'a'} {table.dtype} table"
        )
    if quantization.zero_point.any():
        raise no_exact_lowering("a table with a zero point, which LiteRT ignores")
    require_whole_bytes(table, count=quantization.block_shape[-1] if quantization.block_shape else None)
    codes = emit.cast(emit.cast(rows, DType.INT8), DType.FLOAT32)  # LiteRT reads uint8 as int8
    if quantization.block_shape:
        return _scaled_blocks(codes, ids, quantization, quantization.block_shape)
    if quantization.is_per_tensor:
        return codes * float(quantization.scale.flat[0])
    if quantization.axis:
        raise no_exact_lowering(f"a table with scales along axis {quantization.axis}")
    return codes * _by_row(emit.gather(emit.constant(quantization.scale, DType.FLOAT32), ids), rows.rank)


@lowers("EMBEDDING_LOOKUP", moves_codes=True)
def _embedding_lookup(node: Node, ids: Tensor, table: Tensor) -> Tensor:
    source, dtype = node.input(1), node.output.dtype
    if source.quantization is not None and source.has_nd_blocks:
        if dtype is None or not dtype.is_float:
            raise UnsupportedError(f"{dtype} rows from a table with a block_shape, which LiteRT rejects")
        return emit.cast(dequantize_blocks(table, source.quantization, ids), dtype)
    rows = emit.gather(table, ids)
    if dtype is None or dtype is source.dtype:
        require_whole_bytes(source)
        return rows
    return emit.cast(_dequantized(rows, ids, source), dtype)


def _divisors(combiner: str, weights: Tensor, bags: Tensor, count: Tensor) -> Tensor:
    """What each bag's sum is divided by. SegmentSum fails unless the bags are in order, as LiteRT needs them to be."""
    totals = emit.op("SegmentSum", weights if combiner == "MEAN" else weights * weights, bags, out_shape=(None,))
    totals = totals if combiner == "MEAN" else emit.op("Sqrt", totals)
    ones = emit.fill([count], 1, DType.FLOAT32)
    return emit.op("TensorScatterUpdate", ones, emit.expand_dims(bags, 1), emit.gather(totals, bags))


@lowers("EMBEDDING_LOOKUP_SPARSE")
def _sparse_lookup(
    node: Node, ids: Tensor, indices: Tensor, dense_shape: Tensor, weights: Tensor, table: Tensor
) -> Tensor:
    combiner = node.options.combiner
    if combiner not in ("SUM", "MEAN", "SQRTN"):
        raise UnsupportedError(f"combiner {combiner} is not in the schema")
    outer = emit.slice_(dense_shape, [0], [emit.size(dense_shape, 0) - 1])
    count, strides = emit.reduction("Prod", outer, [0]), emit.op("Cumprod", outer, 0, exclusive=True, reverse=True)
    bags = emit.reduction("Sum", indices * emit.pad(strides, [(0, 1)]), [1])
    weighted = emit.gather(table, ids) * _by_row(weights, table.rank)
    # Both runtimes skip a negative bag, and LiteRT also one past the end.
    sums = emit.op("UnsortedSegmentSum", weighted, emit.where(bags < count, bags, -1), count)
    if combiner != "SUM":
        sums = sums / _by_row(_divisors(combiner, weights, bags, count), table.rank)
    return emit.op("Reshape", sums, emit.concat([outer, emit.vector(emit.sizes(table)[1:])], 0))


@lowers("HASHTABLE_LOOKUP", moves_codes=True)
def _hashtable_lookup(node: Node, queries: Tensor, keys: Tensor, table: Tensor) -> list[Tensor]:
    require_whole_bytes(node.input(2))
    places = emit.op("LowerBound", emit.expand_dims(keys, 0), emit.expand_dims(queries, 0))
    rows = emit.minimum(emit.flatten(places), emit.size(keys, 0) - 1)
    hits = emit.op("Equal", emit.gather(keys, rows), queries)
    missing = emit.constant(b"" if table.dtype is DType.STRING else 0, table.dtype)
    return [emit.where(_by_row(hits, table.rank), emit.gather(table, rows), missing), emit.cast(hits, DType.UINT8)]
