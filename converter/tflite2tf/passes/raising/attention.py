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
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

from tflite2tf.analyses.parameters import parameters
from tflite2tf.ir import DType, Model, Node, Value
from tflite2tf.ops.raised.attention import MultiHeadAttentionOptions
from tflite2tf.ops.reduction import ReducerOptions
from tflite2tf.passes.raising.attention_masks import as_array, is_causal, spanned, without_fixed_terms
from tflite2tf.passes.raising.attention_matching import Attention, Roles, attention_ending_in, roles_in
from tflite2tf.passes.raising.attention_projections import PRODUCTS
from tflite2tf.passes.raising.chains import (
    NoMatch,
    Replacement,
    activation_of,
    can_end_chain,
    is_replaceable,
    replace_chains,
    require,
)
from tflite2tf.passes.raising.indexed_values import MOST_STEPS, Indexed, Moves, Rearranged, Rearrangement, static_shape
from tflite2tf.passes.raising.indices import Layout, after_move, flat, is_move, is_same
from tflite2tf.passes.raising.matching import Site
from tflite2tf.passes.rewiring import NodeList


class _Fills(NamedTuple):
    """How low the number that a mask puts into the scores must be."""

    # The layer gives a masked source no weight. So does the usual fill, unless scores are of its own size.
    hiding: float = -1e9
    # Adding this rounds such scores away, so that a target with only masked sources weighs them as the layer does.
    absorbing: float = -1e17


_FORMAT_2_FILLS = _Fills(hiding=-1e4, absorbing=-1e9)


def raise_attention(model: Model) -> Model:
    has_softmax = any(node.op == "SOFTMAX" for node in model.nodes())
    return replace_chains(model, _Finder(model).find) if has_softmax else model


class _Input(NamedTuple):
    value: Value
    moves: Moves


class _Mask(NamedTuple):
    computed: _Input | None = None
    is_negated: bool = False
    constant: Value | None = None  # which is not in the graph yet
    is_causal: bool = False


class _Layer(NamedTuple):
    softmax: Node
    options: MultiHeadAttentionOptions
    inputs: list[_Input]
    weights: list[Rearrangement | None]  # the kernels, then the biases
    mask: _Mask
    zeroes_empty_rows: bool
    to_result: Moves


class _Finder:
    def __init__(self, model: Model) -> None:
        self._model, self._rearranged = model, Rearranged()
        self._fills = _FORMAT_2_FILLS if model.is_raised_as_in_format_2 else _Fills()

    @cached_property
    def _parameters(self) -> set[Value]:
        return parameters(self._model)

    def find(self, site: Site, node: Node) -> Iterator[Replacement]:
        require(node.op in PRODUCTS and node.output.dtype is DType.FLOAT32 and can_end_chain(node))
        attention = attention_ending_in(node, self._parameters)
        roles = roles_in(attention)
        last, attention = _with_later_bias(site, node, attention, roles)
        layer = _layer(attention, roles, self._fills)
        inputs = [*layer.inputs, *filter(None, [layer.mask.computed])]
        require(is_replaceable(site, attention.walk.nodes, last, [each.value for each in inputs]))
        yield Replacement(last, partial(self._append, layer, last.output.name))

    def _append(self, layer: _Layer, name: str, nodes: NodeList) -> Value:
        moved = {each: each.moves.apply(nodes, each.value) for each in dict.fromkeys(layer.inputs)}
        weights = [self._rearranged.weights(nodes, how) for how in layer.weights]
        mask, result = _append_mask(nodes, layer.mask), Value(f"{name}/attention", DType.FLOAT32)
        later_bias = None
        if layer.zeroes_empty_rows:
            weights[-1], later_bias = None, weights[-1]
        operands = [*(moved[each] for each in layer.inputs), *weights, mask]
        nodes.append(Node("MultiHeadAttention", operands, [result], layer.options, position=layer.softmax.position))
        if layer.zeroes_empty_rows and mask is not None:
            result = _append_zeroing(nodes, result, mask)
        return layer.to_result.apply(nodes, nodes.op("ADD", result, later_bias) if later_bias else result)


def _with_later_bias(site: Site, node: Node, attention: Attention, roles: Roles) -> tuple[Node, Attention]:
    """Extends the chain over a reshape that gives the result its three axes, and over an ADD that is its bias."""
    found, result, passed = (node, attention), attention.result, [node]
    with suppress(NoMatch):
        while len(passed) < MOST_STEPS and len(readers := site.readers.get(result.value, [])) == 1:
            (reader,), output = readers, attention.output
            require(activation_of(passed[-1]) == "NONE" and site.is_private(passed, reader) and can_end_chain(reader))
            if is_move(reader):
                result = Indexed(reader.output, after_move(reader, result.layout))
                is_gain = is_same(result.layout, (roles.batch, roles.targets, roles.width))
            else:
                require(reader.op == "ADD" and output.bias is None and reader.output.shape == result.value.shape)
                result = Indexed(reader.output, result.layout)
                output, is_gain = output._replace(bias=attention.walk.split_bias(reader, result)[1]), True
                require(output.bias and set(output.bias.indices) == set(flat(roles.width)))
            attention = attention._replace(result=result, output=output)
            if is_gain:
                attention.walk.nodes.update(passed)
                found = reader, attention
            passed.append(reader)
    return found


def _layer(attention: Attention, roles: Roles, fills: _Fills) -> _Layer:
    query, key, value, output = attention.query, attention.key, attention.value, attention.output
    batch, targets, heads, value_depth, width = roles
    sources, key_depth = attention.sources, attention.key_depth
    inputs = [
        _input(projection.input, (batch, length, projection.summed))
        for projection, length in ((query, targets), (value, sources), (key, sources))
    ]
    mask = _mask(attention, roles, fills)
    per_head = ((query, key_depth), (key, key_depth), (value, value_depth))
    kernels = [Rearrangement.of(each.kernel, (each.summed, heads, depth)) for each, depth in per_head]
    kernels.append(Rearrangement.of(output.kernel, (heads, value_depth, width)))
    biases = [each.bias and Rearrangement.of(each.bias, (heads, depth)) for each, depth in per_head]
    biases.append(output.bias and Rearrangement.of(output.bias, (width,)))
    num_heads, key_dim, value_dim = static_shape((heads, key_depth, value_depth))
    if not math.isclose(attention.scale, 1 / math.sqrt(key_dim), rel_tol=1e-6):
        require(attention.scale == 1)  # the converter has folded it into the weights, and the layer will apply it again
        kernels[0] = kernels[0]._replace(factor=math.sqrt(key_dim))
        biases[0] = biases[0] and biases[0]._replace(factor=math.sqrt(key_dim))
    options = MultiHeadAttentionOptions(num_heads, key_dim, value_dim, mask.is_causal)
    to_result = Moves.between((batch, targets, width), attention.result.layout)
    zeroes_empty_rows = attention.zeroes_masked and mask.computed is not None
    return _Layer(attention.softmax, options, inputs, [*kernels, *biases], mask, zeroes_empty_rows, to_result)


def _input(tensor: Indexed, layout: Layout) -> _Input:
    """From the view of the tensor that needs the fewest moves."""
    choices = []
    for view in tensor.views():
        with suppress(NoMatch):
            choices.append(_Input(view.value, Moves.between(view.layout, layout)))
    require(choices)
    return min(reversed(choices), key=lambda choice: len(choice.moves.steps))


def _mask(attention: Attention, roles: Roles, fills: _Fills) -> _Mask:
    if attention.masking is None:
        return _Mask()
    _, condition, is_negated, fill, is_added = attention.masking
    require(fill <= fills.hiding)
    axes, has_causal_term = (roles.batch, roles.heads, roles.targets, attention.sources), False
    if not is_negated:
        # Zeroing must find the empty rows from the mask alone, so there a causal term stays a part of it.
        condition, has_causal_term = without_fixed_terms(condition, axes, takes_causal=not attention.zeroes_masked)
    if condition.source().value.constant:
        allowed = as_array(condition.source(), *axes) != is_negated
        require(allowed.any(axis=-1).all() and not has_causal_term)
        if allowed.all() or is_causal(allowed):
            return _Mask(is_causal=not allowed.all())
        return _Mask(
            constant=NodeList().constant(allowed[:, 0] if allowed.shape[1] == 1 else allowed, DType.BOOL, "mask")
        )
    # A computed mask may leave a target without a source.
    require(math.isfinite(fill))
    require(not is_added or fill <= fills.absorbing or attention.zeroes_masked)
    batch, heads, targets, sources = spanned(condition, *axes)
    require(not (heads and attention.zeroes_masked))
    layout = (batch, heads, targets, sources) if heads else (batch, targets, sources)
    return _Mask(_input(condition, layout), is_negated, is_causal=has_causal_term)


def _append_mask(nodes: NodeList, mask: _Mask) -> Value | None:
    if mask.constant and mask.constant.producer:
        nodes.append(mask.constant.producer)
    if mask.computed is None:
        return mask.constant
    moved = mask.computed.moves.apply(nodes, mask.computed.value)
    return nodes.op("LOGICAL_NOT", moved) if mask.is_negated else moved


def _append_zeroing(nodes: NodeList, result: Value, mask: Value) -> Value:
    """Keras's layer gives zeros for a target with no source only if it has dropout, which the raised one has not."""
    last_axis = nodes.constant([2], DType.INT32, f"{mask.name}/axis")
    has_source = nodes.op("REDUCE_ANY", mask, last_axis, options=ReducerOptions(keep_dims=True))
    zero = nodes.constant(0, DType.FLOAT32, f"{result.name}/zero")
    return nodes.op("SELECT_V2", has_source, result, zero, into=Value(f"{result.name}/masked", DType.FLOAT32))
