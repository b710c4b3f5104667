"""Weights that the file stores in fewer bits stay so: in the export, and where it can be, in ONNX Runtime."""

import math

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto

import tflite2tf
from tests.backends.onnx.test_onnx_validation import converted, edit_weights
from tests.support.blocks import in_blocks
from tests.support.layer_cases import windowed
from tests.support.models import build, feed, op, random
from tests.support.onnx_runtime import export, op_types, run_onnx, run_onnx_reference
from tests.support.runtimes import assert_same_results, calls_of, run_litert
from tflite2tf.backends.onnx.contents import named_weights

UNITS, DEPTH = 260, 256


def codes(dtype="int8", shape=(UNITS, DEPTH), axis=0):
    scales = np.linspace(0.5, 1.5, shape[axis]) / (2000 if dtype == "int8" else 100)
    return random(*shape, dtype=dtype, low=-127 if dtype == "int8" else -7).quantized(scales, 0, axis)


def blocks(length=32):
    return in_blocks(np.random.default_rng(1), "int4", (UNITS, DEPTH), (1, length), "float16")


def dense(x, weights, bias=None, **options):
    return op("FULLY_CONNECTED", x, weights, bias, out="float32", table="FullyConnectedOptions", **options)


def tied(table):
    return dense(op("EMBEDDING_LOOKUP", feed(3, dtype="int32", low=0, high=UNITS - 1), table, out="float32"), table)


def flattened_image(weights):
    image = windowed("CONV_2D", feed(1, 4, 4, 3), random(16, 1, 1, 3), random(16))
    return dense(op("RESHAPE", image, [1, DEPTH]), weights)


def dequantized(x):
    return op("DEQUANTIZE", x, out="float32")


# Each with the bits in which ONNX Runtime should hold a weight.
LAYERS = {
    "int8": (dense(feed(3, DEPTH), codes(), random(UNITS), fused_activation_function="RELU"), 8),
    "one scale": (dense(feed(1, DEPTH), random(UNITS, DEPTH, dtype="int8", low=-127).quantized(0.001)), 8),
    "int4": (dense(feed(2, 3, DEPTH), codes("int4"), random(UNITS), keep_num_dims=True), 4),
    "blockwise": (dense(feed(2, DEPTH), blocks()), 4),
    "before a sum": (op("ADD", dense(feed(3, DEPTH), codes()), feed(3, UNITS)), 8),
    "before a transpose": (op("TRANSPOSE", dense(feed(3, DEPTH), codes(), random(UNITS)), [1, 0]), 8),
    "an image": (flattened_image(codes()), 8),
    "an image, int4": (flattened_image(codes("int4")), 4),
    "tied to a table": (tied(codes()), 8),
    "tied, int4": (tied(codes("int4")), 4),
    "a product": (
        op("BATCH_MATMUL", feed(2, 3, DEPTH), random(UNITS, DEPTH, dtype="int8").quantized(0.001), adj_y=True),
        8,
    ),
}


def as_loaded(case, folder):
    """The graph that a default session runs."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(folder / "loaded.onnx"), 3
    onnxruntime.InferenceSession(export(build(case).data)[0].SerializeToString(), options)
    return onnx.load(folder / "loaded.onnx").graph


def most_floats(graph):
    return max(math.prod(x.dims) for x in graph.initializer if x.data_type == TensorProto.FLOAT)


@pytest.mark.parametrize("name", LAYERS)
def test_a_dynamic_range_layer_stays_quantized(name, tmp_path):
    case, bits = LAYERS[name]
    graph = as_loaded(case, tmp_path)
    (kernel,) = (node for node in graph.node if node.op_type == "MatMulNBits")
    assert onnx.helper.get_node_attr_value(kernel, "bits") == bits
    assert most_floats(graph) <= UNITS * DEPTH / 32
    built = build(case)
    assert export(built.data)[0].ByteSize() < 1.1 * len(built.data)
    in_floats = run_onnx(built.data, calls_of(built), quantization="float")
    assert_same_results(in_floats, run_onnx_reference(built.data, calls_of(built)))
    # ONNX Runtime rounds the rows, to steps of a 127th of their peak.
    (want,), (got,) = in_floats, run_onnx(built.data, calls_of(built))
    for key, exact in want.items():
        assert np.linalg.norm(got[key] - exact) <= np.linalg.norm(exact) / 150


@pytest.mark.parametrize("dtype", ["int8", "int4"])
def test_the_largest_sums_do_not_saturate(dtype):
    weights, x = codes(dtype), feed(2, DEPTH)
    weights.data[:] = np.abs(weights.data).max()
    x.data[:] = [[1], [-1]]
    built = build(dense(x, weights))
    assert_same_results(run_litert(built), run_onnx(built.data, calls_of(built)))


FLOAT_PRODUCTS = {
    "that the file dequantizes": dense(feed(2, DEPTH), dequantized(codes())),
    "in blocks that have no kernel": dense(feed(2, DEPTH), blocks(8)),
    "that are few": dense(feed(2, DEPTH), codes(shape=(8, DEPTH))),
}


@pytest.mark.parametrize("name", FLOAT_PRODUCTS)
def test_other_weights_are_multiplied_in_floats(name):
    built = build(FLOAT_PRODUCTS[name])
    assert "DequantizeLinear" not in op_types(built.data)
    assert_same_results(*(run_onnx(built.data, calls_of(built), quantization=mode) for mode in ("float", "qdq")))


def test_only_the_picked_rows_of_a_table_become_floats(tmp_path):
    case = op("GATHER", dequantized(codes()), feed(2, 3, dtype="int32", low=0, high=UNITS - 1), axis=0)
    assert most_floats(as_loaded(case, tmp_path)) == UNITS
    built = build(case)
    assert_same_results(run_litert(built), run_onnx(built.data, calls_of(built)))


def two_layers():
    return op("TANH", dense(op("TANH", dense(feed(4, DEPTH), codes(), random(UNITS))), codes(shape=(300, UNITS))))


def test_a_sound_export_passes_and_a_wrong_scale_is_traced(tmp_path):
    files = converted(two_layers(), tmp_path)
    sound = tflite2tf.validate(*files)
    assert sound.passed, sound.reason
    edit_weights(files[1], (300,), lambda scales: scales * np.float32(1.05))
    broken = tflite2tf.validate(*files)
    assert broken.verdict == "differs" and "FULLY_CONNECTED" in broken.reason


def test_rows_that_lie_on_the_steps_of_litert_pass(tmp_path):
    """LiteRT then rounds nothing in the first layer, where ONNX Runtime's steps are others."""
    table = codes()
    table.data[:, 0] = 127
    result = tflite2tf.validate(*converted(op("TANH", dense(tied(table), codes(shape=(300, UNITS)))), tmp_path))
    assert result.passed, result.reason


def test_weights_that_add_up_what_litert_rounds_away(tmp_path):
    """As in a language model, where an outlier takes all the steps of a row."""
    x, weights = feed(1, DEPTH), codes()
    weights.data[:] = np.abs(weights.data)
    weights.data[:, 0] = 0
    case = dense(op("ADD", op("MUL", op("TANH", x), 0.01), [[100] + [0.3] * (DEPTH - 1)]), weights)
    files = converted(case, tmp_path)
    assert tflite2tf.validate(*files).passed
    edit_weights(files[1], (UNITS,), lambda scales: scales * np.float32(1.15))
    assert tflite2tf.validate(*files).verdict == "differs"


def test_a_fault_that_only_the_fused_kernel_has_is_found(tmp_path, monkeypatch):
    from tflite2tf.backends.onnx.session import OnnxSession

    def faulty(self, query):
        results = sound(self, query)
        if self._optimizes(query):
            results.tensors.update({key: x * np.float32(1.5) for key, x in results.tensors.items() if x.size == 1200})
        return results

    sound = OnnxSession._run
    monkeypatch.setattr(OnnxSession, "_run", faulty)
    assert "once ONNX Runtime has optimized the graph" in tflite2tf.validate(*converted(two_layers(), tmp_path)).reason


@pytest.mark.parametrize("shape", [(1, 3, 1, 4), (1, 3, 5, 4), (1, 3, 8, 1)], ids=str)
@pytest.mark.parametrize("start", [-2, 2, 9])
def test_a_cache_is_updated_by_one_node(shape, start):
    position = feed(4, dtype="int32")
    position.data[:] = start
    built = build(op("DYNAMIC_UPDATE_SLICE", feed(1, 3, 8, 4), feed(*shape), position))
    assert op_types(built.data)[-1] == "ScatterElements"
    for run in (run_onnx, run_onnx_reference):
        assert_same_results(run_litert(built), run(built.data, calls_of(built)))


def test_float16_weights_are_stored_so(tmp_path):
    kernel, matrix = random(64, 3, 3, 32, dtype="float16"), random(10, 64, dtype="float32")
    image = windowed("CONV_2D", feed(1, 3, 3, 32), dequantized(kernel), dequantized(random(64, dtype="float16")))
    built = build(dense(op("RESHAPE", image, [-1, 64]), matrix))
    narrow, wide = (tflite2tf.convert(built.data, tmp_path / f"{q}.onnx", quantization=q) for q in ("qdq", "float"))
    assert narrow.destination.stat().st_size < 1.1 * len(built.data) < wide.destination.stat().st_size
    np.testing.assert_equal(named_weights(narrow.destination), named_weights(wide.destination))
    for run in (run_onnx, run_onnx_reference):
        assert_same_results(run_litert(built), run(built.data, calls_of(built)))
