"""Gives dense layers back the form that they had, where a converter has turned one round or dropped its first axis.

An einsum may come out as `weights @ x.T`:

>>> model = parse('''
... x = input float32[1,5,2]
... turned = TRANSPOSE(x, [2, 0, 1])
... columns = RESHAPE(turned, [2, 5])
... product = BATCH_MATMUL([[1.0, 2.0]] * 3, columns)
... split = RESHAPE(product, [3, 1, 5])
... y = TRANSPOSE(split, [1, 2, 0])
... ''')
>>> operators(straighten_projections(model))
['FULLY_CONNECTED']
"""

from tflite2tf.ir import DType, Model, Node, Value
from tflite2tf.ops.matmul import FullyConnectedOptions
from tflite2tf.passes.raising.attention_projections import projection_of
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.indices import flat
from tflite2tf.passes.rewriting.layouts import Indexed, append_moves, moves_between
from tflite2tf.passes.rewriting.matching import dims_of, is_float, is_private, made_by
from tflite2tf.passes.rewriting.new_nodes import altered
from tflite2tf.passes.rewriting.reshapes import RESHAPES, can_reshape
from tflite2tf.passes.rewriting.rules import Editor, apply_rule


def straighten_projections(model: Model) -> Model:
    apply_rule(model, _turn_round, "BATCH_MATMUL")
    return apply_rule(model, _restore_axes, "ADD")


def _turn_round(editor: Editor, node: Node) -> None:
    """Makes a dense layer of a product with its weights on the left, if the input once had the summed axis last."""
    matrix = node.input(0)
    require(is_float(node) and matrix.constant and matrix.rank == 2 and matrix.only_reader)
    result = Indexed.of(node.output)
    projection = projection_of(node, result)
    views = [view for view in projection.input.views() if flat(*view.layout[-1:]) == flat(projection.summed)]
    require(projection.summed and views and projection.kernel.value is matrix)
    x = views[-1]
    units = result.layout[-2]
    last = result.last_view()
    moves = moves_between((*x.layout[:-1], units), last.layout)
    kernel = projection.kernel.as_weight((units, projection.summed))
    options = FullyConnectedOptions(keep_num_dims=len(x.layout) != 2)
    last_node = present(last.value.producer)
    with editor.replacing(last_node) as new:
        product = Value(f"{node.output.name}/dense", DType.FLOAT32)
        new.layer(node, "FULLY_CONNECTED", [x.value, new.weight(kernel), None], options, into=product)
        new.finish(append_moves(new, product, moves), last_node)


def _restore_axes(editor: Editor, add: Node) -> None:
    """Has a dense layer give the axes of size 1 that a shortcut would otherwise broadcast its result to."""
    shape = dims_of(add.output)
    short = [value for value in add.operands if len(dims_of(value)) < len(shape)]
    require(len(short) == 1 and is_float(add))
    dense = present(made_by(short[0], "FULLY_CONNECTED"))
    x = dense.input(0)
    require(made_by(x, *RESHAPES) and is_private([dense], add) and dense.input(1).constant)
    require(shape == (1,) * (len(shape) - len(dims_of(dense.output))) + dims_of(dense.output))
    rows = (*shape[:-1], dims_of(dense.input(1))[1])
    require(can_reshape(x, rows))
    with editor.replacing(add) as new:
        options = dense.options._replace(keep_num_dims=True)
        inputs = [new.in_shape(x, rows), *dense.inputs[1:]]
        result = new.again(dense, inputs, options, into=altered(dense.output, shape))
        new.again(add, [result if value is dense.output else value for value in add.operands], into=add.output)
