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

from functools import partial

from tflite2tf.ir import Model, Node, Value, dims
from tflite2tf.ir.dims import Dims
from tflite2tf.ops.matmul import FullyConnectedOptions
from tflite2tf.passes.raising.layer_edits import (
    RESHAPES,
    altered,
    append_copy,
    append_pointwise,
    append_raised,
    can_reshape,
    computed_operand,
    form_with_shape,
    is_float,
    is_pointwise,
    reshaped,
    retire,
)
from tflite2tf.passes.raising.layer_weights import Weights, stored
from tflite2tf.passes.raising.matching import Site, apply_rule, made_by
from tflite2tf.passes.raising.run_time_sizes import apply_with_named_sizes


def raise_dense(model: Model) -> Model:
    apply_rule(model, partial(_raise_matrix_product, Weights(model)))
    return apply_with_named_sizes(model, _keep_axes)


def _raise_matrix_product(weights: Weights, site: Site, node: Node) -> bool:
    if node.op != "BATCH_MATMUL" or not is_float(node) or node.options.adj_x:
        return False
    x, matrix = node.operands
    if stored(x) or not stored(matrix) or x.rank is None or not dims.is_static(matrix.shape):
        return False
    *stack, rows, columns = matrix.shape
    if set(stack) - {1} or len(matrix.shape) > x.rank:
        return False
    is_transposed = not node.options.adj_y
    if (stack or is_transposed) and any(reader.op != node.op for reader in site.readers[matrix]):
        return False  # its other readers would be left with a copy, which would train apart
    shape = (columns, rows) if is_transposed else (rows, columns)
    kernel = weights.rearranged(site.nodes, matrix, shape, swaps_last_axes=is_transposed)
    options = FullyConnectedOptions(keep_num_dims=x.rank > 2)
    append_raised(site, node, "FULLY_CONNECTED", [x, kernel, None], options, into=node.output)
    return True


def _is_dense(node: Node) -> bool:
    if node.op != "FULLY_CONNECTED" or not is_float(node):
        return False
    bias = node.optional_input(2)
    return stored(node.input(1)) is not None and (bias is None or stored(bias) is not None)


def _width(dense: Node) -> int:
    shape = dense.input(1).shape
    assert dims.is_static(shape)
    return shape[1]


def _row_by_row(site: Site, reshape: Node, rank: int) -> list[Node]:
    """The dense layers and activations that lead to the reshape and serve nothing else, from the first dense one."""
    chain: list[Node] = []
    last, value = reshape, reshape.input(0)
    while (node := value.producer) and node.op != "Const" and site.is_private([node], last):
        source = node.input(0) if _is_dense(node) else computed_operand(node) if is_pointwise(node, rank) else None
        if source is None:
            break
        chain.append(node)
        if _is_dense(node) and (source.shape or (None,))[-1] != _width(node):
            break  # it flattens its input, so the rows before it are others
        last, value = node, source
    while chain and not _is_dense(chain[-1]):
        chain.pop()
    return chain[::-1]


def _is_worth_moving(site: Site, first: Node, shape: Dims) -> bool:
    """Whether the reshape vanishes before the first layer, or leaves the layers with fewer axes."""
    source: Value = first.input(0)
    earlier = made_by(source, *RESHAPES)
    merges = earlier is not None and site.is_private([earlier], first)
    return merges or form_with_shape(source, shape) is not None or len(shape) < (first.output.rank or 0)


def _keep_axes(site: Site, node: Node) -> bool:
    """Moves a reshape that keeps the last axis from behind dense layers to before them."""
    if node.op not in RESHAPES:
        return False
    before, after = node.input(0).shape, node.output.shape
    if not before or not after or not isinstance(after[-1], int) or before[-1] != after[-1]:
        return False
    if len(after) < 3:
        return False  # it makes the rows of the next dense layer, and goes with that
    chain = _row_by_row(site, node, len(after))
    if not chain:
        return False
    source, shape = chain[0].input(0), (*after[:-1], _width(chain[0]))
    if not can_reshape(source, shape) or not _is_worth_moving(site, chain[0], shape):
        return False
    value = reshaped(site, source, shape)
    for link in chain:
        assert link.output.shape
        into = node.output if link is chain[-1] else altered(link.output, (*after[:-1], link.output.shape[-1]))
        if _is_dense(link):
            options = link.options._replace(keep_num_dims=True)
            value = append_copy(site, link, [value, *link.inputs[1:]], into, options)
        else:
            value = append_pointwise(site, link, value, into)
    retire(site, chain)
    return True
