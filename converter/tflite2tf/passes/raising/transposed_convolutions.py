"""Drops the output shape of a transposed convolution, where that is the one which Keras would work out.

>>> model = parse('''
... x = input float32[1,3,4,1]
... y = TRANSPOSE_CONV([1, 6, 8, 1], [[[[1.0], [2.0]]]], x, padding=SAME, stride_w=2, stride_h=2) float32
... ''')
>>> operators(raise_transposed_convolutions(model))
['Conv2DTranspose']
"""

from tflite2tf.ir import Model, Node, Value, dims
from tflite2tf.ops import traits_of
from tflite2tf.ops.mediapipe_layers import overhang
from tflite2tf.ops.raised.upsampling import surplus, transposed_size
from tflite2tf.ops.windows import Window, windows
from tflite2tf.passes.raising.layer_edits import append_raised, is_float
from tflite2tf.passes.raising.matching import Site
from tflite2tf.passes.raising.run_time_sizes import Formula, apply_with_named_sizes, formulas

_KINDS = ("TRANSPOSE_CONV", "CUSTOM:Convolution2DTransposeBias")


def raise_transposed_convolutions(model: Model) -> Model:
    if not any(node.kind in _KINDS for node in model.nodes()):
        return model
    return apply_with_named_sizes(model, _raise_transposed)


def _has_usual_size(node: Node, x: Value, axis: int, window: Window) -> bool:
    size = x.shape[axis] if x.shape else None
    if size is None or node.output.shape is None:
        return False
    if isinstance(size, int) and isinstance(node.output.shape[axis], int):
        return node.output.shape[axis] == transposed_size(window, size)
    if node.op == "CUSTOM":
        return overhang(node, axis, window) == window.stride + surplus(window)
    target = formulas(node.input(0))
    return target is not None and target[axis] == Formula.of(size) * Formula(window.stride) + Formula(surplus(window))


def _raise_transposed(site: Site, node: Node) -> bool:
    if node.kind not in _KINDS or not is_float(node) or node.options.padding not in ("SAME", "VALID"):
        return False
    product = traits_of(node).product
    assert product is not None and product.bias is not None
    x, filter, bias = node.input(product.input), node.input(product.weights), node.optional_input(product.bias)
    if not dims.is_static(filter.shape):
        return False
    axes = windows(node.options, filter.shape[1:3])
    if not all(_has_usual_size(node, x, axis, window) for axis, window in enumerate(axes, 1)):
        return False
    append_raised(site, node, "Conv2DTranspose", [x, filter, bias], node.options, into=node.output)
    return True
