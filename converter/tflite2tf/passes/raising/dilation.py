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

from tflite2tf.ir import DType, Model, Node, Value, dims
from tflite2tf.ops.rules import integers
from tflite2tf.ops.windows import Window, windows
from tflite2tf.passes.raising.layer_edits import (
    altered,
    append_copy,
    append_pointwise,
    computed_operand,
    is_float,
    is_pointwise,
    retire,
)
from tflite2tf.passes.raising.matching import Site, made_by
from tflite2tf.passes.raising.run_time_sizes import apply_with_named_sizes, formulas

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "Conv1D", "DepthwiseConv1D")


def raise_dilation(model: Model) -> Model:
    if not any(node.op == "BATCH_TO_SPACE_ND" for node in model.nodes()):
        return model
    return apply_with_named_sizes(model, _raise_dilation)


def _chain_before(site: Site, join: Node) -> list[Node]:
    """A convolution and the activations between it and the BATCH_TO_SPACE_ND, or else nothing."""
    chain, value = [join], join.input(0)
    while (node := value.producer) and site.is_private([node], chain[-1]):
        chain.append(node)
        if node.op in _CONVOLUTIONS and is_float(node):
            return chain[:0:-1]
        if not is_pointwise(node, value.rank or 0) or (source := computed_operand(node)) is None:
            break
        value = source
    return []


def _net_margins(split: Node, join: Node) -> list[int] | None:
    """The paddings less the crops. What was added only to fill the last block, which may vary, cancels."""
    paddings, crops = formulas(split.input(2)), formulas(join.input(2))
    if paddings is None or crops is None or len(paddings) != len(crops):
        return None
    margins = [padding - crop for padding, crop in zip(paddings, crops)]
    is_fixed = all(not margin.multiples and margin.number >= 0 for margin in margins)
    return [margin.number for margin in margins] if is_fixed else None


def _windows(convolution: Node) -> list[Window]:
    shape = convolution.input(1).shape
    if not dims.is_static(shape):
        return []
    return [convolution.options.window(shape[1])] if len(shape) == 3 else windows(convolution.options, shape[1:3])


def _same_margins(axes: list[Window], blocks: list[int]) -> list[int]:
    totals = [(window.size - 1) * block for window, block in zip(axes, blocks) if isinstance(window.size, int)]
    return [margin for total in totals for margin in (total // 2, total - total // 2)]


def _dilated(options: Any, blocks: list[int], padding: str) -> Any:
    if len(blocks) == 1:
        return options._replace(dilation=blocks[0], padding=padding)
    return options._replace(dilation_h_factor=blocks[0], dilation_w_factor=blocks[1], padding=padding)


def _padded(site: Site, x: Value, margins: list[int]) -> Value:
    pairs = [(0, 0), *zip(margins[::2], margins[1::2]), (0, 0)]
    return site.nodes.op("PAD", x, site.nodes.constant(pairs, DType.INT32, f"{x.name}/paddings"))


def _raise_dilation(site: Site, join: Node) -> bool:
    chain = _chain_before(site, join) if join.op == "BATCH_TO_SPACE_ND" else []
    split = made_by(chain[0].input(0), "SPACE_TO_BATCH_ND") if chain else None
    if split is None:
        return False
    convolution, blocks, margins = chain[0], integers(split.input(1)), _net_margins(split, join)
    axes = _windows(convolution)
    if blocks is None or margins is None or blocks != integers(join.input(1)) or len(axes) != len(blocks):
        return False
    if any(window != Window(window.size, stride=1, dilation=1, padding="VALID") for window in axes):
        return False
    needs_padding = any(margins)
    is_same = needs_padding and margins == _same_margins(axes, blocks)
    value = _padded(site, split.input(0), margins) if needs_padding and not is_same else split.input(0)
    results = [*(altered(link.output, join.output.shape) for link in chain[:-1]), join.output]
    options = _dilated(convolution.options, blocks, "SAME" if is_same else "VALID")
    value = append_copy(site, convolution, [value, *convolution.inputs[1:]], results[0], options)
    for link, result in zip(chain[1:], results[1:]):
        value = append_pointwise(site, link, value, result)
    retire(site, chain)
    return True
