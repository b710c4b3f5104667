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

from tflite2tf.ir import Model, Node
from tflite2tf.ops.raised.normalization import ScaleAndOffsetOptions
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import activation_of, can_end_chain, computed_operand, is_private, made_by
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.weights import Weight


def raise_scales_and_offsets(model: Model) -> Model:
    return apply_rule(model, _raise_vector, "MUL", "ADD")


def _raise_vector(editor: Editor, node: Node) -> None:
    x = present(computed_operand(node))
    shape = present(x.shape)
    require(can_end_chain(node) and len(shape) >= 2 and shape == node.output.shape)
    [operand] = [value for value in node.operands if value is not x]
    constant = present(operand.constant)
    require(constant.size == shape[-1] != 0 and constant.shape[-1:] == shape[-1:] and operand in editor.parameters)

    vector = Weight.of(operand).reshaped((constant.size,))
    scaling = made_by(x, "ScaleAndOffset")  # what has become of the MUL before an ADD
    main = node
    with editor.replacing(node) as new:
        if node.op == "MUL":
            inputs = [x, new.weight(vector), None]
        elif scaling and scaling.optional_input(2) is None and is_private([scaling], node):
            inputs = [scaling.input(0), scaling.input(1), new.weight(vector)]
            main = scaling
        else:
            inputs = [x, None, new.weight(vector)]
        new.add("ScaleAndOffset", inputs, ScaleAndOffsetOptions(activation_of(node)), into=node.output, at=main)
