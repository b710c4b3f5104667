"""The op graph keeps its edges, however it is edited."""

import random
from collections import Counter

import pytest

import tflite2tf
from tests.support.models import build, feed, op, result
from tflite2tf.backends import FORMATS, backend_of, options_for
from tflite2tf.ir import DType, Graph, Model, Node, Signature, Value, verify
from tflite2tf.ir.copying import copy_model
from tflite2tf.planning import prepare


def chain():
    x, a, y = (Value(name, DType.FLOAT32, (2,)) for name in "xay")
    graph = Graph("main", [x], [y], [Node("NEG", [x], [a]), Node("MAXIMUM", [a, a], [y])])
    return Model([graph], {"main": Signature("main", graph, {"x": x}, {"y": y})}), graph, x, a, y


def assert_edges_are_right(graph, values):
    for value in values:
        expected = [node for node in graph.nodes for operand in node.inputs if operand is value]
        assert Counter(value.readers) == Counter(expected)
        assert value.only_reader is (expected[0] if len(expected) == 1 else None)


def test_a_reader_counts_once_for_each_operand():
    _, graph, x, a, y = chain()
    assert (x.readers, a.readers, y.readers) == ([graph.nodes[0]], [graph.nodes[1]] * 2, [])
    assert (x.only_reader, a.only_reader) == (graph.nodes[0], None)


def test_a_node_reads_only_while_it_is_in_a_graph():
    _, graph, x, _, _ = chain()
    trial = Node("ABS", [x], [Value("b")])
    assert trial not in x.readers
    graph.nodes.append(trial)
    assert trial in x.readers
    graph.nodes.remove(trial)
    assert trial not in x.readers and trial.graph is None


def test_a_view_leaves_the_nodes_in_their_graph():
    _, graph, x, _, _ = chain()
    view = Graph(nodes=graph.nodes[:1])
    view.nodes.clear()
    assert graph.nodes[0].graph is graph and x.readers == graph.nodes[:1]


def test_replacing_a_value_reaches_nodes_outputs_and_signatures():
    model, graph, x, a, y = chain()
    graph.replace(a, x)
    graph.replace(y, a)
    assert graph.nodes[1].inputs == [x, x] and a.readers == []
    assert graph.outputs == [a] and model.signatures["main"].outputs == {"y": a}


def test_a_copy_has_edges_of_its_own():
    model, graph, x, a, y = chain()
    copied = copy_model(model)
    twin = copied.graphs[0]
    twin.replace(twin.outputs[0], twin.inputs[0])
    assert_edges_are_right(twin, list(twin.values()))
    assert_edges_are_right(graph, [x, a, y])
    assert copied.signatures["main"].outputs["y"] is twin.inputs[0] and model.signatures["main"].outputs["y"] is y


def test_an_operator_that_has_become_another_is_written_as_that(tmp_path):
    tflite2tf.convert(chain()[0], tmp_path / "first.tflite")
    model = tflite2tf.load(tmp_path / "first.tflite")
    node = model.graphs[0].nodes[0]
    node.become("ABS", node.inputs)
    tflite2tf.convert(model, tmp_path / "second.tflite")
    assert [node.op for node in tflite2tf.load(tmp_path / "second.tflite").nodes()] == ["ABS", "MAXIMUM"]


def edit_at_random(owner, field, fresh, rng):
    items = getattr(owner, field)
    edits = [
        lambda: items.append(fresh()),
        lambda: items.insert(0, fresh()),
        lambda: items.extend(fresh() for _ in range(2)),
        lambda: items.__setitem__(slice(1, 3), [fresh()]),
        lambda: items.__delitem__(slice(0, 1)),
        lambda: setattr(owner, field, [*items[:0:-1], fresh()]),
        lambda: setattr(owner, field, items.__iadd__([fresh()])),
        items.clear,
    ]
    if items:
        edits += [items.pop, lambda: items.remove(items[0]), lambda: items.__setitem__(-1, fresh())]
    rng.choice(edits)()


@pytest.mark.parametrize("seed", range(5))
def test_any_edit_of_a_list_keeps_the_edges(seed):
    rng, graph, values = random.Random(seed), Graph(), [Value(str(number)) for number in range(4)]
    made = []

    def new_node():
        made.append(Node("ADD_N", rng.choices([*values, None], k=3), [Value()]))
        return made[-1]

    new_node()
    for _ in range(200):
        edit_at_random(graph, "nodes", new_node, rng)
        node = rng.choice(made[-6:])
        edit_at_random(node, "inputs", lambda: rng.choice(values), rng)
        edit_at_random(node, "outputs", Value, rng)
        assert_edges_are_right(graph, values)
        assert all(value.producer is node for value in node.outputs)


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "keras"])
def test_writing_leaves_the_edges_as_they_are(format, tmp_path):
    x = op("TANH", feed(2, 3))
    model = tflite2tf.load(
        build(op("NEG", op("RESHAPE", x, op("SHAPE", x, out=result("int32", [2]), out_type="int32")))).data
    )
    options = options_for(FORMATS[format], {})
    prepare(model, options, FORMATS[format])
    backend_of(FORMATS[format]).write(model, options, FORMATS[format], tmp_path / "export")
    verify(model)
    assert_edges_are_right(model.graphs[0], list(model.graphs[0].values()))
