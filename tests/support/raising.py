"""Raises a model's layers, and proves the result against LiteRT by way of the raised operators' lowerings."""

import tflite2tf
from tests.support.keras_runtime import check_keras
from tests.support.models import build
from tests.support.onnx_runtime import check_onnx
from tests.support.runtimes import assert_same_results, calls_of, run_graph_def, run_litert
from tests.support.torch_runtime import check_torch
from tflite2tf.passes.pipeline import inline, simplify
from tflite2tf.passes.raising import raise_layers


def raised(data):
    return simplify(raise_layers(simplify(inline(tflite2tf.load(data)))))


def raised_operators(case):
    """The operators of the raised model, once that is found to compute what LiteRT does."""
    built = build(case)
    model, calls = raised(built.data), calls_of(built)
    assert_same_results(wants := run_litert(built, calls), run_graph_def(model, calls))
    check_keras(built.data, calls, wants)
    check_torch(built.data, calls, wants)
    check_onnx(built, calls, wants)
    return [node.op for node in model.nodes() if node.op != "Const"]
