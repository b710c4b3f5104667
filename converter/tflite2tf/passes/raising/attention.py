"""Finds the attention layers that Keras's `MultiHeadAttention` fits exactly.

>>> model = parse('''
... x = input float32[1,5,2]
... queries = FULLY_CONNECTED(x, [[1.0, 2.0]] * 4, None, keep_num_dims=True)
... keys = FULLY_CONNECTED(x, [[3.0, 4.0]] * 4, None, keep_num_dims=True)
... values = FULLY_CONNECTED(x, [[5.0, 6.0]] * 4, None, keep_num_dims=True)
... scores = BATCH_MATMUL(queries, keys, adj_y=True)
... weights = SOFTMAX(scores, beta=0.5)
... attended = BATCH_MATMUL(weights, values)
... y = FULLY_CONNECTED(attended, [[1.0, 2.0, 3.0, 4.0]] * 2, None, keep_num_dims=True)
... ''')
>>> operators(raise_attention(model))
['MultiHeadAttention']

It runs before the passes that would make dense layers of the projections.
"""

import math
from typing import NamedTuple

from tflite2tf.ir import Array, DType, Model, Node, Value
from tflite2tf.ops.raised.attention import MultiHeadAttentionOptions
from tflite2tf.ops.reduction import ReducerOptions
from tflite2tf.passes.raising.attention_masks import as_array, is_causal, spanned, without_fixed_terms
from tflite2tf.passes.raising.attention_matching import Attention, Roles, attention_ending_in, roles_in
from tflite2tf.passes.raising.attention_projections import MATMULS
from tflite2tf.passes.raising.strictness import Strictness, strictness_of
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.indices import MOVES, after_move, flat, is_same
from tflite2tf.passes.rewriting.layouts import Indexed, Move, Moved, append_moves, moves_between, static_shape
from tflite2tf.passes.rewriting.matching import activation_of, can_end_chain, is_private, is_replaceable
from tflite2tf.passes.rewriting.new_nodes import NewNodes
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.walks import trail
from tflite2tf.passes.rewriting.weights import Weight


class _Mask(NamedTuple):
    computed: Moved | None = None
    is_negated: bool = False
    constant: Array | None = None
    is_causal: bool = False


class _Layer(NamedTuple):
    softmax: Node
    options: MultiHeadAttentionOptions
    inputs: list[Moved]
    weights: list[Weight | None]  # the kernels, then the biases
    mask: _Mask
    zeroes_empty_rows: bool
    to_result: tuple[Move, ...]


class _Longer(NamedTuple):
    """The chain with further nodes at its end."""

    attention: Attention
    is_gain: bool = False  # the last of them is worth taking into the layer


def raise_attention(model: Model) -> Model:
    has_softmax = any(node.op == "SOFTMAX" for node in model.nodes())
    return apply_rule(model, _raise_attention, *MATMULS) if has_softmax else model


def _raise_attention(editor: Editor, node: Node) -> None:
    require(node.output.dtype is DType.FLOAT32 and can_end_chain(node))
    attention = attention_ending_in(node, editor.parameters)
    roles = roles_in(attention)
    attention = _extended(attention, roles)
    layer = _layer(attention, roles, strictness_of(editor.model))
    last = present(attention.result.value.producer)
    inputs = [each.value for each in (*layer.inputs, layer.mask.computed) if each]
    require(is_replaceable(attention.walk.nodes, last, inputs))
    with editor.replacing(last) as new:
        new.finish(_append_layer(new, layer, last.output.name), last)


def _extended(attention: Attention, roles: Roles) -> Attention:
    """Extends the chain over a reshape that gives the result its three axes, and over an ADD that is its bias."""
    passed: list[Node] = []
    for longer in trail(_Longer(attention), lambda shorter: _past_reader(shorter.attention, roles)):
        if longer.is_gain:
            attention = longer.attention
            attention.walk.nodes.update(passed)
        passed.append(present(longer.attention.result.value.producer))
    return attention


def _past_reader(attention: Attention, roles: Roles) -> _Longer:
    """Returns the chain with the only reader of its result, which must be a move or a bias."""
    value, layout = attention.result
    last = present(value.producer)
    reader = present(value.only_reader)
    require(activation_of(last) == "NONE" and is_private([last], reader) and can_end_chain(reader))
    if reader.op in MOVES:
        result = Indexed(reader.output, after_move(reader, layout))
        has_own_layout = is_same(result.layout, (roles.batch, roles.targets, roles.width))
        return _Longer(attention._replace(result=result), is_gain=has_own_layout)
    require(reader.op == "ADD" and attention.output.bias is None and reader.output.shape == value.shape)
    result = Indexed(reader.output, layout)
    _, bias = attention.walk.split_bias(reader, result)
    require(set(bias.indices) == set(flat(roles.width)))
    return _Longer(attention._replace(result=result, output=attention.output._replace(bias=bias)), is_gain=True)


def _layer(attention: Attention, roles: Roles, strictness: Strictness) -> _Layer:
    batch, targets, heads, value_depth, width = roles
    sources = attention.sources
    inputs = [
        projection.input.moved_to((batch, length, projection.summed))
        for projection, length in ((attention.query, targets), (attention.value, sources), (attention.key, sources))
    ]
    mask = _mask(attention, roles, strictness)
    num_heads, key_dim, value_dim = static_shape((heads, attention.key_depth, value_depth))
    query_factor = 1.0
    if not math.isclose(attention.scale, 1 / math.sqrt(key_dim), rel_tol=1e-6):
        require(attention.scale == 1)  # the converter has folded it into the weights, and the layer will apply it again
        query_factor = math.sqrt(key_dim)
    return _Layer(
        attention.softmax,
        MultiHeadAttentionOptions(num_heads, key_dim, value_dim, mask.is_causal),
        inputs,
        _weights(attention, roles, query_factor),
        mask,
        zeroes_empty_rows=attention.zeroes_masked and mask.computed is not None,
        to_result=moves_between((batch, targets, width), attention.result.layout),
    )


def _weights(attention: Attention, roles: Roles, query_factor: float) -> list[Weight | None]:
    """Returns the kernels and then the biases, in Keras's layouts."""
    kernels = []
    biases = []
    for projection, rows, columns, factor in (
        (attention.query, (attention.query.summed,), (roles.heads, attention.key_depth), query_factor),
        (attention.key, (attention.key.summed,), (roles.heads, attention.key_depth), 1.0),
        (attention.value, (attention.value.summed,), (roles.heads, roles.value_depth), 1.0),
        (attention.output, (roles.heads, roles.value_depth), (roles.width,), 1.0),
    ):
        kernels.append(projection.kernel.as_weight((*rows, *columns)).scaled(factor))
        biases.append(projection.bias and projection.bias.as_weight(columns).scaled(factor))
    return [*kernels, *biases]


def _mask(attention: Attention, roles: Roles, strictness: Strictness) -> _Mask:
    masking = attention.masking
    if masking is None:
        return _Mask()
    require(masking.fill <= strictness.hiding_fill)
    axes = (roles.batch, roles.heads, roles.targets, attention.sources)
    condition = masking.condition
    has_causal_term = False
    if not masking.is_negated:
        # Zeroing must find the empty rows from the mask alone, so there a causal term stays a part of it.
        condition, has_causal_term = without_fixed_terms(condition, axes, takes_causal=not attention.zeroes_masked)
    if condition.source().value.constant:
        require(not has_causal_term)
        return _constant_mask(as_array(condition.source(), *axes) != masking.is_negated)
    # A computed mask may leave a target without a source.
    require(math.isfinite(masking.fill))
    require(not masking.is_added or masking.fill <= strictness.absorbing_fill or attention.zeroes_masked)
    batch, heads, targets, sources = spanned(condition, *axes)
    require(not (heads and attention.zeroes_masked))
    layout = (batch, heads, targets, sources) if heads else (batch, targets, sources)
    return _Mask(condition.moved_to(layout), masking.is_negated, is_causal=has_causal_term)


def _constant_mask(allowed: Array) -> _Mask:
    """Returns the mask for an array of [batch, heads, targets, sources], which must leave each target a source."""
    require(allowed.any(axis=-1).all())
    if allowed.all():
        return _Mask()
    if is_causal(allowed):
        return _Mask(is_causal=True)
    return _Mask(constant=allowed[:, 0] if allowed.shape[1] == 1 else allowed)


def _append_layer(new: NewNodes, layer: _Layer, name: str) -> Value:
    moved = {each: append_moves(new, each.value, each.moves) for each in dict.fromkeys(layer.inputs)}
    weights = [weight and new.weight(weight) for weight in layer.weights]
    mask = _append_mask(new, layer.mask)
    later_bias = None
    if layer.zeroes_empty_rows:
        later_bias = weights[-1]
        weights[-1] = None
    operands = [*(moved[each] for each in layer.inputs), *weights, mask]
    result = Value(f"{name}/attention", DType.FLOAT32)
    new.add("MultiHeadAttention", operands, layer.options, into=result, at=layer.softmax)
    if layer.zeroes_empty_rows and mask is not None:
        result = _append_zeroing(new, result, mask)
    if later_bias:
        result = new.op("ADD", result, later_bias)
    return append_moves(new, result, layer.to_result)


def _append_mask(new: NewNodes, mask: _Mask) -> Value | None:
    if mask.constant is not None:
        return new.constant(mask.constant, DType.BOOL, "mask")
    if mask.computed is None:
        return None
    moved = append_moves(new, mask.computed.value, mask.computed.moves)
    return new.op("LOGICAL_NOT", moved) if mask.is_negated else moved


def _append_zeroing(new: NewNodes, result: Value, mask: Value) -> Value:
    """Zeroes the targets without a source. Keras's layer does that only with dropout, which the raised one has not."""
    last_axis = new.integers([2], f"{mask.name}/axis")
    has_source = new.op("REDUCE_ANY", mask, last_axis, options=ReducerOptions(keep_dims=True))
    zero = new.constant(0, DType.FLOAT32, f"{result.name}/zero")
    return new.op("SELECT_V2", has_source, result, zero, into=Value(f"{result.name}/masked", DType.FLOAT32))
