"""Rewrites each FULLY_CONNECTED with per-channel weights as a 1x1 convolution, for the sake of fake quantization.

TFLiteConverter fails on a MatMul whose weights are fake-quantized per channel, but takes a Conv2D.

>>> model = parse('''
... x = input int8[1,3] scale=0.1 zero_point=0
... y = FULLY_CONNECTED(x, per_channel([[1, 2, 3], [4, 5, 6]], [0.1, 0.2])) int8 scale=0.5 zero_point=0
... ''')
>>> operators(dense_as_convolution(model))
['RESHAPE', 'CONV_2D', 'RESHAPE']
"""

from dataclasses import replace

from tflite2tf.ir import Constant, DType, Model, Node, Value
from tflite2tf.ops.convolution import Conv2DOptions
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.rewriting.nodes import NodeList


def dense_as_convolution(model: Model) -> Model:
    for graph in model.graphs:
        nodes, filters = NodeList(), dict[Value, Value]()
        for node in graph.nodes:
            if not _rewrite(node, nodes, filters):
                nodes.append(node)
        graph.nodes = list(nodes)
    return infer_types(model)


def _rewrite(node: Node, nodes: NodeList, filters: dict[Value, Value]) -> bool:
    if (
        node.op != "FULLY_CONNECTED"
        or node.options.fused_activation_function == "TANH"
        or node.options.quant_spec
        or not node.input(1).is_quantized
    ):
        return False
    x, weights, result = node.input(0), node.input(1), node.output
    codes, quantization = weights.constant, weights.quantization
    target = [size if isinstance(size, int) else -1 for size in result.shape or (None, None)]
    if (
        codes is None
        or quantization is None
        or quantization.is_per_tensor
        or quantization.block_shape
        or target.count(-1) > 1
    ):
        return False
    units, width = codes.shape
    if weights not in filters:
        shape = (units, 1, 1, width)
        nodes.append(
            Node.const(Constant.derived(codes.dtype, shape, lambda data: data.reshape(shape), codes), replace(weights))
        )
        filters[weights] = nodes[-1].output
    pixels = nodes.op("RESHAPE", x, nodes.constant([-1, 1, 1, width], DType.INT32, f"{result.name}/pixels"))
    options = Conv2DOptions("VALID", 1, 1, node.options.fused_activation_function, 1, 1)
    sums = Value(f"{result.name}/conv_2d", result.dtype, quantization=result.quantization)
    nodes.op("CONV_2D", pixels, filters[weights], *node.operands[2:], options=options, into=sums)
    nodes[-1].position = node.position
    nodes.op("RESHAPE", sums, nodes.constant(target, DType.INT32, f"{result.name}/shape"), into=result)
    return True
