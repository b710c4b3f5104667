"""Picking elements by index."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Dim, DType, Node, Value, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import lowers


def as_indices(indices: Tensor) -> Tensor:
    return indices if indices.dtype is DType.INT64 else emit.cast(indices, DType.INT32)


def require_whole_bytes(table: Value, axis: int = 0, count: Dim = None) -> None:
    """LiteRT copies from the start of a byte, and so shifts a row, or a block of `count`, that starts within one."""
    if table.dtype is None or table.dtype.bits >= 8:
        return
    if count is None and table.shape is not None:
        count = dims.product(table.shape[axis:][1:])
    if not isinstance(count, int) or count * table.dtype.bits % 8:
        raise UnsupportedError(f"{table.dtype} rows or blocks that do not fill whole bytes, which LiteRT misreads")


@lowers("GATHER", moves_codes=True)
def _gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    axis, batch_dims = node.options
    require_whole_bytes(node.input(0), axis)
    batch_dims += indices.rank if batch_dims < 0 else 0
    return emit.op("GatherV2", x, as_indices(indices), axis, batch_dims=batch_dims)


@lowers("GATHER_ND", moves_codes=True)
def _gather_nd(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    if 0 in (x.shape or ()) and dims.is_static(node.output.shape) and 0 in node.output.shape:
        return emit.reshape(x, node.output.shape)  # TensorFlow's op rejects an empty input
    return emit.op("GatherNd", x, as_indices(indices))
