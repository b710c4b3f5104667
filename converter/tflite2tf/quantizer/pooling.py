"""Gives the average of a whole image a scale of its own.

An integer AVERAGE_POOL_2D keeps its input's scale, though the averages cover a small part of that range. MEAN does not.
"""

from tflite2tf.ir import DType, Model, Node
from tflite2tf.ops.reduction import ReducerOptions
from tflite2tf.passes.rewriting.nodes import NodeList
from tflite2tf.quantizer.calibration import Calibration

_LEAST_GAIN = 2  # how much finer the steps must become, to be worth another operator than the original has


def pool_by_means(model: Model, calibration: Calibration) -> None:
    for graph in model.graphs:
        nodes = NodeList()
        for node in graph.nodes:
            if _averages_everything(node) and _narrows_the_range(node, calibration):
                axes = nodes.constant([1, 2], DType.INT32, f"{node.output.name}/axes")
                node.become("MEAN", [node.input(0), axes], ReducerOptions(keep_dims=True))
            nodes.append(node)
        graph.nodes = list(nodes)


def _averages_everything(node: Node) -> bool:
    if node.op != "AVERAGE_POOL_2D" or node.options.fused_activation_function != "NONE":
        return False
    image, result = node.input(0).shape, node.output.shape
    window = node.options.filter_height, node.options.filter_width
    return image is not None and result is not None and image[1:3] == window and result[1:3] == (1, 1)


def _narrows_the_range(node: Node, calibration: Calibration) -> bool:
    image, result = (calibration.tensors.get(value) for value in (node.input(0), node.output))
    if image is None or result is None:
        return False
    return image.high - image.low > _LEAST_GAIN * (result.high - result.low)
