"""Finds attention without its projections, which is what a model with rotary embeddings, caches or shared heads has.

Here six heads of the query share two of the key, by counting as further rows:

>>> model = parse('''
... query = input float32[1,6,5,4]
... key = input float32[1,2,7,4]
... value = input float32[1,2,7,4]
... rows = RESHAPE(query, [1, 2, 15, 4])
... scores = BATCH_MATMUL(rows, key, adj_y=True)
... weights = SOFTMAX(scores, beta=0.5)
... attended = BATCH_MATMUL(weights, value)
... y = RESHAPE(attended, [1, 6, 5, 4])
... ''')
>>> operators(raise_dot_product_attention(model))
['Attention']

It runs after the pass that finds whole `MultiHeadAttention` layers.
"""

from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array, DType, Model, Node, Value
from tflite2tf.ops.language_models import ATTENTION
from tflite2tf.ops.raised.decoders import DotProductOptions
from tflite2tf.passes.raising.attention_masks import Masking, as_array, is_causal, spanned
from tflite2tf.passes.raising.attention_projections import MATMULS
from tflite2tf.passes.raising.decoders.attention_reading import Reading, attention_giving
from tflite2tf.passes.raising.strictness import Strictness
from tflite2tf.passes.rewriting.declining import attempt, present, require
from tflite2tf.passes.rewriting.indices import Indices, Layout, flat
from tflite2tf.passes.rewriting.layouts import Indexed, Move, Moved, append_moves, moves_between, static_shape
from tflite2tf.passes.rewriting.matching import activation_of, dims_of, is_float, is_replaceable, static
from tflite2tf.passes.rewriting.new_nodes import NewNodes
from tflite2tf.passes.rewriting.rules import Editor, apply_rule

# Added to a score, this rounds it away. So a target with only masked sources weighs them alike, as after a choice.
_ABSORBING_FILL = -1e30


class _Roles(NamedTuple):
    """What the query's indices run over, besides its depth."""

    batch: Indices
    heads: Indices
    targets: Indices
    heads_first: bool


class _Mask(NamedTuple):
    addends: tuple[Moved, ...] = ()
    condition: Moved | None = None
    numbers: tuple[float, float] = (0, 0)  # to add where the condition holds, and where it does not
    is_causal: bool = False


class _Layer(NamedTuple):
    options: DotProductOptions
    inputs: list[Moved]  # query, key and value
    mask: _Mask
    to_result: tuple[Move, ...]
    move_count: int  # with those that are left before its inputs


def raise_dot_product_attention(model: Model) -> Model:
    apply_rule(model, _raise_custom_op, ATTENTION)
    has_softmax = any(node.op == "SOFTMAX" for node in model.nodes())
    return apply_rule(model, _raise_attention, *MATMULS, "PACK") if has_softmax else model


def _raise_custom_op(editor: Editor, node: Node) -> None:
    query, _, value, _ = node.operands
    _, depth, _ = static((*dims_of(query)[2:], dims_of(value)[2]))
    require(all(each.dtype is DType.FLOAT32 for each in node.operands))
    require(not node.options.logit_cap and dims_of(value)[3] == depth)
    options = DotProductOptions(node.options.scale if node.options.scale > 0 else depth**-0.5, heads_first=False)
    with editor.replacing(node) as new:
        new.layer(node, "Attention", node.inputs, options, into=node.output)


def _raise_attention(editor: Editor, node: Node) -> None:
    require(is_float(node) and activation_of(node) == "NONE")
    product = Indexed.of(node.output)
    reading = attention_giving(product)
    result = product.last_view()
    layers = [attempt(_layer, reading, roles, result) for roles in _likely_roles(reading)]
    layer = present(min(filter(None, layers), key=lambda layer: layer.move_count, default=None))
    read = [each.value for each in (*layer.inputs, *layer.mask.addends, layer.mask.condition) if each]
    require(is_replaceable(reading.nodes, node, read))
    require(all(each.value.dtype is DType.FLOAT32 and each.value.constant is None for each in layer.inputs))

    last = present(result.value.producer)
    with editor.replacing(last) as new:
        operands = [append_moves(new, *each) for each in layer.inputs]
        if layer.mask.addends or layer.mask.condition:
            operands.append(editor.once(layer.mask, partial(_append_mask, new, layer.mask)))
        attended = Value(f"{node.output.name}/attention", DType.FLOAT32)
        new.layer(node, "Attention", operands, layer.options, into=attended)
        new.finish(append_moves(new, attended, layer.to_result), last)


def _likely_roles(reading: Reading) -> Iterator[_Roles]:
    """Yields the roles that each form of the query with four axes suggests, and then some that fit any query.

    The products do not tell heads from rows of the batch, or shared heads from targets. Each reading is as exact.
    """
    query, key, depth, *_ = reading.scores
    for view in reversed(list(query.views())):
        if len(view.layout) == 4 and flat(view.layout[3]) == flat(depth):
            batch, second, third, _ = view.layout
            for has_view_layout in (True, False):
                yield _Roles(batch, second, third, heads_first=has_view_layout)
                yield _Roles(batch, third, second, heads_first=not has_view_layout)
    source = query.source()
    rows = [index for index in source.indices if index not in flat(depth)]
    batch = tuple(index for index in flat(*source.layout[:1]) if index in rows and index in key.indices)
    heads = tuple(index for index in rows if index in key.indices and index not in batch)
    targets = tuple(index for index in rows if index not in key.indices)
    for heads_first in (True, False):
        yield _Roles(batch, heads, targets, heads_first)


def _layer(reading: Reading, roles: _Roles, result: Indexed) -> _Layer:
    query, key, depth, scale, *_ = reading.scores
    key_heads = tuple(index for index in flat(roles.heads) if index in key.indices)
    heads = (*key_heads, *(index for index in flat(roles.heads) if index not in key_heads))
    value_depth = tuple(index for index in result.indices if index not in query.indices)
    static_shape((key_heads, heads, depth, value_depth))

    def laid_out(heads: Indices, positions: Indices, depth: Indices) -> Layout:
        return (roles.batch, heads, positions, depth) if roles.heads_first else (roles.batch, positions, heads, depth)

    tensors = (query, key, reading.value)
    inputs = [
        query.moved_to(laid_out(heads, roles.targets, depth)),
        key.moved_to(laid_out(key_heads, reading.sources, depth)),
        reading.value.moved_to(laid_out(key_heads, reading.sources, value_depth)),
    ]
    mask = _mask(reading, (roles.batch, heads, roles.targets, reading.sources))
    to_result = moves_between(laid_out(heads, roles.targets, value_depth), result.layout)
    move_count = len(to_result) + sum(map(_moves_behind, tensors, inputs))
    return _Layer(DotProductOptions(scale, roles.heads_first, mask.is_causal), inputs, mask, to_result, move_count)


def _moves_behind(tensor: Indexed, moved: Moved) -> int:
    earlier = [view.value for view in tensor.views()][::-1]
    return earlier.index(moved.value) + len(moved.moves)


def _mask(reading: Reading, axes: Layout) -> _Mask:
    """Returns the mask for scores with these four axes."""
    addends = reading.scores.addends
    choice = reading.scores.choice
    if choice and not addends and _hides_later_sources(choice, axes):
        return _Mask(is_causal=True)
    if not choice and len(addends) == 1 and _is_causal_addend(addends[0], axes):
        return _Mask(is_causal=True)
    mask = _Mask(tuple(addend.moved_to(spanned(addend, *axes)) for addend in addends))
    if choice is None:
        return mask
    require(choice.fill <= Strictness().hiding_fill)
    if reading.zeroes_masked:
        require(_allowed(choice, axes).any(axis=-1).all())
    fill = min(choice.fill, _ABSORBING_FILL)
    condition = choice.condition.moved_to(spanned(choice.condition, *axes))
    return mask._replace(condition=condition, numbers=(fill, 0.0) if choice.is_negated else (0.0, fill))


def _allowed(choice: Masking, axes: Layout) -> Array:
    """Returns where a target may attend to a source, and declines unless that is constant."""
    return np.asarray(as_array(choice.condition.source(), *axes) != choice.is_negated)


def _hides_later_sources(choice: Masking, axes: Layout) -> bool:
    allowed = attempt(_allowed, choice, axes)
    return allowed is not None and choice.fill <= Strictness().hiding_fill and is_causal(allowed)


def _is_causal_addend(addend: Indexed, axes: Layout) -> bool:
    numbers = attempt(as_array, addend.source(), *axes)
    if numbers is None:
        return False
    return is_causal(numbers == 0) and bool((numbers[numbers != 0] <= Strictness().hiding_fill).all())


def _append_mask(new: NewNodes, mask: _Mask) -> Value:
    terms = [append_moves(new, *addend) for addend in mask.addends]
    if mask.condition:
        condition = append_moves(new, *mask.condition)
        numbers = [new.constant(number, DType.FLOAT32, "mask/fill") for number in mask.numbers]
        terms.append(new.op("SELECT_V2", condition, *numbers, into=Value("mask", DType.FLOAT32)))
    return reduce(partial(new.op, "ADD"), terms)
