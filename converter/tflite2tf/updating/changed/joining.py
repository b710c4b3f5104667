"""Puts the tuned model into the original, in place of the part that it stands for. The result computes in floats."""

from dataclasses import replace
from typing import NamedTuple

from tflite2tf.analyses.meanings import DETECTOR
from tflite2tf.analyses.neighbours import downstream, upstream
from tflite2tf.analyses.state_slots import read_slots
from tflite2tf.backends.tflite.mixing import forget_places
from tflite2tf.cards import plain_shape
from tflite2tf.errors import ShapeError, UnsupportedError, UsageError
from tflite2tf.ir import DType, Graph, Model, Node, Signature, Value
from tflite2tf.ir.copying import copy_model
from tflite2tf.ops.conversion import CastOptions
from tflite2tf.ops.rules import integers
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.input_shapes import set_input_shapes
from tflite2tf.passes.pipeline import infer_types, run_pass, simplify
from tflite2tf.passes.rewriting.nodes import NodeList
from tflite2tf.text.names import unused_name
from tflite2tf.text.quoting import listed, quoted
from tflite2tf.updating.changed.endings import followers
from tflite2tf.updating.changed.opening import TunedModel
from tflite2tf.updating.changed.pairing import Pair, Pairing
from tflite2tf.updating.float_forms import drop_range_clamps, float_form


class Joined(NamedTuple):
    model: Model  # with the original's signature and inputs, but with float outputs. Each tensor has its own name.
    tuned_inputs: list[str]  # the outputs or inner tensors that were the tuned model's ends
    tuned_outputs: list[str]
    kept: list[str]  # the kinds of the original's operators that are joined on
    resized: set[str]  # the outputs that have other classes now


def join(original: Model, tuned: TunedModel, pairing: Pairing) -> Joined:
    [whole] = original.signatures.values()
    model = _frame(original, tuned, pairing)
    [signature] = model.signatures.values()
    graph = signature.graph
    sources, graph.outputs = graph.outputs[len(whole.graph.outputs) :], graph.outputs[: len(whole.graph.outputs)]
    holes, graph.inputs = graph.inputs[len(whole.graph.inputs) :], graph.inputs[: len(whole.graph.inputs)]
    kept = [node.custom_code or node.op for node in graph.nodes if node.op not in ("Const", "CAST", "RESHAPE")]
    resized = _resize(signature, holes, pairing.outputs)

    _fix_free_sizes(tuned, pairing)
    body = tuned.signature
    nodes = NodeList()
    for pair, source, value in zip(pairing.inputs, sources, body.inputs.values()):
        _feed(nodes, source, value, pair)
    inner = list(body.graph.nodes)
    body.graph.nodes = []
    nodes += inner
    for pair, hole, value in zip(pairing.outputs, holes, body.outputs.values()):
        _give(nodes, value, hole, pair)
    later = downstream(graph, holes)
    graph.nodes = [*(node for node in graph.nodes if node not in later), *nodes, *later]
    graph.variables += body.graph.variables
    model.graphs += [each for each in tuned.model.graphs if each is not body.graph]

    ends = [_source_of_copies(value) for value in (*body.inputs.values(), *body.outputs.values())]
    for hole in holes:
        _source_of_copies(hole).name = hole.name
    _drop_copies(graph)
    forget_places(model)
    _take_codes(signature, whole)
    try:
        infer_types(run_pass(model, remove_dead_nodes))
    except ShapeError as error:
        raise UsageError(f"{tuned.label} does not fit the rest of the original: {error}") from error
    name_ends(signature, whole)
    keys = {value: name for name, value in signature.outputs.items()}
    names = [keys.get(value, value.name) for value in ends]
    return Joined(model, names[: len(body.inputs)], names[len(body.inputs) :], list(dict.fromkeys(kept)), resized)


def name_ends(signature: Signature, whole: Signature) -> None:
    """Gives the ends the names of the original's tensors, and each other tensor a name that no other has."""
    graph = signature.graph
    ends = dict(zip((*graph.inputs, *graph.outputs), (*whole.graph.inputs, *whole.graph.outputs)))
    taken = {*whole.inputs, *whole.outputs, *(value.name for value in ends.values())}
    for value in graph.values():
        value.name = ends[value].name if value in ends else unused_name(value.name or "tensor", taken)
        taken.add(value.name)


def _frame(original: Model, tuned: TunedModel, pairing: Pairing) -> Model:
    """Returns the float form of what stays. Its last outputs feed the tuned model, and its last inputs come of it."""
    model = copy_model(original)
    [whole], [signature] = original.signatures.values(), model.signatures.values()
    graph = signature.graph
    copies = dict(zip(whole.graph.values(), graph.values()))
    sources = [copies[pair.place] for pair in pairing.inputs]
    places = [copies[pair.place] for pair in pairing.outputs]
    varying = downstream(graph, graph.inputs)
    replaced = {node for node in upstream(places, sources) if node in varying}
    for place in places:
        hole = replace(place, producer=None, contents=None, referent=None)
        graph.replace(place, hole)
        graph.inputs.append(hole)
    for name, value in signature.outputs.items():
        if not replaced.isdisjoint(upstream([value], sources)):
            raise UsageError(
                f"the original's output {quoted(name)} needs more of the replaced layers than"
                f" {listed(pair.name for pair in pairing.outputs)}; give {tuned.label} that output too"
            )
    graph.outputs += sources
    needed = set(upstream(graph.outputs))
    graph.nodes = [node for node in graph.nodes if node in needed]
    remove_dead_nodes(model)
    if graph.variables or read_slots([graph]):
        raise UnsupportedError("the part of the original that would be joined on has state; keep it in the tuned model")
    return drop_range_clamps(float_form(model))


def _resize(signature: Signature, holes: list[Value], pairs: list[Pair]) -> set[str]:
    """Has what follows the tuned model take its number of classes. Returns the outputs that are affected."""
    resized = {hole: pair.layout for hole, pair in zip(holes, pairs) if pair.layout.resized is not None}
    graph = signature.graph
    for hole, layout in resized.items():
        before, after = plain_shape(hole.shape), layout.shape
        assert before is not None and after is not None
        for node in followers(hole) or ():
            if node.custom_code == DETECTOR:
                background = (before[-1] or 0) - node.options.num_classes
                node.options = node.options._replace(num_classes=(after[-1] or 0) - background)
            elif node.op == "RESHAPE":
                nodes = NodeList()
                target = [*(integers(node.input(1)) or ())[:-1], after[-1]]
                node.become("RESHAPE", [node.input(0), nodes.constant(target, DType.INT32, "shape")])
                graph.nodes[:0] = nodes
    affected = {*resized, *(value for node in downstream(graph, list(resized)) for value in node.outputs)}
    return {name for name, value in signature.outputs.items() if value in affected}


def _fix_free_sizes(tuned: TunedModel, pairing: Pairing) -> None:
    """Gives the tuned model's inputs the sizes that the original fixes."""
    shapes = {}
    for pair, (name, value) in zip(pairing.inputs, tuned.signature.inputs.items()):
        own, wanted = plain_shape(value.shape), plain_shape(pair.place.shape)
        if own is None or wanted is None or None not in own:
            continue
        if pair.layout.is_reshaped:
            wanted = (1 if wanted[:1] != (None,) else None, *own[1:])
        elif pair.layout.order:
            wanted = tuple(wanted[pair.layout.order.index(axis)] for axis in range(len(own)))
        if (shape := tuple(size or other for size, other in zip(own, wanted))) != own:
            shapes[name] = shape
    if shapes:
        simplify(set_input_shapes(tuned.model, shapes))


def _feed(nodes: NodeList, source: Value, value: Value, pair: Pair) -> None:
    order = pair.layout.order
    if order:
        back = [order.index(axis) for axis in range(len(order))]
        source = nodes.op("TRANSPOSE", source, nodes.constant(back, DType.INT32, "order"))
    elif pair.layout.is_reshaped:
        source = _reshaped(nodes, source, plain_shape(value.shape))
    _cast(nodes, source, value)


def _give(nodes: NodeList, value: Value, hole: Value, pair: Pair) -> None:
    if pair.layout.order:
        value = nodes.op("TRANSPOSE", value, nodes.constant(pair.layout.order, DType.INT32, "order"))
    elif pair.layout.is_reshaped:
        value = _reshaped(nodes, value, pair.layout.shape)
    _cast(nodes, value, hole)


def _reshaped(nodes: NodeList, value: Value, shape: tuple[int | None, ...] | None) -> Value:
    target = [-1 if size is None else size for size in shape or ()]
    return nodes.op("RESHAPE", value, nodes.constant(target, DType.INT32, "shape"))


def _cast(nodes: NodeList, source: Value, result: Value) -> None:
    assert result.dtype is not None
    nodes.op("CAST", source, options=CastOptions(result.dtype), into=result)


def _is_a_copy(node: Node | None) -> bool:
    return node is not None and node.op == "CAST" and node.input(0).dtype is node.output.dtype


def _source_of_copies(value: Value) -> Value:
    while value.producer is not None and _is_a_copy(value.producer):
        value = value.producer.input(0)
    return value


def _drop_copies(graph: Graph) -> None:
    """One stays where two ends would else be one tensor."""
    for node in list(filter(_is_a_copy, graph.nodes)):
        source = node.input(0)
        if node.output not in graph.outputs or source not in (*graph.inputs, *graph.outputs):
            graph.replace(node.output, source)


def _take_codes(signature: Signature, whole: Signature) -> None:
    """Gives the inputs the original's types and scales, since the app feeds those codes."""
    graph = signature.graph
    nodes = NodeList()
    for reals, theirs in zip(list(graph.inputs), whole.graph.inputs):
        if theirs.is_quantized:
            codes = replace(reals, dtype=theirs.dtype, quantization=theirs.quantization)
            graph.replace_input(reals, codes)
            reals.origin = None
            nodes.op("DEQUANTIZE", codes, into=reals)
    graph.nodes[:0] = nodes
