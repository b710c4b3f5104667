"""Models that are too long or too large to keep in files."""

from pathlib import Path
from typing import Any

import numpy as np

from tflite2tf.backends.tflite import flatbuffer
from tflite2tf.ir import Array
from tflite2tf_schema.tflite import SCHEMA_VERSION, bindings

WIDTH = 4096  # of the large model's layers, which makes each 64 MiB


def _chain(ops: list[str], width: int, operands: list[tuple[tuple[int, ...], Array] | None]) -> Any:
    """The operators in turn, each on the last one's result and on its constant operand, given as shape and data."""
    numbers = [getattr(bindings.BuiltinOperator, op) for op in ops]
    graph = bindings.SubGraphT([bindings.TensorT([1, width], name="x")], [0], operators=[])
    buffers, last = [bindings.BufferT()], 0
    for index, operand in enumerate(operands):
        inputs = [last]
        if operand is not None:
            inputs.append(len(graph.tensors))
            graph.tensors.append(bindings.TensorT(list(operand[0]), buffer=len(buffers), name=f"layer{index}/w"))
            buffers.append(bindings.BufferT(operand[1].reshape(-1).view(np.uint8)))
        last = len(graph.tensors)
        graph.tensors.append(bindings.TensorT([1, width], name=f"layer{index}/y"))
        graph.operators.append(bindings.OperatorT(index % len(ops), inputs, [last]))
    graph.outputs = [last]
    codes = [bindings.OperatorCodeT(number, builtinCode=number) for number in numbers]
    return bindings.ModelT(SCHEMA_VERSION, codes, [graph], buffers=buffers)


def _write(record: Any, path: Path) -> Path:
    with path.open("wb") as stream:
        flatbuffer.write(record, stream)
    return path


def write_chain(length: int, folder: Path) -> Path:
    data = np.random.default_rng(0).standard_normal((length, 8), np.float32)
    operands = [None if index % 3 == 2 else (row.shape, row) for index, row in enumerate(data)]
    return _write(_chain(["MUL", "ADD", "TANH"], 8, list(operands)), folder / f"chain{length}.tflite")


def write_large(layers: int, folder: Path) -> tuple[Array, dict[str, Path]]:
    """The weights of a stack of dense layers, and its .tflite in each layout."""
    weights = np.memmap(folder / "weights.bin", np.float32, "w+", shape=(layers, WIDTH, WIDTH))
    rng = np.random.default_rng(0)
    for matrix in weights:
        matrix[:] = (rng.random(matrix.shape, np.float32) - 0.5) * np.float32((12 / WIDTH) ** 0.5)  # keeps the variance
    weights.flush()
    record = _chain(["FULLY_CONNECTED"], WIDTH, [(matrix.shape, matrix) for matrix in weights])
    appended = _write(record, folder / "appended.tflite")
    size = weights[0].nbytes
    record.buffers, record.externalBufferGroups = [bindings.BufferT()], [bindings.ExternalBufferGroupT("weights.bin")]
    record.externalBuffers = [bindings.ExternalBufferT(index + 1, 0, index * size, size) for index in range(layers)]
    for tensor in record.subgraphs[0].tensors:
        tensor.buffer, tensor.externalBuffer = 0, tensor.buffer
    return weights, {
        "buffers after the flatbuffer": appended,
        "external file": _write(record, folder / "external.tflite"),
    }
