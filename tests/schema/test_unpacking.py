import flatbuffers
import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, feed, op
from tflite2tf_schema.tflite import bindings as fb
from tflite2tf_schema.tflite import enum_names
from tflite2tf_schema.unpacking import Unpacker, _fields, _sample

TABLES = [table for name, table in vars(fb).items() if name.endswith("T") and hasattr(table, "InitFromObj")]


def packed(table):
    builder = flatbuffers.Builder(0)
    builder.Finish(table.Pack(builder))
    return bytes(builder.Output())


def plain(item):
    """A tree that compares equal only if all of its types do too."""
    if isinstance(item, np.ndarray):
        return item.dtype, item.tolist()
    if isinstance(item, list):
        return [plain(each) for each in item]
    return type(item), {name: plain(each) for name, each in vars(item).items()} if hasattr(item, "Pack") else item


def filled(sample, rng):
    if isinstance(sample, np.ndarray):
        return rng.integers(-99, 99, 3).astype(sample.dtype)
    if isinstance(sample, list):
        return [filled(sample[0], rng) for _ in range(2)]
    if not hasattr(sample, "Pack"):
        return None if sample is None else b"name %d" % rng.integers(99)
    table = type(sample)()
    for name, _, scalar in _fields(type(sample)):
        if scalar is None:
            setattr(table, name, filled(getattr(_sample(type(sample)), name), rng))
        else:
            setattr(table, name, scalar.unpack(rng.integers(128, 255, scalar.size, np.uint8).tobytes())[0])
    return table


def assert_unpacks_as_the_bindings_do(table):
    data = packed(table)
    ours = Unpacker(data, len(data), lambda _: 100).root(type(table))
    assert plain(ours) == plain(type(table).InitFromPackedBuf(data))
    return ours


def test_every_table_empty_and_with_every_field():
    assert fb.ModelT in TABLES
    for table in TABLES:
        assert_unpacks_as_the_bindings_do(table())
        assert_unpacks_as_the_bindings_do(filled(table(), np.random.default_rng(0)))


@pytest.mark.parametrize(
    ("owner", "field", "union"),
    [
        (fb.OperatorT, "builtinOptions", "BuiltinOptions"),
        (fb.OperatorT, "builtinOptions2", "BuiltinOptions2"),
        (fb.QuantizationParametersT, "details", "QuantizationDetails"),
        (fb.DimensionMetadataT, "arrayIndices", "SparseIndexVector"),
    ],
)
def test_every_member_of_a_union(owner, field, union):
    for code, name in (enum_names(union) | {255: "NONE"}).items():
        member = filled(getattr(fb, name + "T", fb.BufferT)(), np.random.default_rng(code))
        ours = assert_unpacks_as_the_bindings_do(owner(**{field: member, field + "Type": code}))
        assert (getattr(ours, field) is None) == (name == "NONE")


@pytest.fixture
def learning_afresh():
    _fields.cache_clear()
    _sample.cache_clear()
    yield
    _fields.cache_clear()
    _sample.cache_clear()


@pytest.mark.parametrize(
    ("owner", "name", "changed"),
    [
        (fb, "TensorAddShape", None),
        (fb, "TensorAddShape", lambda builder, shape: None),
        (fb, "TensorAddShape", fb.TensorAddName),
        (fb, "TensorAddShape", lambda builder, shape: builder.PrependStructSlot(0, shape, 0)),
        (fb.Tensor, "ShapeAsNumpy", lambda self: [1]),
        (fb.Tensor, "Name", lambda self: "text"),
        (fb.Tensor, "Name", lambda self: self.another_table.String(0)),
    ],
)
def test_other_bindings_are_named_and_the_model_is_not_blamed(owner, name, changed, monkeypatch, learning_afresh):
    source = build(op("ABS", feed(2, name="x"))).data
    monkeypatch.setattr(owner, name, changed)
    with pytest.raises(tflite2tf.UsageError, match="the installed ai-edge-litert has bindings"):
        tflite2tf.load(source)
