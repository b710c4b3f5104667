"""TFLite Micro's lookup-table compression."""

import flatbuffers
import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, constant, feed, op, result
from tests.support.runtimes import assert_same_results, calls_of, exported, run_graph_def, run_litert
from tflite2tf.errors import InvalidModelError, UnsupportedError
from tflite2tf_schema.tflite import bindings as fb

RNG = np.random.default_rng(6)


def listing(tensor, value_buffer, bits, version):
    builder = flatbuffers.Builder(0)

    def holder(child, slot):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(child)
        children = builder.EndVector()
        builder.StartObject(slot + 1)
        builder.PrependUOffsetTRelativeSlot(slot, children, 0)

    builder.StartObject(3)
    builder.PrependInt32Slot(0, tensor, 0)
    builder.PrependUint32Slot(1, value_buffer, 0)
    builder.PrependUint8Slot(2, bits, 0)
    holder(builder.EndObject(), 0)
    holder(builder.EndObject(), 1)
    builder.PrependUint32Slot(0, version, 1)
    builder.Finish(builder.EndObject())
    return bytes(builder.Output())


def compress(built, indices, tables, bits, spare_bytes=0, version=1, cut=None):
    """Replaces the data of the tensor that is named "weights"."""
    record = built.record
    index, tensor = next((i, t) for i, t in enumerate(record.subgraphs[0].tensors) if t.name == "weights")
    digits = "".join(f"{number:0{bits}b}" for number in np.ravel(indices))
    packed = np.packbits([int(digit) for digit in digits]).tobytes() + bytes(spare_bytes)
    record.buffers[tensor.buffer] = fb.BufferT(np.frombuffer(packed, np.uint8))
    for data in (tables.tobytes(), listing(index, len(record.buffers), bits, version)[:cut]):
        record.buffers.append(fb.BufferT(np.frombuffer(data, np.uint8)))
    record.metadata = [fb.MetadataT("COMPRESSION_METADATA", len(record.buffers) - 1)]
    return built.data


@pytest.mark.parametrize(
    ("dtype", "bits", "axis", "spare_bytes"),
    [("float32", 3, None, 0), ("int8", 7, None, 20), ("int8", 2, 0, 0), ("int16", 4, 2, 0), ("int8", 1, 2, 99)],
)
def test_values_are_those_of_the_model_before_compression(dtype, bits, axis, spare_bytes):
    shape, channels = (3, 2, 5), 1 if axis is None else (3, 2, 5)[axis]
    tables = RNG.integers(-100, 100, (channels, min(2**bits, 100))).astype(dtype)
    indices = RNG.integers(0, tables.shape[1], shape)
    weights = constant(tables[0 if axis is None else np.indices(shape)[axis], indices], name="weights")
    if dtype != "float32":
        weights = weights.quantized(RNG.uniform(0.1, 1, channels), axis=axis or 0)
    original = build(op("ADD", feed(5), weights, table="AddOptions") if dtype == "float32" else weights)
    want = run_litert(original)
    data = compress(original, indices, tables, bits, spare_bytes)
    assert_same_results(want, run_graph_def(data, calls_of(original)))
    with exported(data, ".tflite") as conversion:
        written = conversion.destination.read_bytes()
    assert b"COMPRESSION_METADATA" not in written
    assert_same_results(want, run_graph_def(written, calls_of(original)))


@pytest.mark.parametrize(
    ("changes", "error", "reason"),
    [
        ({"version": 2}, UnsupportedError, "version 2 of TFLite Micro's COMPRESSION_METADATA"),
        ({"bits": 8}, UnsupportedError, "int8 in 8 bits"),
        ({"indices": [3] * 8}, InvalidModelError, "past the end of its table"),
        ({"indices": [1] * 4}, InvalidModelError, "8 indices of 2 bits"),
        ({"cut": 14}, InvalidModelError, "cannot be read"),
    ],
)
def test_what_cannot_be_decoded(changes, error, reason):
    built = build(op("CAST", constant([0] * 8, "int8", name="weights"), out=result()))
    data = compress(built, **{"indices": [1] * 8, "tables": np.int8([4, 5, 6]), "bits": 2} | changes)
    with pytest.raises(error, match=reason):
        tflite2tf.load(data)
