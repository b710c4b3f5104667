"""Runs a few raising passes by themselves, so that their tests do not depend on what the others take."""

import tflite2tf
from tests.support.keras_runtime import check_keras
from tests.support.models import build
from tests.support.onnx_runtime import check_onnx
from tests.support.runtimes import assert_same_results, calls_of, run_graph_def, run_litert
from tests.support.torch_runtime import check_torch
from tflite2tf.passes.pipeline import run_pass, simplify


def after(data, *passes):
    model = simplify(tflite2tf.load(data))
    for rewrite in passes:
        run_pass(model, rewrite)
    return simplify(model)


def proven(case, *passes):
    """The nodes after the passes, once those are found to compute what LiteRT does."""
    built = build(case)
    calls = calls_of(built)
    assert_same_results(wants := run_litert(built, calls), run_graph_def(after(built.data, *passes), calls))
    check_keras(built.data, calls, wants)
    check_torch(built.data, calls, wants)
    check_onnx(built, calls, wants)
    return [node for node in after(built.data, *passes).nodes() if node.op != "Const"]


def is_left_alone(case, *passes):
    data = build(case).data
    return [node.op for node in after(data, *passes).nodes()] == [node.op for node in after(data).nodes()]
