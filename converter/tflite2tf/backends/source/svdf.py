"""SVDF as layers: a dense one makes features, a memory keeps their last few values, and time weights sum those."""

from tflite2tf.ir import DType, Node, dims


def memory_shape(node: Node) -> tuple[int, int] | None:
    """Returns the number of filters and the length of their memory, or None if layers cannot stand for the operator."""
    x, _, time_weights = node.operands[:3]
    if node.options.fused_activation_function in ("TANH", "SIGN_BIT"):
        return None
    if x.dtype is not DType.FLOAT32 or x.shape is None or len(x.shape) != 2 or not dims.is_static(time_weights.shape):
        return None
    filters, length = time_weights.shape
    return (filters, length) if node.input(4).shape == (x.shape[0], filters * length) else None
