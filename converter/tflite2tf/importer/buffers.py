"""Finding the model's bytes: inside the flatbuffer, after it, or in other files."""

from functools import cache
from typing import Any

import numpy as np

from tflite2tf.containers import ModelFile
from tflite2tf.containers.mapping import Data
from tflite2tf.errors import InvalidModelError, UnsupportedError
from tflite2tf.ir import Array
from tflite2tf.text.quoting import quoted
from tflite2tf_schema.tflite import bindings, items, text


def attach_data(root: Any, file: ModelFile) -> None:
    """Makes every buffer and custom option of the model a view of its bytes, wherever those lie."""
    root.buffers = root.buffers or [bindings.BufferT()]
    for index, buffer in enumerate(root.buffers):
        if buffer.offset > 1 and buffer.size:  # 0 and 1 are placeholders; others count from the start of the file
            buffer.data = _view(file.data, buffer.offset, buffer.size, f"buffer {index}")
        buffer.offset = buffer.size = 0
    for graph in root.subgraphs:
        for op in items(graph.operators):
            if op.largeCustomOptionsOffset > 1:
                op.customOptions = _view(file.data, op.largeCustomOptionsOffset, op.largeCustomOptionsSize, "an option")
            op.largeCustomOptionsOffset = op.largeCustomOptionsSize = 0
    _attach_external(root, file)


def _attach_external(root: Any, file: ModelFile) -> None:
    by_id = {buffer.id: buffer for buffer in items(root.externalBuffers)}
    groups = items(root.externalBufferGroups)
    mapped = cache(file.external)  # resolving a name is slow

    @cache
    def attach(identifier: int) -> int:
        buffer, what = by_id.get(identifier), f"external buffer {identifier}"
        if buffer is None or buffer.group >= len(groups):
            raise InvalidModelError(f"{what} is not in the model's list")
        if text(buffer.packing) not in ("", "unpacked"):
            raise UnsupportedError(f"{what} has the packing {quoted(text(buffer.packing))}")
        data = _view(mapped(text(groups[buffer.group].name)), buffer.offset, buffer.length, what)
        root.buffers.append(bindings.BufferT(data))
        return len(root.buffers) - 1

    for tensor in (tensor for graph in root.subgraphs for tensor in items(graph.tensors) if tensor.externalBuffer):
        tensor.buffer, tensor.externalBuffer = attach(tensor.externalBuffer), 0
    root.externalBuffers = root.externalBufferGroups = None


def attached_bytes(root: Any) -> int:
    """More than the files hold, if buffers or options overlap."""
    options = (op.customOptions for graph in root.subgraphs for op in items(graph.operators))
    return sum(len(data) for data in (*(buffer.data for buffer in root.buffers), *options) if data is not None)


def buffer_bytes(root: Any, index: int) -> Array | None:
    """None for an empty buffer."""
    if index >= len(root.buffers):
        raise InvalidModelError(f"buffer {index} is out of range: the model has {len(root.buffers)}")
    data: Array | None = root.buffers[index].data
    return data if data is not None and len(data) else None


def _view(data: Data, offset: int, size: int, what: str) -> Array:
    if offset + size > len(data):
        raise InvalidModelError(
            f"{what} ends at byte {offset + size}, but its file is cut short at {len(data)}; download it again"
        )
    return np.frombuffer(data, np.uint8, size, offset)
