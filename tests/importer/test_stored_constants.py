"""The ways in which a file can store a constant: packed, sparse, after the flatbuffer, or in another file."""

from pathlib import Path

import numpy as np
import pytest

import tflite2tf
from tests.support.cases import check, table
from tests.support.custom import option_map
from tests.support.files import edited, sparse
from tests.support.importing import exported, imported, operators
from tests.support.models import build, constant, feed, given, op, random, result
from tests.support.networks import cnn
from tests.support.runtimes import run_litert
from tflite2tf import InvalidModelError, UnsupportedError
from tflite2tf.ir import DType
from tflite2tf_schema.tflite import TENSOR_TYPE_NAMES
from tflite2tf_schema.tflite import bindings as fb


@pytest.mark.parametrize("name", sorted(set(TENSOR_TYPE_NAMES.values()) - {"RESOURCE", "VARIANT"}))
def test_every_tensor_type(name):
    tensor = random(3, 5, dtype=name.lower())
    value = imported(tensor)
    assert (value.dtype, value.shape) == (DType[name], (3, 5))
    assert value.constant.numpy().dtype == tensor.data.dtype
    assert value.constant.numpy().tolist() == tensor.data.tolist()


@pytest.mark.parametrize(
    ("name", "shape", "want"),
    [
        ("INT4", [1, 3], [[1, -2, 7]]),
        ("UINT4", [3, 1], [[1], [14], [7]]),
        ("INT2", [2, 3], [[1, 0, -2], [-1, -1, 1]]),
    ],
)
def test_packed_integers_start_at_the_low_bits_and_rows_are_not_padded(name, shape, want):
    tensor = constant([0xE1, 0x87], "uint8", fields={"type": getattr(fb.TensorType, name), "shape": shape})
    assert imported(tensor).constant.numpy().tolist() == want


@table(
    [
        op("DEQUANTIZE", random(3, 5, dtype="int4").quantized(0.5), out=result()),
        op("DEQUANTIZE", random(3, 5, dtype="float16"), out=result()),
        op("GATHER", constant(np.array([b"", b"a\0b", "é".encode(), b"\xff"], object)), given([3, 0, 1, 2])),
    ]
)
def test_litert_reads_the_same_constants(case):
    check(case, variants=[])


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
@pytest.mark.parametrize(
    ("shape", "order", "formats", "blocks", "index_type"),
    [
        ((4, 6), (0, 1), "dd", None, "Int32"),
        ((4, 6), (0, 1), "ds", None, "Int32"),
        ((4, 6), (0, 1), "sd", None, "Uint16"),
        ((4, 6), (1, 0), "ss", None, "Uint8"),
        ((4, 6), (0, 1, 2), "dsd", {1: 3}, "Int32"),
        ((4, 6), (0, 1, 2, 3), "dsdd", {0: 2, 1: 3}, "Uint8"),
        ((4, 6), (1, 0, 2, 3), "dsdd", {0: 2, 1: 2}, "Int32"),
        ((4, 6), (0, 1, 3, 2), "ssdd", {0: 2, 1: 2}, "Int32"),
        ((3, 2, 4), (2, 0, 1), "sds", None, "Int32"),
        ((4, 1, 2, 8), (0, 1, 2, 3, 4), "dddsd", {3: 4}, "Uint16"),
    ],
)
def test_sparse_weights_are_what_densify_gives(dtype, shape, order, formats, blocks, index_type):
    rng = np.random.default_rng(3)
    dense = (rng.integers(1, 100, shape) * (rng.random(shape) < 0.2)).astype(dtype)
    weights = sparse(dense, order, formats, blocks, index_type)
    np.testing.assert_array_equal(imported(weights).constant.numpy(), dense)
    (outputs,) = run_litert(build(op("DENSIFY", weights, out=result(dtype, shape))))
    np.testing.assert_array_equal(*outputs.values(), dense)


def test_sparse_weights_may_be_all_zeros():
    assert imported(sparse(np.zeros((2, 3), np.float32), (0, 1), "ds")).constant.numpy().tolist() == [[0] * 3] * 2


def with_data_after(built, holders, field, offset_field, size_field):
    """Moves each holder's bytes behind the flatbuffer."""
    start, tail = len(built.data) + 1000, b""
    for holder in holders:
        data = getattr(holder, field).tobytes()
        vars(holder).update({field: None, offset_field: start + len(tail), size_field: len(data)})
        tail += data
    return built.data.ljust(start, b"\0") + tail


def test_buffers_after_the_flatbuffer():
    built = build(cnn())
    assert exported(with_data_after(built, built.record.buffers[1:], "data", "offset", "size")) == exported(
        build(cnn()).data
    )


def test_an_offset_of_one_is_a_placeholder():
    data = edited(cnn(), lambda record, _: vars(record.buffers[1]).update(offset=1, size=1))
    assert exported(data) == exported(build(cnn()).data)


def test_large_custom_options():
    built = build(op("aeq.hadamard_rotation", feed(2, 8), custom_options=option_map(hadamard_size=4)))
    fields = "customOptions", "largeCustomOptionsOffset", "largeCustomOptionsSize"
    data = with_data_after(built, built.record.subgraphs[0].operators, *fields)
    assert operators(data)[0].options.hadamard_size == 4


def with_external_weights(folder, name, packing=None):
    """Writes model.tflite, which looks for its weights in `name`, and returns what that file must hold."""
    built, weights = build(cnn()), b"header"
    record = built.record
    record.externalBufferGroups, record.externalBuffers = [fb.ExternalBufferGroupT(name)], []
    for tensor in (tensor for tensor in record.subgraphs[0].tensors if tensor.buffer):
        data = record.buffers[tensor.buffer].data.tobytes()
        record.externalBuffers.append(fb.ExternalBufferT(tensor.buffer + 70, 0, len(weights), len(data), packing))
        tensor.externalBuffer, tensor.buffer, weights = tensor.buffer + 70, 0, weights + data
    record.buffers = record.buffers[:1]
    folder.mkdir(exist_ok=True)
    (folder / "model.tflite").write_bytes(built.data)
    return weights


def test_external_buffers(tmp_path):
    weights, model = with_external_weights(tmp_path, "data/weights.bin"), tmp_path / "model.tflite"
    with pytest.raises(InvalidModelError, match="is not in the model's folder"):
        tflite2tf.load(model)
    with pytest.raises(InvalidModelError, match="load the model by path"):
        tflite2tf.load(model.read_bytes())
    (tmp_path / "data").mkdir()
    (tmp_path / "data/weights.bin").write_bytes(weights[:-1])
    with pytest.raises(InvalidModelError, match="cut short"):
        tflite2tf.load(model)
    (tmp_path / "data/weights.bin").write_bytes(weights)
    assert exported(model) == exported(build(cnn()).data)
    with_external_weights(tmp_path, "data/weights.bin", packing="xnnpack")
    with pytest.raises(UnsupportedError, match='packing "xnnpack"'):
        tflite2tf.load(model)


@pytest.mark.parametrize("name", ["../private", "{}/private", "link", "up/private", "loop", "a\0b", "x" * 5000, "."])
def test_external_buffers_come_only_from_the_model_s_folder(tmp_path, name):
    folder = tmp_path / "model"
    (tmp_path / "private").write_bytes(with_external_weights(folder, name.format(tmp_path)))
    for link, target in {"link": "../private", "up": "..", "loop": "loop"}.items():
        Path(folder, link).symlink_to(target)
    with pytest.raises(InvalidModelError, match=r"(outside|not in) the model's folder"):
        tflite2tf.load(folder / "model.tflite")
