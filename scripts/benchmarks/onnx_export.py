"""The ONNX export against tf2onnx, and against the .tflite in XNNPACK."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

import tflite2tf
from benchmarks import processes
from benchmarks.tables import Target, print_table
from tflite2tf.ir import Array, DType, Model

_TURNS = 15
_TURN_SECONDS = 0.01
_MEGABYTE = 10**6


class _Row(NamedTuple):
    """Seconds of CPU time to convert, and milliseconds for a call. None where that side fails."""

    name: str
    converting: float
    peer_converting: float | None
    call: float
    peer_call: float | None
    xnnpack_call: float | None
    size: float  # over that of the .tflite
    is_convolutional: bool
    size_counts: bool
    has_float16: bool

    def cells(self) -> list[str]:
        return [self.name, *("" if figure is None else f"{figure:.3f}" for figure in self[1:7])]


def measure(models: list[Path], peer_python: str | None, scratch: Path) -> list[Target]:
    rows = [_measure_model(model, peer_python, scratch) for model in models]
    columns = ("Convert s", "tf2onnx s", "Call ms", "tf2onnx's ms", "XNNPACK ms", "Size")
    print_table(("Model", *columns), (row.cells() for row in rows))
    converting = [row.converting / row.peer_converting for row in rows if row.peer_converting]
    over_peer = [row.call / row.peer_call for row in rows if row.peer_call]
    over_xnnpack = [row.call / row.xnnpack_call for row in rows if row.xnnpack_call and row.is_convolutional]
    sizes = [row.size for row in rows if row.size_counts and not row.has_float16]
    float16_sizes = [row.size for row in rows if row.size_counts and row.has_float16]
    if over_peer:  # most models end in the same kernels from either converter, so these have no target
        figures = (str(len(over_peer)), f"{median(over_peer):.2f}×", f"{max(over_peer):.2f}×")
        print_table(("Models", "Inference over tf2onnx's model, median", "Worst"), [figures])
    measures: list[tuple[str, float, Callable[[list[float]], float], list[float]]] = [
        ("ONNX conversion time over tf2onnx's, worst", 0.25, max, converting),
        ("ONNX inference over XNNPACK, convolutional models, median", 1.5, median, over_xnnpack),
        ("ONNX file size over the .tflite's, worst", 1.1, max, sizes),
        ("The same with float16 weights, worst", 1.1, max, float16_sizes),
    ]
    return [
        Target.at_most(f"{name} of {len(found)}", goal, pick(found)) for name, goal, pick, found in measures if found
    ]


def _measure_model(path: Path, peer_python: str | None, scratch: Path) -> _Row:
    model, ours, theirs = tflite2tf.load(path), scratch / "ours.onnx", scratch / f"{path.stem}.tf2onnx.onnx"
    key = next(key for key, signature in model.signatures.items() if signature.graph is model.graphs[0])
    flags = ["--signature", key] * (len(model.signatures) > 1)
    converting = processes.run_to_success(processes.tflite2tf("convert", path, "-o", ours, "--force", *flags)).cpu
    peer = [peer_python or "", "-m", "tf2onnx.convert", "--tflite", str(path), "--opset", "18", "--output", str(theirs)]
    peer_usage = processes.run(peer) if peer_python else None
    calls = [in_onnx_runtime(ours, model), _attempt(in_onnx_runtime, theirs, model), _attempt(in_xnnpack, path)]
    call, peer_call, xnnpack_call = quickest(calls)
    assert call is not None
    peer_converting = peer_usage.cpu if peer_usage and not peer_usage.status else None
    constants = [node.output for node in model.nodes() if node.op == "Const"]
    has_float16 = any(value.dtype is DType.FLOAT16 for value in constants)
    is_sparse = any(value.is_stored_sparse for value in constants)
    size, is_convolutional = path.stat().st_size, any(node.op == "CONV_2D" for node in model.nodes())
    figures = converting, peer_converting, call, peer_call, xnnpack_call, ours.stat().st_size / size
    return _Row(path.stem, *figures, is_convolutional, (size > _MEGABYTE or has_float16) and not is_sparse, has_float16)


def _attempt(load: Callable[..., Callable[[], Any]], *arguments: Any) -> Callable[[], Any] | None:
    try:
        call = load(*arguments)
        call()
    except Exception:  # noqa: BLE001  Each runtime has classes of its own.
        return None
    return call


def _sample(shape: Any, dtype: Any) -> Array:
    """Wide integers may be indices, so they are 0 or 1."""
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    return np.asarray(
        rng.random(shape) if dtype.kind == "f" else rng.integers(0, 2 if dtype.itemsize > 1 else 128, shape), dtype
    )


def in_onnx_runtime(path: Path, model: Model) -> Callable[[], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options)
    stored = [value.origin.default_shape for value in model.graphs[0].inputs if value.origin]
    feeds = {}
    for x in session.get_inputs():
        fitting = (
            s
            for s in stored
            if len(s) == len(x.shape) and all(a == b for a, b in zip(x.shape, s) if isinstance(a, int))
        )
        dtype = x.type.removeprefix("tensor(").rstrip(")")
        feeds[x.name] = _sample(next(fitting, x.shape), "float32" if dtype == "float" else dtype)
    return lambda: session.run(None, feeds)


def in_xnnpack(path: Path) -> Callable[[], Any]:
    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    feeds = {x["index"]: _sample(x["shape"], x["dtype"]) for x in interpreter.get_input_details()}
    outputs = [y["index"] for y in interpreter.get_output_details()]

    def call() -> list[Array]:
        for index, data in feeds.items():
            interpreter.set_tensor(index, data)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return call


def quickest(calls: list[Callable[[], Any] | None]) -> list[float | None]:
    """The milliseconds of each one's quickest call. They take turns, so that the machine's load falls on all alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(_TURNS):
        for call, taken in zip(calls, times):
            end = time.perf_counter() + _TURN_SECONDS
            while call and (start := time.perf_counter()) < end:
                cpu_start = time.thread_time()
                call()
                taken.append(min(time.perf_counter() - start, time.thread_time() - cpu_start))
    return [1000 * min(taken) if taken else None for taken in times]
