"""The check that every row of an operator's table goes through."""

import zlib

import numpy as np
import pytest

import tflite2tf
from tests.support.keras_runtime import check_keras
from tests.support.models import as_subgraph, build
from tests.support.onnx_runtime import check_onnx, check_onnx_of_some
from tests.support.refusals import refused_if_listed
from tests.support.runtimes import assert_same_results, calls_of, run_graph_def, run_litert, run_saved_model
from tests.support.torch_runtime import check_torch
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, dims
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Values
from tflite2tf.passes import infer_shapes, propagate_dtypes
from tflite2tf.runtimes.worker import RuntimeFailure


def table(cases):
    """Parametrizes a test's `case` over a list of models. A row keeps its name when others are added."""
    return pytest.mark.parametrize("case", cases, ids=[_row_name(case) for case in cases])


def _row_name(case):
    """Joins the last operator, the type of its first operand, and a checksum of all in the model that is not data."""
    graph = as_subgraph(next(iter(case.values())) if isinstance(case, dict) else case)
    last = graph.outputs[0].producer
    words = [last.name] if last else ["none"]
    if last and last.inputs and last.inputs[0]:
        words.append(last.inputs[0].dtype)

    tensors, outline = list(graph.outputs), []
    for tensor in tensors:
        outline.append((tensor.role, tensor.dtype, [int(size) for size in tensor.shape]))
        if node := tensor.producer:
            options = {name: value for name, value in node.options.items() if isinstance(value, int | str)}
            outline.append((node.name, options))
            tensors += [operand for operand in dict.fromkeys(node.inputs) if operand and operand not in tensors]
    return "-".join([*words, f"{zlib.crc32(repr(outline).encode()) % 0x10000:04x}"])


def _dynamic(tensor):
    return tensor.but(dynamic=tuple(range(len(tensor.shape)))) if tensor.role == "input" else tensor


def _folded(tensor):
    return tensor.but(role="constant") if tensor.role == "input" else tensor


def _fed(tensor):
    return tensor.but(role="input") if tensor.role == "constant" and tensor.data.size else tensor


def check(case, calls=1, resolver="BUILTIN_REF", variants=("dynamic", "folded", "fed")):
    """Compares LiteRT with the inferred types and with both export formats. Returns LiteRT's results.

    The variants repeat it with every input size dynamic, with the inputs as constants, and with the constants as
    inputs. Whatever LiteRT or an export refuses must be listed in `tests/refusals`.
    """
    built = build(case)
    feeds = calls_of(built, calls)
    wants = run_litert(built, feeds, resolver)
    _assert_inferred_types(built, feeds, wants)
    assert_same_results(wants, run_saved_model(built.data, feeds))
    assert_same_results(wants, run_graph_def(built.data, feeds))
    check_onnx(built, feeds, wants)
    _assert_traits_hold(built, wants[0])
    check_keras(built.data, calls_of(built), wants)
    check_torch(built.data, feeds, wants)
    if "dynamic" in variants:
        _check_variant("dynamic", build(case, _dynamic), calls, resolver)
    if "folded" in variants:
        _check_variant("folded", build(case, _folded), 1, resolver)
    if "fed" in variants:
        _check_variant("fed", build(case, _fed), 1, resolver)
    return wants


def _check_variant(variant, built, count, resolver):
    calls, wants = calls_of(built, count), None
    with refused_if_listed("litert", RuntimeFailure, variant):
        wants = run_litert(built, calls, resolver)
    if wants is None:
        return
    _assert_inferred_types(built, calls, wants)
    with refused_if_listed("tensorflow", UnsupportedError, variant):
        assert_same_results(wants, run_graph_def(built.data, calls))
    check_onnx_of_some(built, calls, wants, variant)
    check_torch(built.data, calls, wants, variant)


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
