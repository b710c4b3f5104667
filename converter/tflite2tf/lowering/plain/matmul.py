"""Matrix products."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.activation import fused_activation
from tflite2tf.lowering.plain.convolution import add_bias
from tflite2tf.lowering.registry import FLOATS, lowers


def as_rows(x: Tensor, weights: Tensor) -> Tensor:
    """FULLY_CONNECTED's input, flattened to the width of the weights."""
    return emit.reshape(x, [-1, emit.size(weights, 1)])


def from_rows(node: Node, x: Tensor, rows: Tensor) -> Tensor:
    """FULLY_CONNECTED's output, with the input's leading axes if it keeps them."""
    if not node.options.keep_num_dims or (x.shape is not None and x.rank == 2):
        return rows
    units = emit.size(rows, 1)
    if x.shape is None:
        leading = emit.op("StridedSlice", emit.shape_of(x), [0], [-1], [1])
        return emit.op("Reshape", rows, emit.concat([leading, emit.vector([units])], 0))
    static = [size if isinstance(size, int) else -1 for size in x.dims[:-1]]
    return emit.reshape(rows, [*(static if static.count(-1) < 2 else emit.sizes(x)[:-1]), units])


@lowers("FULLY_CONNECTED", FLOATS)
def _fully_connected(node: Node, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    if node.options.weights_format != "DEFAULT":
        raise UnsupportedError(f"weights_format {node.options.weights_format} on float weights")
    if node.options.quant_spec:
        raise UnsupportedError("a quant_spec on float weights")
    product = emit.matmul(as_rows(x, weights), weights, transpose_b=True)
    return from_rows(node, x, fused_activation(node, add_bias(product, bias)))


def batch_product(node: Node, x: Tensor, y: Tensor) -> Tensor:
    options = node.options
    return emit.op("BatchMatMulV2", x, y, adj_x=options.adj_x, adj_y=options.adj_y, out_shape=node.output.shape)


@lowers("BATCH_MATMUL", FLOATS | {DType.INT32})
def raw_batch_matmul(node: Node, x: Tensor, y: Tensor) -> Tensor:
    """Of floats; or of int8 to int32, whatever the zero points are."""
    if node.output.dtype is DType.INT32 and x.dtype is y.dtype is DType.INT8:
        x, y = emit.cast(x, DType.INT32), emit.cast(y, DType.INT32)
    return batch_product(node, x, y)
