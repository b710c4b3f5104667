"""Plain SavedModels in the tools that people feed them to."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tensorflow.python.tools import saved_model_cli

import tflite2tf
from tests.lowering.plain.test_convolution import window
from tests.lowering.plain.test_state import NUMBERS, WORDS, accumulator, lookup
from tests.support.models import build, constant, feed, given, op, random
from tests.support.recurrent import lstm, lstm_parameters
from tests.support.runtimes import assert_same_results, calls_of, exported, run_litert
from tflite2tf.backends.tensorflow.worker import TENSORFLOW


def conv(x):
    return op("CONV_2D", x, random(4, 3, 2, 3), random(4), **window(fused_activation_function="RELU6"))


def dense(x):
    return op("FULLY_CONNECTED", x, random(5, 4), random(5), fused_activation_function="RELU")


MODELS = {
    "plain": dense(conv(feed(2, 5, 6, 3, name="image:0"))),
    "variable": accumulator(),
    "recurrent": lstm(lstm_parameters(), time_major=False),
    "table": lookup(WORDS, NUMBERS, given([b"bc", b"zz", b"d"]), constant([-1], "int64")),
    "signatures": {"see": conv(feed(1, 5, 6, 3)), "think": dense(op("SUB", feed(2, 4), feed(4), table="SubOptions"))},
}


@pytest.fixture(params=MODELS)
def export(request, tmp_path):
    built = build(MODELS[request.param])
    return built, str(tflite2tf.convert(built.data, tmp_path / "model").destination)


def test_tfsm_layer(export):
    built, folder = export
    layers = {key: keras.layers.TFSMLayer(folder, call_endpoint=key) for key in built.signatures}
    calls = calls_of(built, 2)
    for (key, feeds), want in zip(calls, run_litert(built, calls)):
        first, *others = sorted(feeds)
        got = layers[key](tf.constant(feeds[first]), **{name: tf.constant(feeds[name]) for name in others})
        assert_same_results([want], [{name: tensor.numpy() for name, tensor in got.items()}])


def test_saved_model_cli_shows(export, capsys):
    built, folder = export
    saved_model_cli._show_all(folder)
    shown = capsys.readouterr().out
    for key, (_, inputs, outputs) in built.signatures.items():
        assert f"signature_def['{key}']" in shown
        assert all(f"inputs['{name}']" in shown for name in inputs)
        assert all(f"outputs['{name}']" in shown for name in outputs)


def test_saved_model_cli_runs(export, tmp_path):
    built, folder = export
    for (key, feeds), want in zip(calls_of(built), run_litert(built)):
        saved_model_cli.run_saved_model_with_feed_dict(folder, "serve", key, feeds, str(tmp_path / key), False)
        assert_same_results([want], [{name: np.load(tmp_path / key / f"{name}.npy") for name in want}])


def test_tflite_converter(export):
    built, folder = export
    data = TENSORFLOW.call("convert_to_tflite", folder, list(built.signatures), False)
    interpreter, calls = Interpreter(model_content=data), calls_of(built, 2)
    gots = [interpreter.get_signature_runner(key)(**feeds) for key, feeds in calls]
    assert_same_results(run_litert(built, calls), gots)


def test_grappler_fuses_layers():
    built = build(MODELS["plain"])
    ((key, feeds),), (want,) = calls_of(built), run_litert(built)
    options, metadata = tf.compat.v1.RunOptions(output_partition_graphs=True), tf.compat.v1.RunMetadata()
    with exported(built.data) as conversion, tf.Graph().as_default(), tf.compat.v1.Session() as session:
        ends = tf.compat.v1.saved_model.load(session, ["serve"], str(conversion.destination)).signature_def[key]
        fed = {ends.inputs[name].name: data for name, data in feeds.items()}
        got = session.run({name: ends.outputs[name].name for name in want}, fed, options, metadata)
    assert_same_results([want], [got])
    fused = [
        (node.op, node.attr["fused_ops"].list.s) for node in metadata.partition_graphs[0].node if "Fused" in node.op
    ]
    assert [(name.partition("Fused")[2], steps) for name, steps in fused] == [
        ("Conv2D", [b"BiasAdd", b"Relu6"]),
        ("MatMul", [b"BiasAdd", b"Relu"]),
    ]
