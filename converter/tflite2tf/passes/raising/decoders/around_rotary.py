"""Tidies what surrounds rotary embeddings: the transposes that cancel across one, and the angles of its tables.

>>> from tflite2tf.passes.raising.decoders.rotary import raise_rotary_embeddings
>>> model = parse('''
... x = input float32[1,5,3,2]
... cos = input float32[2]
... sin = input float32[2]
... heads = TRANSPOSE(x, [0, 2, 1, 3])
... a = SLICE(heads, [0, 0, 0, 0], [1, 3, 5, 1])
... b = SLICE(heads, [0, 0, 0, 1], [1, 3, 5, 1])
... minus_b = NEG(b)
... turned = CONCATENATION(minus_b, a, axis=3)
... by_cos = MUL(heads, cos)
... by_sin = MUL(turned, sin)
... total = ADD(by_cos, by_sin)
... y = TRANSPOSE(total, [0, 2, 1, 3])
... ''')
>>> operators(tidy_rotary_embeddings(raise_rotary_embeddings(model)))
['RESHAPE', 'RESHAPE', 'RotaryEmbedding']
"""

from functools import partial

from tflite2tf.analyses.operands import hands_on
from tflite2tf.ir import DType, Model, Node
from tflite2tf.ops.raised.decoders import RotaryAnglesOptions
from tflite2tf.passes.raising.attention_masks import spanned
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.indices import flat
from tflite2tf.passes.rewriting.layouts import Indexed, append_moves
from tflite2tf.passes.rewriting.matching import activation_of, computed_operand, is_float, made_by, readers_of
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.walks import nearby


def tidy_rotary_embeddings(model: Model) -> Model:
    if any(node.op == "RotaryEmbedding" for node in model.nodes()):
        apply_rule(model, _turn_in_last_layout, "RotaryEmbedding")
        apply_rule(model, _raise_angles, "MUL", "DIV")
    return model


def _turn_in_last_layout(editor: Editor, node: Node) -> None:
    """Has the rotation give the layout that its result is moved to, if that merges those moves with its input's."""
    turned = Indexed.of(node.output)
    result = turned.last_view()
    require(result.value is not turned.value and flat(*result.layout[-1:]) == flat(turned.layout[-1]))
    x, *tables = map(turned.operand, node.operands)
    moved_input = x.moved_to(result.layout)
    require(moved_input.value is not x.value and len(moved_input.moves) <= 1)
    moved_tables = [table.moved_to(spanned(table, *result.layout)) for table in tables]
    with editor.replacing(present(result.value.producer)) as new:
        shared = [editor.once(table, partial(append_moves, new, *table)) for table in moved_tables]
        new.again(node, [append_moves(new, *moved_input), *shared], into=result.value)


def _raise_angles(editor: Editor, node: Node) -> None:
    """Takes the frequencies from among the parameters, where they turn whole positions into a rotation's angles."""
    positions = present(computed_operand(node))
    [frequencies] = [value for value in node.operands if value is not positions]
    require(activation_of(node) == "NONE" and (node.op == "MUL" or positions is node.input(0)))
    floats = Indexed.of(positions)
    source = floats.source()
    integers = present(made_by(source.value, "CAST")).input(0)
    require(is_float(node) and integers.dtype in (DType.INT32, DType.INT64) and not integers.is_quantized)
    moved = source._replace(value=integers).moved_to(floats.layout)

    def onward(earlier: Node) -> list[Node]:
        return readers_of(earlier) if earlier is node or hands_on(earlier) or earlier.op in ("COS", "MUL") else []

    require({"COS", "RotaryEmbedding"} <= {later.op for later in nearby([node], onward)})
    with editor.replacing(node) as new:
        options = RotaryAnglesOptions(divides=node.op == "DIV")
        named = new.constant(frequencies.constant, DType.FLOAT32, "timescales" if options.divides else "inv_freq")
        new.layer(node, "RotaryAngles", [append_moves(new, *moved), named], options, into=node.output)
