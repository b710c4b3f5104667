"""Finds rotary embeddings, by what each element of a pair becomes: `a cos - b sin` and `b cos + a sin`.

>>> model = parse('''
... x = input float32[1,3,4]
... angles = input float32[1,1,2]
... cos = COS(angles)
... sin = SIN(angles)
... a = SLICE(x, [0, 0, 0], [1, 3, 2])
... b = SLICE(x, [0, 0, 2], [1, 3, 2])
... a_cos = MUL(a, cos)
... b_sin = MUL(b, sin)
... b_cos = MUL(b, cos)
... a_sin = MUL(a, sin)
... first = SUB(a_cos, b_sin)
... second = ADD(b_cos, a_sin)
... y = CONCATENATION(first, second, axis=2)
... ''')
>>> operators(raise_rotary_embeddings(model))
['COS', 'SIN', 'CONCATENATION', 'CONCATENATION', 'RotaryEmbedding']
"""

from collections.abc import Iterator
from functools import partial
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from tflite2tf.analyses.operands import data_operands, hands_on
from tflite2tf.ir import DType, Model, Node, Value, dims
from tflite2tf.ops import traits_of
from tflite2tf.ops.joining import ConcatenationOptions
from tflite2tf.ops.raised.decoders import RotaryEmbeddingOptions
from tflite2tf.passes.raising.decoders.columns import LONGEST_ROW, Columns
from tflite2tf.passes.rewriting.constants import scaled_operand
from tflite2tf.passes.rewriting.declining import Declined, attempt, present, require
from tflite2tf.passes.rewriting.layouts import Indexed
from tflite2tf.passes.rewriting.matching import (
    activation_of,
    dims_of,
    fixed_sizes,
    is_float,
    made_by,
    static,
)
from tflite2tf.passes.rewriting.new_nodes import NewNodes
from tflite2tf.passes.rewriting.reshapes import reshape_target
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.walks import MOST_STEPS, nearby

_Places = tuple[int, ...]


class _Term(NamedTuple):
    """A product of some columns of the input with some of a table."""

    x: Columns
    table: Columns


class _Rotation(NamedTuple):
    x: Columns  # as many as are turned
    cos: Columns
    sin: Columns
    is_interleaved: bool


def raise_rotary_embeddings(model: Model) -> Model:
    if any(map(_may_turn_pairs, model.nodes())):
        apply_rule(model, _raise_rotation, "ADD", "CONCATENATION", "RESHAPE", names_sizes=True)
    return model


def _may_turn_pairs(node: Node) -> bool:
    """Tells whether it is a sum of two products, which most models do not have."""
    return node.op in ("ADD", "SUB") and all(made_by(value, "MUL", "NEG") for value in node.operands)


def _raise_rotation(editor: Editor, node: Node) -> None:
    require(is_float(node) and activation_of(node) == "NONE" and node.output.rank)
    *leading, last_size = dims_of(node.output)
    unturned = []
    if node.op == "CONCATENATION" and len(node.inputs) > 2:  # the two halves, and then what is not turned
        require(node.options.axis in (-1, len(leading)))
        unturned = node.operands[2:]
        last_size = dims.total(dims_of(value)[-1] for value in node.operands[:2])
    [width] = static((last_size,))
    require(width % 2 == 0 and width <= LONGEST_ROW)
    result = Columns(node.output, len(leading), tuple(range(width)))
    x, cos, sin, is_interleaved = attempt(_rotation, result, False) or _rotation(result, True)

    with editor.replacing(node) as new:
        tables = []
        for table in (cos, sin):
            key = table.value, table.leading_axes, len(leading), width, is_interleaved
            make = partial(_append_table, new, table, len(leading), width, is_interleaved)
            tables.append(editor.once(key, make))
        turned = Value(f"{node.output.name}/turned", DType.FLOAT32) if unturned else node.output
        options = RotaryEmbeddingOptions(is_interleaved)
        new.layer(node, "RotaryEmbedding", [_append_input(new, x), *tables], options, into=turned)
        if unturned:
            new.again(node, [turned, *unturned], into=node.output)


def _pairs(places: _Places, is_interleaved: bool) -> tuple[_Places, _Places]:
    """Returns the places of the first elements of the pairs, and those of the second."""
    half = len(places) // 2
    return (places[::2], places[1::2]) if is_interleaved else (places[:half], places[half:])


def _rotation(result: Columns, is_interleaved: bool) -> _Rotation:
    first, second = (_readings(result._replace(places=places)) for places in _pairs(result.places, is_interleaved))
    for (a_cos, b_sin), (b_cos, a_sin) in product(first, second):
        if found := attempt(_rotation_of, (a_cos, b_cos), (a_sin, b_sin), result, is_interleaved):
            return found
    raise Declined


def _readings(columns: Columns) -> Iterator[tuple[_Term, _Term]]:
    """Returns the ways to read the columns as a sum of two terms."""
    *_, total = columns.views()
    node = present(made_by(total.value, "ADD", "SUB"))
    signs = (total.sign, total.sign if node.op == "ADD" else -total.sign)
    addends = [_terms(total.operand(value)._replace(sign=sign)) for value, sign in zip(node.operands, signs)]
    return (pair for terms in product(*addends) for pair in permutations(terms, 2))


def _terms(addend: Columns) -> list[_Term]:
    """Returns a product both ways round, with its sign on the input."""
    *_, multiplied = addend.views()
    a, b = map(multiplied.operand, present(made_by(multiplied.value, "MUL")).operands)
    return [_Term(a._replace(sign=multiplied.sign), b), _Term(b._replace(sign=multiplied.sign), a)]


def _common_views(*columns: Columns) -> Iterator[list[Columns]]:
    """Yields all of them in terms of each tensor that they all come from, the latest first."""
    views = [{(view.value, view.leading_axes): view for view in each.views()} for each in columns]
    for key in views[0]:
        if all(key in own for own in views):
            yield [own[key] for own in views]


def _rotation_of(
    by_cos: tuple[_Term, _Term], by_sin: tuple[_Term, _Term], result: Columns, is_interleaved: bool
) -> _Rotation:
    """Each argument has the term with the first elements of the input's pairs, and then that with the second."""
    common = _common_views(*(term.x for term in (*by_cos, *by_sin)))
    views = present(next((views for views in common if len(views[0].row_shape) == 1), None))
    start = views[0].places[0]
    x = views[0]._replace(places=tuple(range(start, start + len(result.places))))
    require(x.leading == result.leading)
    require([view.places for view in views] == [*_pairs(x.places, is_interleaved)] * 2)
    require([view.sign for view in views] == [1, 1, 1, -1])
    cos = _table(by_cos[0].table, by_cos[1].table, is_interleaved)
    sin = _table(by_sin[1].table, by_sin[0].table, is_interleaved)
    require(_are_tables(cos, sin, x))
    for table in (cos, sin):
        is_ready = table.leading_axes == x.leading_axes and table.row_shape == (len(x.places),)
        require(is_ready or reshape_target((*table.leading, table.width)))
    return _Rotation(x, cos, sin, is_interleaved)


def _table(for_first: Columns, for_second: Columns, is_interleaved: bool) -> Columns:
    """Returns the tensor that has a column for each pair, or one for each element."""
    for first, second in _common_views(for_first, for_second):
        whole = tuple(range(first.width))
        has_all = (first.places, second.places) in ((whole, whole), _pairs(whole, is_interleaved))
        if has_all and first.sign == second.sign == 1:
            return first
    raise Declined


def _are_tables(cos: Columns, sin: Columns, x: Columns) -> bool:
    """Tells a rotation from any other product of complex numbers, and from one with weights."""
    constants = [Indexed.of(table.value).source().value.constant for table in (cos, sin)]
    if constants[0] and constants[1] and constants[0].shape == constants[1].shape:
        squares = constants[0].numpy() ** 2 + constants[1].numpy() ** 2
        return bool(np.allclose(squares, squares.flat[0], rtol=0.02))  # they may have been half precision
    if any(constants):
        return False
    makers = [value.producer for value in nearby([cos.value], _data_behind, most=MOST_STEPS) if value.producer]
    is_by_position = any(node.op in ("COS", "GATHER_ND") or traits_of(node).lookup for node in makers)
    return is_by_position or cos.leading != x.leading


def _data_behind(value: Value) -> list[Value]:
    """Returns what the value has been rearranged, picked or scaled from."""
    node = value.producer
    return data_operands(node) if node and node.inputs and (hands_on(node) or scaled_operand(node)) else []


def _append_input(new: NewNodes, x: Columns) -> Value:
    if len(x.places) == x.width:
        return x.value
    begin = new.integers([*[0] * x.leading_axes, x.places[0]], "begin")
    return new.op("SLICE", x.value, begin, new.integers([*[-1] * x.leading_axes, len(x.places)], "size"))


def _append_table(new: NewNodes, table: Columns, leading_axes: int, width: int, is_interleaved: bool) -> Value:
    """Appends the table with the input's rank, and with a column for each element."""
    leading = [*[1] * (leading_axes - table.leading_axes), *table.leading]

    def in_shape(value: Value, *row_shape: int) -> Value:
        shape = (*leading, *row_shape)
        return value if fixed_sizes(value.shape or ()) == shape else new.reshape(value, present(reshape_target(shape)))

    def doubled(value: Value) -> Value:
        return new.op("CONCATENATION", value, value, options=ConcatenationOptions(axis=-1))

    if table.width == width:
        return in_shape(table.value, width)
    if is_interleaved:
        return in_shape(doubled(in_shape(table.value, table.width, 1)), width)
    return doubled(in_shape(table.value, table.width))
