"""`quantize` beside TFLiteConverter, which gets our SavedModel and the same calibration data."""

import statistics
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import tflite2tf as api
from benchmarks.processes import run, run_to_success, tflite2tf
from benchmarks.tables import Target, print_table
from tflite2tf.inputs import Fitting, read_calls
from tflite2tf.inputs.data_files import files_in
from tflite2tf.ir import Array, DType, Model

Calls = list[dict[str, Array]]

_CALIBRATION_FILES = 100
_MOST_MEASURED_CALLS = 400
_MOST_TIMED_CALLS = 100
_CONVERTER = """
import sys, numpy as np, tensorflow as tf
saved_model, data, output = sys.argv[1:]
arrays = dict(np.load(data))
converter = tf.lite.TFLiteConverter.from_saved_model(saved_model, signature_keys=["serving_default"])
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: (dict(zip(arrays, call)) for call in zip(*arrays.values()))
open(output, "wb").write(converter.convert())
"""


class Job(NamedTuple):
    model: Path
    calibration: list[str]  # as --data takes them
    calibration_calls: Calls
    other_calls: Calls


class Measured(NamedTuple):
    error: float  # the geometric mean, over the outputs, of their RMS errors
    same_top_class: float
    size: float
    seconds: float


def job_for(path: Path, folders: Sequence[Path], fitting: Fitting) -> Job | None:
    """Returns the data for a float model whose first input takes the files of a folder. Its others are zero."""
    model = api.load(path)
    if len(model.signatures) > 1 or _is_mostly_quantized(model):
        return None
    inputs = next(iter(model.signatures.values())).inputs
    first, *others = inputs
    if inputs[first].dtype is not DType.FLOAT32:
        return None
    for folder in folders:
        files = [f"{first}={file}" for file in files_in(folder)[0]]
        chosen = files[:: max(len(files) // _CALIBRATION_FILES, 2)][:_CALIBRATION_FILES]
        zeros = [f"{name}=0" for name in others]
        try:
            calls = [read_calls(each + zeros, model, fitting).calls for each in (chosen, sorted({*files} - {*chosen}))]
        except api.UsageError:
            continue
        calibration, measured = (next(iter(each.values())) for each in calls)
        return Job(path, chosen + zeros, calibration, measured[:_MOST_MEASURED_CALLS])
    return None


def _is_mostly_quantized(model: Model) -> bool:
    results = [value for node in model.nodes() if node.op != "Const" for value in node.outputs]
    return sum(value.is_quantized for value in results) > len(results) / 2


def converter_route(job: Job, output: Path) -> float | None:
    """Returns its seconds, or None if it fails. Its data is ready as arrays, where `quantize` reads the files."""
    arrays: dict[str, Any] = {name: [call[name] for call in job.calibration_calls] for name in job.calibration_calls[0]}
    np.savez(data := output.with_suffix(".npz"), **arrays)
    saved_model = output.with_suffix("")
    exporting = run_to_success(tflite2tf("convert", job.model, "-o", saved_model, "--quantization", "float", "--force"))
    converting = run([sys.executable, "-c", _CONVERTER, saved_model, data, output])
    data.unlink()
    return None if converting.status else exporting.wall + converting.wall


class InXnnpack:
    """A file in LiteRT's default kernels, on one thread."""

    def __init__(self, path: Path, first_call: dict[str, Array]) -> None:
        self._signature = api.load(path).signatures["serving_default"]
        self._interpreter = Interpreter(str(path), num_threads=1)
        for name, value in self._signature.inputs.items():
            self._interpreter.resize_tensor_input(value.tensor_index, first_call[name].shape)
        self._interpreter.allocate_tensors()

    def run(self, call: dict[str, Array]) -> float:
        """Makes the call, and returns its seconds."""
        for name, value in self._signature.inputs.items():
            self._interpreter.set_tensor(value.tensor_index, call[name])
        start = time.process_time()
        self._interpreter.invoke()
        return time.process_time() - start

    def outputs(self, calls: Calls) -> dict[str, Array]:
        found: dict[str, list[Array]] = {name: [] for name in self._signature.outputs}
        for call in calls:
            self.run(call)
            for name, value in self._signature.outputs.items():
                found[name].append(self._interpreter.get_tensor(value.tensor_index))
        return {name: np.stack(arrays) for name, arrays in found.items()}


def call_time_ratio(ours: Path, peer: Path, calls: Calls) -> float:
    """Returns the median over the calls. The files take turns, so that a change in load falls on both alike."""
    mine, theirs = InXnnpack(ours, calls[0]), InXnnpack(peer, calls[0])
    return statistics.median(mine.run(call) / theirs.run(call) for call in calls[:_MOST_TIMED_CALLS])


def measured(path: Path, calls: Calls, wanted: dict[str, Array], seconds: float) -> Measured:
    found = InXnnpack(path, calls[0]).outputs(calls)
    errors = [np.sqrt(np.mean(np.square(found[name] - want, dtype=float))) for name, want in wanted.items()]
    name = next(iter(wanted))
    same = float(np.mean(found[name].argmax(-1) == wanted[name].argmax(-1)))
    return Measured(statistics.geometric_mean(errors), same, path.stat().st_size, seconds)


def float_outputs(job: Job, scratch: Path) -> dict[str, Array]:
    runnable = api.convert(job.model, scratch / "float.tflite", builtins_only=True, force=True).destination
    return InXnnpack(runnable, job.other_calls[0]).outputs(job.other_calls)


def measure(
    models: Sequence[Path], folders: Sequence[Path], normalizations: list[list[str]], scratch: Path
) -> list[Target]:
    """`normalizations` have a model's name, its mean and its deviation."""
    fittings = {name: Fitting((float(mean),), (float(std),)) for name, mean, std in normalizations}
    rows, ratios, call_ratios = [], [], []
    for job in filter(None, (job_for(path, folders, fittings.get(path.stem, Fitting())) for path in models)):
        wanted = float_outputs(job, scratch)
        ours_path, peer_path = (scratch / f"{job.model.stem}_{maker}.tflite" for maker in ("ours", "converter"))
        flags = [f"--data={each}" for each in job.calibration]
        if fitting := fittings.get(job.model.stem):
            flags += [f"--mean={fitting.mean[0]}", f"--std={fitting.std[0]}"]
        seconds = run_to_success(tflite2tf("quantize", job.model, "-o", ours_path, *flags)).wall
        ours = measured(ours_path, job.other_calls, wanted, seconds)
        peer = None
        with suppress(RuntimeError):  # its file may not run
            if peer_seconds := converter_route(job, peer_path):
                peer = measured(peer_path, job.other_calls, wanted, peer_seconds)
        if peer is None:
            rows.append((job.model.stem, f"{ours.error:.3g}", "fails", "", "", "", "", f"{seconds:.1f}"))
            continue
        ratio = Measured(*(mine / max(theirs, 1e-12) for mine, theirs in zip(ours, peer)))
        ratios.append(ratio)
        call_ratios.append(call_time_ratio(ours_path, peer_path, job.other_calls))
        errors = f"{ours.error:.3g}", f"{peer.error:.3g}", f"{ratio.error:.2f}"
        same = f"{ours.same_top_class:.1%} / {peer.same_top_class:.1%}"
        costs = f"{ratio.size:.2f}", f"{call_ratios[-1]:.2f}", f"{seconds:.1f} / {peer.seconds:.1f}"
        rows.append((job.model.stem, *errors, same, *costs))
    print_table(("Model", "Error", "Converter's", "Ratio", "Same top class", "Size ×", "Call ×", "Seconds"), rows)
    if not ratios:
        return []
    return [
        Target.at_most(
            "`quantize`: error over the converter's, median", 0.5, statistics.median(r.error for r in ratios)
        ),
        Target.at_most("The same, at worst", 1.05, max(r.error for r in ratios)),
        Target.at_most("Size over the converter's, at worst", 1.05, max(r.size for r in ratios)),
        Target.at_most("Time of a call in XNNPACK, at worst", 1.05, max(call_ratios)),
        Target.at_most("Time to quantize, median", 0.5, statistics.median(r.seconds for r in ratios)),
    ]
