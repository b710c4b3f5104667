"""Runs ONNX exports, after holding each against ONNX's own checker."""

import json
import os
import tempfile
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

import tflite2tf
from tests.support.refusals import LISTING, refused_if_listed
from tests.support.runtimes import assert_same_results
from tflite2tf.errors import UnsupportedError


def export(source, **options):
    """The ModelProto, and the conversion's result."""
    with tempfile.TemporaryDirectory() as folder:
        conversion = tflite2tf.convert(source, Path(folder, "model.onnx"), **options)
        model = onnx.load(conversion.destination)
    onnx.checker.check_model(model, full_check=True)
    assert [entry.domain for entry in model.opset_import] == [""]
    return model, conversion


def op_types(source, **options):
    return [node.op_type for node in export(source, **options)[0].graph.node]


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def initial_state(model):
    """As the metadata tells it."""
    metadata, state = {entry.key: entry.value for entry in model.metadata_props}, {}
    for x in model.graph.input:
        if first := json.loads(metadata.get(f"initial_state/{x.name}", "null")):
            dtype = onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type)
            state[x.name] = np.full(first["shape"], first["data"], dtype)
    return state


def _each_string(convert, array):
    return np.array([convert(x) for x in array.flat], object).reshape(array.shape) if array.dtype == object else array


def _as_text(data):
    return data.decode(errors="replace")  # ONNX's strings are UTF-8


def run_onnx(source, calls, runtime=session_of, **options):
    """For calls of one signature. The state is carried from each to the next."""
    model, conversion = export(source, **options)
    (ends,), session, state = conversion.signatures.values(), runtime(model), initial_state(model)
    results = []
    for _, feeds in calls:
        fed = {ends.inputs[name].tensor: _each_string(_as_text, np.asarray(data)) for name, data in feeds.items()}
        found = dict(zip(ends.outputs, session.run(None, fed | state), strict=True))
        state = {ends.inputs[name].tensor: found.pop(name) for name in conversion.state}
        results.append({name: _each_string(str.encode, data) for name, data in found.items()})
    return results


def run_onnx_reference(source, calls, **options):
    """In ONNX's own evaluator, which fuses nothing, and shares no kernel with ONNX Runtime."""
    return run_onnx(source, calls, ReferenceEvaluator, **options)


def check_onnx(built, calls, wants, variant=""):
    """Requires that the exact export gives these results, unless its refusal is listed."""
    if len(built.signatures) > 1:
        return
    with refused_if_listed("onnx", UnsupportedError, variant):
        assert_same_results(wants, run_onnx(built.data, calls, quantization="exact"))


def check_onnx_of_some(built, calls, wants, variant):
    """Checks one in ten variants of the tables' rows, which their names pick, or all with TFLITE2TF_ALL_ONNX=1."""
    is_picked = zlib.crc32(f"{LISTING.test} {variant}".encode()) % 10 == 0
    if is_picked or LISTING.is_recording or os.environ.get("TFLITE2TF_ALL_ONNX"):
        check_onnx(built, calls, wants, variant)
