"""For the ops that LiteRT cannot run, or runs only in part."""

import numpy as np
import tensorflow as tf
from flatbuffers import flexbuffers

import tflite2tf
from tests.support.builtins_only import check_built
from tests.support.models import build
from tests.support.onnx_runtime import check_onnx
from tests.support.runtimes import assert_same, calls_of, exported, run_graph_def, run_saved_model
from tflite2tf.ir import dims


def option_map(**entries):
    builder = flexbuffers.Builder()
    with builder.Map():
        for key, value in entries.items():
            (builder.TypedVectorFromElements if isinstance(value, list) else builder.Add)(key, value)
    return bytes(builder.Finish())


def every_size_dynamic(tensor):
    return tensor.but(dynamic=tuple(range(len(tensor.shape)))) if tensor.role == "input" else tensor


def check_definition(case, *wants):
    """Compares both export formats, and the inferred shapes, with the outputs that the op's definition gives."""
    for built, run in ((build(case), run_saved_model), (build(case, every_size_dynamic), run_graph_def)):
        (got,) = run(built.data, calls_of(built))
        inferred = tflite2tf.load(built.data).signatures["serving_default"].outputs
        for name, want in zip(inferred, wants, strict=True):
            assert_same(want, got[name])
            assert dims.compatible(inferred[name].shape, np.shape(want))
        check_onnx(built, calls_of(built), [dict(zip(inferred, wants))])


def check_with_builtins(case, *wants):
    """Does the same, and holds what `--builtins-only` writes to those outputs too."""
    check_definition(case, *wants)
    check_built(build(case), *wants)
    check_built(build(case, every_size_dynamic), *wants)


def assert_differentiable(case):
    """Each float input's gradient predicts how the first output answers a small step."""
    built, rng = build(case), np.random.default_rng(0)
    with exported(built.data) as conversion:
        function = tf.saved_model.load(str(conversion.destination)).signatures["serving_default"]
    feeds = {name: tf.constant(x) for name, x in calls_of(built)[0][1].items()}
    output = next(iter(built.signatures["serving_default"][2]))

    def loss(changed):
        y = tf.cast(function(**feeds | changed)[output], tf.float64)
        return tf.reduce_sum(y * np.random.default_rng(1).uniform(0.5, 1.5, y.shape))

    for name, x in ((name, x) for name, x in feeds.items() if x.dtype == tf.float32):
        with tf.GradientTape() as tape:
            tape.watch(x)
            value = loss({name: x})
        step = rng.uniform(0, 1e-3, x.shape).astype(np.float32)
        predicted = float(tf.reduce_sum(tf.convert_to_tensor(tape.gradient(value, x)) * step))
        assert predicted != 0
        np.testing.assert_allclose((loss({name: x + step}) - loss({name: x - step})) / 2, predicted, rtol=0.05)
