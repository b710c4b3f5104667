"""An export in ONNX Runtime. This module runs in a worker."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from tflite2tf.ir import Array

_sessions: dict[str, tuple[object, Any]] = {}  # by slot: what the session was made for, and the session


def run(
    slot: str, path: str, optimizes: bool, feeds: dict[str, Array], pins: dict[str, Array], wanted: list[str]
) -> tuple[list[Array], dict[str, Array]]:
    """Returns the wanted tensors as they were computed, and the outputs. Readers of a pinned tensor get the pin."""
    purpose = (path, optimizes, list(pins), wanted)
    if slot not in _sessions or _sessions[slot][0] != purpose:
        _sessions.pop(slot, None)
        _sessions[slot] = purpose, _session(path, optimizes, pins, wanted)
    session = _sessions[slot][1]
    arrays = session.run(None, {name: _for_runtime(array) for name, array in (feeds | pins).items()})
    results = {output.name: _from_runtime(array) for output, array in zip(session.get_outputs(), arrays)}
    return [results[_computed(name) if name in pins else name] for name in wanted], results


def unload() -> None:
    _sessions.clear()


def _computed(name: str) -> str:
    return f"{name} as computed"  # no name of ours has a space


def _session(path: str, optimizes: bool, pins: dict[str, Array], wanted: list[str]) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # LiteRT needs the processors too
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = False  # which would keep room for all the weights that a call dequantizes
    if not pins and not wanted:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    model = onnx.load(path, "protobuf", load_external_data=False)
    _open_up(model.graph, pins, wanted)
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(Path(path).parent))
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _open_up(graph: onnx.GraphProto, pins: dict[str, Array], wanted: list[str]) -> None:
    """Gives each pinned tensor's name to a new input, and makes the wanted tensors outputs."""
    for node in graph.node:
        node.output[:] = [_computed(name) if name in pins else name for name in node.output]
    for name, array in pins.items():
        code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(name, code, [None] * array.ndim))
    outputs = {output.name for output in graph.output}
    for name in (_computed(name) if name in pins else name for name in wanted):
        if name not in outputs:
            graph.output.add(name=name)


def _for_runtime(array: Array) -> Array:
    """ONNX Runtime's strings are Python's, and LiteRT's are bytes."""
    if array.dtype.kind not in "OS":
        return np.asarray(array, order="C")
    return np.array([text.decode(errors="replace") for text in array.flat], object).reshape(array.shape)


def _from_runtime(array: Array) -> Array:
    if array.dtype.kind != "O":
        return array
    return np.array([text.encode() for text in array.flat], object).reshape(array.shape)
