"""The clamp that a quantized range puts on a result, as the activation that it stands for where there is one."""

import math

from tflite2tf.analyses.ranges import natural_range
from tflite2tf.ir import DType, Node
from tflite2tf.ops import traits_of
from tflite2tf.passes.rewriting.nodes import NodeList, detach_output
from tflite2tf.quantization.ranges import real_range


def append_clamps(nodes: NodeList, node: Node, index: int) -> None:
    """Clamps one output of the last node. A bound that the result cannot pass by more than a step is left out."""
    low, high, step = real_range(node.outputs[index])
    natural_low, natural_high = natural_range(node)
    needs_low, needs_high = low - step > natural_low, high + step < natural_high
    steps: list[tuple[str, float | None]] = []
    if max(low, natural_low) == 0 and (needs_low or needs_high):
        is_six = needs_high and abs(high - 6) <= step / 2
        if is_six or needs_low:
            steps.append(("RELU6" if is_six else "RELU", None))
            needs_low, needs_high = False, needs_high and not is_six
    if steps and traits_of(node).fuses_clamp and natural_high == math.inf:
        node.options = node.options._replace(fused_activation_function=steps.pop()[0])
    steps += [("MAXIMUM", low)] * needs_low + [("MINIMUM", high)] * needs_high
    if not steps:
        return
    result = detach_output(node, index)
    value = node.outputs[index]
    for position, (op, bound) in enumerate(steps, 1):
        bounds = [] if bound is None else [nodes.constant(bound, DType.FLOAT32, f"{result.name}/{op.lower()}")]
        value = nodes.op(op, value, *bounds, into=result if position == len(steps) else None)
        nodes[-1].marks_range = bound is not None
