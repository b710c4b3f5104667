"""Drops the output shape of a transposed convolution, where that is the one which Keras would work out.

>>> model = parse('''
... x = input float32[1,3,4,1]
... y = TRANSPOSE_CONV([1, 6, 8, 1], [[[[1.0], [2.0]]]], x, padding=SAME, stride_w=2, stride_h=2) float32
... ''')
>>> operators(raise_transposed_convolutions(model))
['Conv2DTranspose']
"""

from tflite2tf.ir import Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.mediapipe_layers import overhang
from tflite2tf.ops.raised.upsampling import surplus, transposed_size
from tflite2tf.ops.windows import Window, windows
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import is_float, static
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.sizes import SizeFormula, size_formulas


def raise_transposed_convolutions(model: Model) -> Model:
    return apply_rule(model, _raise_transposed, "TRANSPOSE_CONV", "CUSTOM:Convolution2DTransposeBias", names_sizes=True)


def _raise_transposed(editor: Editor, node: Node) -> None:
    require(is_float(node) and node.options.padding in ("SAME", "VALID"))
    product = present(traits_of(node).product)
    x = node.input(product.input)
    filter = node.input(product.weights)
    bias = node.optional_input(present(product.bias))
    for axis, window in enumerate(windows(node.options, static(filter.shape)[1:3]), 1):
        require(_has_usual_size(node, x, axis, window))
    with editor.replacing(node) as new:
        new.layer(node, "Conv2DTranspose", [x, filter, bias], node.options, into=node.output)


def _has_usual_size(node: Node, x: Value, axis: int, window: Window) -> bool:
    size = present(present(x.shape)[axis])
    new_size = present(node.output.shape)[axis]
    if isinstance(size, int) and isinstance(new_size, int):
        return new_size == transposed_size(window, size)
    if node.op == "CUSTOM":
        return overhang(node, axis, window) == window.stride + surplus(window)
    usual = SizeFormula.of(size) * SizeFormula(window.stride) + SizeFormula(surplus(window))
    return size_formulas(node.input(0))[axis] == usual
