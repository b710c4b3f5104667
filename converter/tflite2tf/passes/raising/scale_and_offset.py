"""Gives a layer to the trained vectors that no other has taken: what is left of a batch normalization or a layer scale.

>>> model = parse('''
... x = input float32[2,3]
... scaled = MUL(x, [0.5, 2.0, 3.0])
... y = ADD(scaled, [0.1, 0.2, 0.3], fused_activation_function=RELU)
... ''')
>>> operators(raise_scales_and_offsets(model))
['ScaleAndOffset']

It runs after the passes that would make a bias of such an ADD.
"""

from tflite2tf.analyses.parameters import parameters
from tflite2tf.ir import Model, Node, Value
from tflite2tf.ops.raised.normalization import ScaleAndOffsetOptions
from tflite2tf.passes.raising.chains import activation_of, can_end_chain
from tflite2tf.passes.raising.indexed_values import Indexed, Rearranged, Rearrangement
from tflite2tf.passes.raising.indices import dims_of, new_layout
from tflite2tf.passes.raising.matching import Site, apply_rule, either_order, made_by


def raise_scales_and_offsets(model: Model) -> Model:
    trained, rearranged = parameters(model), Rearranged()

    def rule(site: Site, node: Node) -> bool:
        found = _input_and_vector(node, trained)
        if found is None:
            return False
        x, vector = found
        scale, offset, main = (vector, None, node) if node.op == "MUL" else (None, vector, node)
        scaling = made_by(x, "ScaleAndOffset") if offset else None  # the MUL before it has been raised already
        if scaling and scaling.optional_input(2) is None and site.is_private([scaling], node):
            x, main = scaling.input(0), scaling
            weights = [scaling.input(1), rearranged.weights(site.nodes, offset)]
        else:
            weights = [rearranged.weights(site.nodes, how) for how in (scale, offset)]
        options = ScaleAndOffsetOptions(activation_of(node))
        site.nodes.append(Node("ScaleAndOffset", [x, *weights], [node.output], options, position=main.position))
        return True

    return apply_rule(model, rule)


def _input_and_vector(node: Node, trained: set[Value]) -> tuple[Value, Rearrangement] | None:
    if node.op not in ("MUL", "ADD") or not can_end_chain(node):
        return None
    for x, vector in either_order(node):
        if vector not in trained or x.constant or not x.shape or len(x.shape) < 2 or x.shape != node.output.shape:
            continue
        if vector.constant and vector.constant.size == x.shape[-1] != 0 and vector.constant.shape[-1:] == x.shape[-1:]:
            layout = new_layout(dims_of(vector))
            return x, Rearrangement.of(Indexed(vector, layout), layout[-1:])
    return None
