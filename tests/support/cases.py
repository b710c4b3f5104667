"""The check that every row of an operator's table goes through."""

import contextlib

import numpy as np
import pytest

import tflite2tf
from tests.support.keras_runtime import check_keras
from tests.support.models import as_subgraph, build
from tests.support.onnx_runtime import check_onnx, check_onnx_of_some
from tests.support.runtimes import assert_same_results, calls_of, run_graph_def, run_litert, run_saved_model
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, dims
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Values
from tflite2tf.passes import infer_shapes, propagate_dtypes
from tflite2tf.runtimes.worker import RuntimeFailure

# All that may be refused of a model that LiteRT runs with its constants as inputs.
_NEEDS_CONSTANTS = ("ARG_MAX: an axis that is not constant, with more than 7 axes",)


def table(cases):
    """Parametrizes a test's `case` over a list of models, each named for its last operator."""

    def label(case):
        graph = as_subgraph(next(iter(case.values())) if isinstance(case, dict) else case)
        return getattr(graph.outputs[0].producer, "name", "none")

    return pytest.mark.parametrize("case", cases, ids=[f"{label(case)}-{row}" for row, case in enumerate(cases)])


def _dynamic(tensor):
    return tensor.but(dynamic=tuple(range(len(tensor.shape)))) if tensor.role == "input" else tensor


def _folded(tensor):
    return tensor.but(role="constant") if tensor.role == "input" else tensor


def _fed(tensor):
    return tensor.but(role="input") if tensor.role == "constant" and tensor.data.size else tensor


def check(case, calls=1, resolver="BUILTIN_REF", variants=("dynamic", "folded", "fed")):
    """Compares LiteRT with the inferred types and with both export formats. Returns LiteRT's results.

    The variants repeat it with every input size dynamic, with the inputs as constants, and with the constants as
    inputs. LiteRT may refuse the last two, but none may give other numbers.
    """
    built = build(case)
    wants = _compare(built, calls, resolver, [run_saved_model, run_graph_def], check_onnx)
    _assert_traits_hold(built, wants[0])
    check_keras(built.data, calls_of(built), wants)
    if "dynamic" in variants:
        _compare(build(case, _dynamic), calls, resolver, [run_graph_def])
    if "folded" in variants:
        with contextlib.suppress(RuntimeFailure):
            _compare(build(case, _folded), 1, resolver, [run_graph_def])
    if "fed" in variants:
        with contextlib.suppress(RuntimeFailure):
            try:
                _compare(build(case, _fed), 1, resolver, [run_graph_def])
            except UnsupportedError as error:
                assert all(problem.endswith(_NEEDS_CONSTANTS) for problem in error.problems), error
    return wants


def _compare(built, count, resolver, runners, check_port=check_onnx_of_some):
    calls = calls_of(built, count)
    wants = run_litert(built, calls, resolver)
    _assert_inferred_types(built, calls, wants)
    for run in runners:
        assert_same_results(wants, run(built.data, calls))
    check_port(built, calls, wants)
    return wants


def erased(model):
    for node in model.nodes():
        for value in node.outputs if node.op != "Const" else ():
            value.dtype = value.shape = value.contents = None
    return model


def _assert_inferred_types(built, calls, wants):
    model = infer_shapes(propagate_dtypes(erased(tflite2tf.load(built.data))))
    for (key, _), want in zip(calls, wants):
        for name, value in model.signatures[key].outputs.items():
            assert value.dtype.numpy == DType.of(want[name]).numpy
            assert dims.compatible(value.shape, want[name].shape), (value, want[name].shape)


def _assert_traits_hold(built, want):
    """What the last operator's definition says of its result is true of LiteRT's."""
    key, feeds = calls_of(built)[0]
    signature = tflite2tf.load(built.data).signatures[key]
    data = {value: feeds[name] for name, value in signature.inputs.items()}
    for name, value in signature.outputs.items():
        node, array = value.producer, want[name]
        if node is None or node.op == "Const" or value.dtype is not DType.FLOAT32:
            continue
        traits = traits_of(node)
        assert not ((array < traits.bounds[0]) | (array > traits.bounds[1])).any()
        operands = [v.constant.numpy() if v.constant else data.get(v) for v in node.operands if v.dtype is value.dtype]
        if traits.values is Values.COPIED and operands and all(x is not None for x in operands):
            assert np.isin(array[np.isfinite(array)], np.concatenate([[0], *map(np.ravel, operands)])).all()


def refusal(case, **options):
    """The lines with which a model is refused."""
    with pytest.raises(UnsupportedError) as raised:
        tflite2tf.to_graph_def(build(case).data, **options)
    return str(raised.value)
