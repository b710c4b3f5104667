"""Looking rows up in a table that the file dequantizes as a whole."""

from tflite2tf.backends.onnx.graph.build import as_int64, onnx
from tflite2tf.backends.onnx.graph.rearranging import is_weight
from tflite2tf.backends.onnx.native.registry import writes
from tflite2tf.ir import Node
from tflite2tf.lowering.builder.scope import Tensor


def _picks_dequantized_rows(node: Node) -> bool:
    maker = node.input(0).producer
    is_dequantized = maker is not None and maker.op == "DEQUANTIZE" and maker.input(0).constant is not None
    return is_dequantized and tuple(node.options) == (0, 0) and bool(node.input(1).shape)


@writes("GATHER", _picks_dequantized_rows)
def _rows(node: Node, table: Tensor, ids: Tensor) -> Tensor:
    """Picks codes and then scales them, since ONNX Runtime would keep the scaled table as floats."""
    if table.constant is not None or not is_weight(table) or table.dims[0] == 1:
        return onnx("Gather", table, as_int64(ids), axis=0)
    scaling = table.node
    operands = [_rows(node, x, ids) if x.rank == table.rank and x.dims[0] != 1 else x for x in scaling.inputs]
    return onnx(scaling.op, *operands, **scaling.attrs)
