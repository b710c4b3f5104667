"""Chains of operators that are recognized from the middle, and replaced when their last operator comes."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from tflite2tf.ir import Model, Node, Value
from tflite2tf.passes.raising.matching import Site, apply_rule
from tflite2tf.passes.rewiring import NodeList, uncompared

_CLAMPS = ("RELU", "RELU6", "RELU_N1_TO_1")  # the fused activations that are also operators
_MOST_SHAPE_OPERATORS = 64


class NoMatch(Exception):
    """The operators are not known to mean the layer that is sought."""


def require(condition: object) -> None:
    if not condition:
        raise NoMatch


class Replacement(NamedTuple):
    last: Node
    append: Callable[[NodeList], Value]  # appends the new nodes, and gives the result before `last`'s fused activation


def replace_chains(model: Model, find: Callable[[Site, Node], Iterable[Replacement]]) -> Model:
    """`find` gets each node in turn, and gives chains that end at it or later. It may raise NoMatch."""
    planned: dict[Node, Replacement] = {}

    def rule(site: Site, node: Node) -> bool:
        with suppress(NoMatch):
            planned.update({found.last: found for found in find(site, node)})
        if node in planned:
            _finish(site.nodes, planned[node].append(site.nodes), node)
        return node in planned

    return apply_rule(model, rule)


def _finish(nodes: NodeList, result: Value, last: Node) -> None:
    """Makes the new nodes define what `last` did."""
    assert result.producer is not None
    if activation_of(last) == "NONE":
        result.producer.outputs, last.output.producer = [last.output], result.producer
        return
    before = replace(last.output, producer=result.producer, origin=uncompared(last.output.origin), referent=None)
    before.name, result.producer.outputs = f"{before.name}/{result.producer.op.lower()}", [before]
    nodes.op(activation_of(last), before, into=last.output)
    nodes[-1].position = last.position


def activation_of(node: Node) -> str:
    return str(getattr(node.options, "fused_activation_function", "NONE"))


def can_end_chain(node: Node) -> bool:
    return activation_of(node) in ("NONE", *_CLAMPS)


def is_replaceable(site: Site, inner: Collection[Node], last: Node, still_read: Iterable[Value] = ()) -> bool:
    """As `Site.is_private`, but the chain may ask for the shapes of its own tensors, to make others of that shape."""
    chain = {*inner, last}
    readers = (reader for node in chain - {last} for value in node.outputs for reader in site.readers.get(value, ()))
    on_shapes = [reader for reader in readers if reader.op == "SHAPE"]
    for node in on_shapes:
        gives_floats = any(value.dtype is None or value.dtype.is_float for value in node.outputs)
        if len(on_shapes) > _MOST_SHAPE_OPERATORS or (gives_floats and node.op not in ("FILL", "BROADCAST_TO")):
            return False
        later = {reader for value in node.outputs for reader in site.readers.get(value, ())}
        on_shapes += later.difference(chain, on_shapes)
    chain.update(on_shapes)
    return site.is_private(chain, last) and chain.isdisjoint(value.producer for value in still_read)
