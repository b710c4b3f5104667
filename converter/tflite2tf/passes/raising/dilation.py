"""Makes a convolution between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND a dilated one.

>>> model = parse('''
... x = input float32[1,1,6,1]
... phases = SPACE_TO_BATCH_ND(x, [1, 2], [[0, 0], [2, 2]])
... filter = Const([[[[1.0], [2.0], [3.0]]]])
... a = CONV_2D(phases, filter, [0.5], padding=VALID, stride_w=1, stride_h=1, dilation_w_factor=1, dilation_h_factor=1)
... y = BATCH_TO_SPACE_ND(a, [1, 2], [[0, 0], [0, 0]])
... ''')
>>> options = raise_dilation(model).graphs[0].nodes[-1].options
>>> operators(model), options.padding, options.dilation_w_factor
(['CONV_2D'], 'SAME', 2)
"""

from typing import Any

from tflite2tf.ir import Model, Node, Value
from tflite2tf.ops.rules import integers
from tflite2tf.ops.windows import Window, windows
from tflite2tf.passes.rewriting.declining import Declined, present, require
from tflite2tf.passes.rewriting.matching import is_float, made_by, pointwise_operand, private_chain, static
from tflite2tf.passes.rewriting.new_nodes import altered
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.sizes import size_formulas

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "Conv1D", "DepthwiseConv1D")


def raise_dilation(model: Model) -> Model:
    return apply_rule(model, _raise_dilation, "BATCH_TO_SPACE_ND", names_sizes=True)


def _raise_dilation(editor: Editor, join: Node) -> None:
    chain = _chain_before(join)
    convolution = chain[0]
    split = present(made_by(convolution.input(0), "SPACE_TO_BATCH_ND"))
    blocks = present(integers(split.input(1)))
    sizes = _window_sizes(convolution)
    require(blocks == integers(join.input(1)) and len(sizes) == len(blocks))
    margins = _net_margins(split, join)

    is_same = any(margins) and margins == _same_margins(sizes, blocks)
    options = _dilated(convolution.options, blocks, "SAME" if is_same else "VALID")
    results = [*(altered(link.output, join.output.shape) for link in chain[:-1]), join.output]
    with editor.replacing(join) as new:
        value = split.input(0)
        if any(margins) and not is_same:
            pairs = [(0, 0), *zip(margins[::2], margins[1::2]), (0, 0)]
            value = new.op("PAD", value, new.integers(pairs, f"{value.name}/paddings"))
        value = new.again(convolution, [value, *convolution.inputs[1:]], options, into=results[0])
        for link, result in zip(chain[1:], results[1:]):
            value = new.pointwise(link, value, into=result)


def _chain_before(join: Node) -> list[Node]:
    """Returns a convolution, and the activations between it and the BATCH_TO_SPACE_ND."""

    def images_read_by(node: Node) -> Value | None:
        if node.op in _CONVOLUTIONS and is_float(node):
            return node.input(0)
        return pointwise_operand(node, node.output.rank or 0)

    chain = []
    for node in private_chain(join, join.input(0), images_read_by):
        chain.append(node)
        if node.op in _CONVOLUTIONS:
            return chain[::-1]
    raise Declined


def _window_sizes(convolution: Node) -> tuple[int, ...]:
    """Returns the filter's size along each axis. Declines if the convolution strides, dilates or pads."""
    sizes = static(convolution.input(1).shape)[1:-1]
    axes = [convolution.options.window(sizes[0])] if len(sizes) == 1 else windows(convolution.options, sizes)
    require(axes == [Window(size, stride=1, dilation=1, padding="VALID") for size in sizes])
    return sizes


def _net_margins(split: Node, join: Node) -> list[int]:
    """Returns the paddings less the crops. What was added only to fill the last block, which may vary, cancels."""
    paddings = size_formulas(split.input(2))
    crops = size_formulas(join.input(2))
    margins = [padding - crop for padding, crop in zip(paddings, crops)]
    require(len(paddings) == len(crops) and all(not margin.multiples and margin.number >= 0 for margin in margins))
    return [margin.number for margin in margins]


def _same_margins(sizes: tuple[int, ...], blocks: list[int]) -> list[int]:
    """Returns the margins that SAME padding gives the dilated filter."""
    totals = [(size - 1) * block for size, block in zip(sizes, blocks)]
    return [margin for total in totals for margin in (total // 2, total - total // 2)]


def _dilated(options: Any, blocks: list[int], padding: str) -> Any:
    if len(blocks) == 1:
        return options._replace(dilation=blocks[0], padding=padding)
    return options._replace(dilation_h_factor=blocks[0], dilation_w_factor=blocks[1], padding=padding)
