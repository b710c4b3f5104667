"""Names for blocks and for their layers, where the file tells none. They follow what the field calls them."""

from itertools import pairwise

from tflite2tf.passes.raising.blocks.parts import POINTWISE, Part

_DEPTHWISE = ("DEPTHWISE_CONV_2D", "DepthwiseConv1D")
_DENSE = (POINTWISE, "FULLY_CONNECTED")
_POOLS = ("AVERAGE_POOL_2D", "MEAN")


def title_of(part: Part) -> str:
    """Returns a class's name for the block that this is a use of."""
    ops = {node.op for node in part.nodes}
    inner_blocks = [child for child in part.children if child.children]
    if any("Attention" in op for op in ops) or {"SOFTMAX", "BATCH_MATMUL"} <= ops:
        is_whole_layer = sum(child.has_bypass and child.main.op == "ADD" for child in part.children) > 1
        return "TransformerLayer" if is_whole_layer else "AttentionBlock"
    if _is_squeeze_and_excitation(part):
        return "SqueezeExcite"
    if _is_inverted_residual(part):
        return "InvertedResidual"
    is_convolutional = any("CONV" in op.upper() for op in ops)
    if part.has_bypass and part.main.op == "ADD":
        return "FeedForward" if "FULLY_CONNECTED" in ops and not is_convolutional else "ResidualBlock"
    if is_convolutional and part.main.op == "RESHAPE":
        return "Head"
    if inner_blocks:
        return "Stage"
    if len(part.children) < 6 and ops.intersection(_DEPTHWISE):
        return "SeparableBlock"
    if is_convolutional:
        return "ConvBlock"
    return "DenseBlock" if "FULLY_CONNECTED" in ops else "Block"


def _own_layers(part: Part) -> list[Part]:
    """Lists the layers of its main path that lie in no inner block."""
    return [child for child in part.main_path or part.children if child.layers and not child.children]


def _is_squeeze_and_excitation(part: Part) -> bool:
    return part.has_bypass and part.main.op == "MUL" and part.children[0].main.op in _POOLS


def _is_inverted_residual(part: Part) -> bool:
    layers = _own_layers(part)
    if len(layers) != 3 or layers[1].main.op not in _DEPTHWISE:
        return False
    return layers[0].token == layers[2].token == POINTWISE and _widens(layers[0])


def _widens(step: Part) -> bool:
    outputs, *_, inputs = step.main.input(1).shape or (0, 0)
    return isinstance(outputs, int) and isinstance(inputs, int) and outputs >= inputs


def give_roles(part: Part) -> None:
    """Sets the `role` of the layers in one use of a block."""
    layers = _own_layers(part)
    for step in layers:
        if step.main.op in _DEPTHWISE:
            step.main.role = "depthwise"
    for before, step in pairwise(layers):
        if step.token == POINTWISE and before.main.op in _DEPTHWISE:
            step.main.role = "pointwise"
    if _is_inverted_residual(part):
        layers[0].main.role = "expand"
        layers[2].main.role = "project"
    elif _is_squeeze_and_excitation(part) and [step.token in _DENSE for step in layers] == [True, True]:
        layers[0].main.role = "squeeze"
        layers[1].main.role = "excite"
    if part.has_bypass and part.main.op == "ADD":
        for step in part.children:
            if step.layers and not step.children and step not in part.main_path:
                step.main.role = "shortcut"
