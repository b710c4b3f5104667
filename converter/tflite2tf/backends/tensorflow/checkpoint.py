"""Weights in a checkpoint. Its format is TensorFlow's to write, so this is where a conversion imports it."""

import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tflite2tf.backends.tensorflow.contiguous import contiguous
from tflite2tf.backends.tensorflow.weights import StoredWeight
from tflite2tf.ir import Array, Constant, DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor, current
from tflite2tf.options import VERBOSE_VARIABLE

_REDIRECTING = threading.RLock()  # standard error belongs to the whole process
_SHARD_BYTES = 2**26  # at most this much is copied at a time, however large a tensor is


class Checkpoint:
    def __init__(self, weights: list[StoredWeight]) -> None:
        """Adds the nodes that save and restore the variables."""
        self.weights = weights
        current().label = "save"
        self.prefix = emit.op("PlaceholderWithDefault", emit.constant(b"model", DType.STRING), shape=(), out_shape=())
        # A variable's key is its node's name, which is given later.
        keys = current().constant(Constant(DType.STRING, (len(weights),), lambda: np.array(self._keys(), object)))
        slices = emit.constant([b""] * len(weights), DType.STRING)
        snapshots: list[Tensor] = [weight.variable.snapshot for weight in weights]
        restored = emit.ops("RestoreV2", self.prefix, keys, slices, dtypes=[tensor.dtype for tensor in snapshots])
        assignments = [weight.variable.assign(tensor) for weight, tensor in zip(weights, restored)]
        self.restore = emit.node("NoOp")
        self.restore.control = assignments
        saved = emit.node("SaveV2", self.prefix, keys, slices, snapshots)
        self.save = emit.op("Identity", self.prefix)
        self.save.node.control = [saved]

    def _keys(self) -> list[bytes]:
        return [weight.variable.handle.node.name.encode() for weight in self.weights]

    def write(self, prefix: Path) -> None:
        shards: list[str] = []
        with quiet_tensorflow() as tf:
            for keys, slices, arrays in (zip(*shard) for shard in self._shards()):
                shards.append(f"{prefix}_{len(shards)}")
                tf.raw_ops.SaveV2(prefix=shards[-1], tensor_names=keys, shape_and_slices=slices, tensors=arrays)
            tf.raw_ops.MergeV2Checkpoints(
                checkpoint_prefixes=shards, destination_prefix=str(prefix), delete_old_dirs=False
            )

    def _shards(self) -> Iterator[list[tuple[bytes, str, Array]]]:
        shard: list[tuple[bytes, str, Array]] = []
        size = 0
        for key, weight in zip(self._keys(), self.weights):
            for where, part in _slices(weight.constant.numpy()):
                if shard and size + part.nbytes > _SHARD_BYTES:
                    yield shard
                    shard, size = [], 0
                shard.append((key, where, contiguous(part)))
                size += part.nbytes
        yield shard


def _slices(array: Array) -> Iterator[tuple[str, Array]]:
    """Parts along the longest axis, each with its place in the notation of TensorFlow's savers."""
    if array.nbytes <= _SHARD_BYTES:
        yield "", array
        return
    axis = int(np.argmax(array.shape))
    step = max(1, array.shape[axis] // math.ceil(array.nbytes / _SHARD_BYTES))
    for start in range(0, array.shape[axis], step):
        part = array[(slice(None),) * axis + (slice(start, start + step),)]
        extents = (f"{start},{part.shape[axis]}" if index == axis else "-" for index in range(array.ndim))
        yield f"{' '.join(map(str, array.shape))} {':'.join(extents)}", part


@contextmanager
def quiet_tensorflow() -> Iterator[Any]:
    """TensorFlow, with what it logs hidden, and its failures to write as OSError."""
    with _REDIRECTING:
        yield from _without_logs()


def _without_logs() -> Iterator[Any]:
    sys.stderr.flush()
    stderr = os.dup(2)
    try:
        if not os.environ.get(VERBOSE_VARIABLE):
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        import tensorflow as tf

        try:
            yield tf
        except tf.errors.OpError as error:
            raise OSError(" ".join(error.message.split())) from error
    finally:
        sys.stderr.flush()
        os.dup2(stderr, 2)
        os.close(stderr)
