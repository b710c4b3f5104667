"""Gives a RESHAPE with one dynamic size a constant target, so that the arithmetic on shapes before it can go.

>>> model = parse('''
... x = input float32[?,4,6]
... size = SHAPE(x, out_type=int32)
... batch = SLICE(size, [0], [1])
... target = CONCATENATION(batch, [24])
... y = RESHAPE(x, target)
... ''')
>>> operators(remove_dead_nodes(fix_reshape_targets(model)))
['RESHAPE']
"""

from tflite2tf.ir import DType, Model
from tflite2tf.passes.rewriting.nodes import NodeList


def fix_reshape_targets(model: Model) -> Model:
    for graph in model.graphs:
        nodes = NodeList()
        for node in graph.nodes:
            if node.op == "RESHAPE" and node.input(1).constant is None and node.output.shape is not None:
                target = [size if isinstance(size, int) else -1 for size in node.output.shape]
                if target.count(-1) == 1 and 0 not in target:
                    node.inputs[1] = nodes.constant(target, DType.INT32, f"{node.output.name}/shape")
            nodes.append(node)
        graph.nodes = list(nodes)
    return model
