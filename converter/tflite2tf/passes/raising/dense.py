"""Makes a product of the last axis with constant weights one FULLY_CONNECTED that keeps the other axes.

>>> model = parse('''
... x = input float32[2,3,2]
... rows = RESHAPE(x, [6, 2])
... a = FULLY_CONNECTED(rows, [[1.0, 2.0], [3.0, 4.0]], None)
... b = RESHAPE(a, [2, 3, 2])
... y = BATCH_MATMUL(b, [[1.0], [2.0]])
... ''')
>>> operators(raise_dense(model))
['FULLY_CONNECTED', 'FULLY_CONNECTED']
"""

from itertools import islice

from tflite2tf.ir import Model, Node, Value
from tflite2tf.ir.dims import Dims
from tflite2tf.ops.matmul import FullyConnectedOptions
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import is_float, is_private, made_by, pointwise_operand, private_chain, static
from tflite2tf.passes.rewriting.new_nodes import altered
from tflite2tf.passes.rewriting.reshapes import RESHAPES, can_reshape, form_with_shape
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.walks import MOST_NODES
from tflite2tf.passes.rewriting.weights import Weight, is_stored


def raise_dense(model: Model) -> Model:
    apply_rule(model, _raise_matrix_product, "BATCH_MATMUL")
    return apply_rule(model, _keep_axes, *RESHAPES, names_sizes=True)


def _raise_matrix_product(editor: Editor, node: Node) -> None:
    x, matrix = node.operands
    require(is_float(node) and not node.options.adj_x and not is_stored(x))
    rank = present(x.rank)
    kernel = Weight.of(matrix)
    *stack, rows, columns = kernel.shape
    require(set(stack) <= {1} and len(kernel.shape) <= rank)
    kernel = kernel.reshaped((rows, columns))
    if not node.options.adj_y:
        kernel = kernel.transposed()
    if stack or not node.options.adj_y:  # other readers would be left with a copy, which would train apart
        require(all(reader.op == node.op for reader in matrix.readers))
    options = FullyConnectedOptions(keep_num_dims=rank > 2)
    with editor.replacing(node) as new:
        new.layer(node, "FULLY_CONNECTED", [x, new.weight(kernel), None], options, into=node.output)


def _keep_axes(editor: Editor, reshape: Node) -> None:
    """Moves a reshape that keeps the last axis from behind dense layers to before them."""
    before = present(reshape.input(0).shape)
    after = present(reshape.output.shape)
    require(len(after) >= 3)  # or else it makes the rows of the next dense layer, and goes with that
    require(isinstance(after[-1], int) and before[-1:] == after[-1:])
    chain = _row_by_row(reshape, len(after))
    source = chain[0].input(0)
    shape = (*after[:-1], _input_width(chain[0]))
    require(can_reshape(source, shape) and _is_worth_moving(chain[0], shape))

    with editor.replacing(reshape) as new:
        value = new.in_shape(source, shape)
        for link in chain:
            assert link.output.shape
            result = reshape.output if link is chain[-1] else altered(link.output, (*after[:-1], link.output.shape[-1]))
            if _is_dense(link):
                options = link.options._replace(keep_num_dims=True)
                value = new.again(link, [value, *link.inputs[1:]], options, into=result)
            else:
                value = new.pointwise(link, value, into=result)


def _is_dense(node: Node) -> bool:
    return node.op == "FULLY_CONNECTED" and is_float(node) and all(map(is_stored, node.operands[1:]))


def _input_width(dense: Node) -> int:
    return static(dense.input(1).shape)[1]


def _row_by_row(reshape: Node, rank: int) -> list[Node]:
    """Returns the dense layers and activations that serve only the reshape, from the first dense one on."""

    def rows_read_by(node: Node) -> Value | None:
        return node.input(0) if _is_dense(node) else pointwise_operand(node, rank)

    chain = []
    for node in islice(private_chain(reshape, reshape.input(0), rows_read_by), MOST_NODES):
        chain.append(node)
        if _is_dense(node) and (node.input(0).shape or ())[-1:] != (_input_width(node),):
            break  # it flattens its input, so the rows before it are others
    while chain and not _is_dense(chain[-1]):
        chain.pop()
    require(chain)
    return chain[::-1]


def _is_worth_moving(first: Node, shape: Dims) -> bool:
    """Tells whether the reshape vanishes before the first layer, or leaves the layers with fewer axes."""
    source = first.input(0)
    earlier = made_by(source, *RESHAPES)
    merges = earlier is not None and is_private([earlier], first)
    return merges or form_with_shape(source, shape) is not None or len(shape) < (first.output.rank or 0)
