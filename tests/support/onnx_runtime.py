"""Runs ONNX exports, after holding each against ONNX's own checker."""

import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import tflite2tf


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
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    return {
        x.name: np.full(
            [size.dim_value for size in x.type.tensor_type.shape.dim],
            json.loads(metadata[f"initial_state/{x.name}"]),
            onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type),
        )
        for x in model.graph.input
        if f"initial_state/{x.name}" in metadata
    }


def _each_string(convert, array):
    return np.array([convert(x) for x in array.flat], object).reshape(array.shape) if array.dtype == object else array


def run_onnx(source, calls, **options):
    """For calls of one signature. The state is carried from each to the next."""
    model, conversion = export(source, **options)
    (ends,), session, state = conversion.signatures.values(), session_of(model), initial_state(model)
    results = []
    for _, feeds in calls:
        fed = {ends.inputs[name].tensor: _each_string(bytes.decode, data) for name, data in feeds.items()}
        found = dict(zip(ends.outputs, session.run(None, fed | state), strict=True))
        state = {ends.inputs[name].tensor: found.pop(name) for name in conversion.state}
        results.append({name: _each_string(str.encode, data) for name, data in found.items()})
    return results
