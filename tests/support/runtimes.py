"""Runs built models in LiteRT, and their exports in TensorFlow."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

import tflite2tf
from tflite2tf.runtimes.worker import LITERT


def calls_of(built, count=1):
    """(signature key, feeds by name) for each call. Later calls get the same numbers, rolled."""
    return [
        (key, {name: np.roll(data, call) if call and data.ndim else data for name, (_, data) in inputs.items()})
        for call in range(count)
        for key, (_, inputs, _) in built.signatures.items()
    ]


def run_litert(built, calls=None, resolver="BUILTIN_REF"):
    """The outputs of each call, by name. Raises RuntimeFailure if LiteRT refuses the model."""
    LITERT.call("load", "test", built.data, resolver, False)
    results = []
    for key, feeds in calls or calls_of(built):
        subgraph, inputs, outputs = built.signatures[key]
        by_index = {inputs[name][0]: data for name, data in feeds.items()}
        tensors = LITERT.call("invoke", "test", subgraph, by_index, list(outputs.values()))
        results.append({name: tensors[index] for name, index in outputs.items()})
    return results


@contextlib.contextmanager
def exported(source, suffix="", **options):
    with tempfile.TemporaryDirectory() as folder:
        yield tflite2tf.convert(source, Path(folder, "model" + suffix), **options)


def read_graph_def(conversion):
    return tf.compat.v1.GraphDef.FromString(conversion.destination.read_bytes())


def run_saved_model(source, calls, **options):
    with exported(source, **options) as conversion:
        loaded = tf.saved_model.load(str(conversion.destination))
    results = (loaded.signatures[key](**{name: tf.constant(x) for name, x in feeds.items()}) for key, feeds in calls)
    return [{name: tensor.numpy() for name, tensor in result.items()} for result in results]


def run_graph_def(source, calls, **options):
    with exported(source, ".pb", **options) as conversion:
        graph_def = read_graph_def(conversion)
    assert_nodes_are_well_formed(graph_def)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        if conversion.init_op:
            session.run(conversion.init_op)
        return [
            session.run(
                {name: info.tensor for name, info in conversion.signatures[key].outputs.items()},
                {conversion.signatures[key].inputs[name].tensor: data for name, data in feeds.items()},
            )
            for key, feeds in calls
        ]


def all_nodes(graph_def):
    return [*graph_def.node, *(node for function in graph_def.library.function for node in function.node_def)]


def op_types(source, **options):
    """The exported ops in order, without the constants and placeholders."""
    nodes = all_nodes(tflite2tf.to_graph_def(source, **options))
    return [node.op for node in nodes if node.op not in ("Const", "NoOp", "Placeholder")]


def assert_nodes_are_well_formed(graph_def):
    """Each node against TensorFlow's own registry: its attrs, their types, and its number of inputs and outputs."""
    for node in all_nodes(graph_def):
        definition = op_def_registry.get(node.op)
        attrs = {attr.name: attr for attr in definition.attr}
        assert {name for name in node.attr if not name.startswith("_")} <= attrs.keys(), node.name
        for name, attr in attrs.items():
            if (node.op, name) == ("TensorListGetItem", "Tshape"):  # left out for TensorFlow 2.15
                continue
            assert name in node.attr or (attr.HasField("default_value") and attr.type != "type"), (node.name, name)
            if attr.type == "type" and attr.allowed_values.list.type:
                assert node.attr[name].type in attr.allowed_values.list.type, (node.name, name)

        def count(args, attr=node.attr):
            return sum(
                attr[a.number_attr].i
                if a.number_attr
                else len(attr[a.type_list_attr].list.type)
                if a.type_list_attr
                else 1
                for a in args
            )

        assert sum(not name.startswith("^") for name in node.input) == count(definition.input_arg), node.name
        assert "_output_shapes" in node.attr
        assert len(node.attr["_output_shapes"].list.shape) == count(definition.output_arg), node.name


def assert_same(want, got):
    """Shapes and dtypes first. Integers, booleans and strings are identical; floats within 1e-4 of their range."""
    want, got = (np.array(x, object) if isinstance(x, bytes) else np.asarray(x) for x in (want, got))
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind in "fc":
        peak = float(np.abs(want[np.isfinite(want)]).max(initial=1e-2))
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * peak)
    else:
        np.testing.assert_array_equal(got, want)


def assert_same_results(wants, gots):
    for want, got in zip(wants, gots, strict=True):
        assert want.keys() == got.keys()
        for name in want:
            assert_same(want[name], got[name])
