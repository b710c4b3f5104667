import flatbuffers
import numpy as np
import pytest

from tflite2tf import InvalidModelError
from tflite2tf.containers import open_source
from tflite2tf.importer.flatbuffer import read_tables
from tflite2tf.limits import MOST_ITEMS, MOST_OTHER_ITEMS
from tflite2tf_schema.tflite import bindings as fb


class Shared:
    """A table that is written once, however often it is listed."""

    def __init__(self, table):
        self.table, self.offset = table, None

    def Pack(self, builder):
        self.offset = self.offset or self.table.Pack(builder)
        return self.offset


def file_of(subgraphs, padding=0, **fields):
    """`padding` stands for weights, which raise what a file may unpack to."""
    builder = flatbuffers.Builder(0)
    builder.Finish(fb.ModelT(3, subgraphs=subgraphs, **fields).Pack(builder), file_identifier=b"TFL3")
    return open_source(bytes(builder.Output()) + bytes(padding))


def shared(table, count):
    return [Shared(table)] * count


@pytest.mark.parametrize(
    "subgraphs",
    [
        shared(fb.SubGraphT(operators=shared(fb.OperatorT(), 3000)), 3000),
        shared(fb.SubGraphT(tensors=shared(fb.TensorT(), 3000)), 3000),
        [fb.SubGraphT(tensors=shared(fb.TensorT(name="x" * 2**20), 10_000))],
        [fb.SubGraphT(operators=shared(fb.OperatorT(inputs=np.zeros(2**18, np.int32)), 10_000))],
        [fb.SubGraphT(operators=shared(fb.OperatorT(customOptions=np.zeros(2**20, np.uint8)), 10_000))],
    ],
    ids=["operators", "tensors", "names", "operands", "options"],
)
def test_a_small_file_may_not_unpack_to_a_huge_tree(subgraphs):
    with pytest.raises(InvalidModelError, match="refer to the same data so often"):
        read_tables(file_of(subgraphs))


@pytest.mark.parametrize(("kind", "table"), [("operators", fb.OperatorT()), ("tensors", fb.TensorT())])
def test_counts_are_totals_over_the_subgraphs(kind, table):
    subgraphs = shared(fb.SubGraphT(**{kind: shared(table, 1000)}), MOST_ITEMS[kind] // 1000 + 1)
    with pytest.raises(InvalidModelError, match=f"more than {MOST_ITEMS[kind]:,} {kind}"):
        read_tables(file_of(subgraphs, padding=2**23))


@pytest.mark.parametrize(
    ("kind", "table"), [("subgraphs", fb.SubGraphT()), ("buffers", fb.BufferT()), ("metadata", fb.MetadataT())]
)
def test_the_model_s_own_lists_are_limited(kind, table):
    most = MOST_ITEMS.get(kind, MOST_OTHER_ITEMS)
    with pytest.raises(InvalidModelError, match=f"more than {most:,} {kind}"):
        read_tables(file_of(**{"subgraphs": [fb.SubGraphT()], kind: shared(table, most + 1)}))


def test_buffers_may_share_their_data():
    data = np.arange(2**20).astype(np.uint8)
    record = read_tables(file_of([fb.SubGraphT()], buffers=shared(fb.BufferT(data), 100)))
    assert len(record.buffers) == 100
    np.testing.assert_array_equal(record.buffers[-1].data, data)


@pytest.mark.parametrize(
    ("tensor", "code"),
    [
        (fb.TensorT(name="x" * 2**18), None),
        (fb.TensorT(quantization=fb.QuantizationParametersT(scale=np.ones(2**16, np.float32))), None),
        (fb.TensorT(), "x" * 2**18),
    ],
    ids=["name", "scales", "custom code"],
)
def test_operators_may_not_mention_a_large_table_without_end(tensor, code):
    subgraph = fb.SubGraphT([tensor], operators=shared(fb.OperatorT(outputs=[0]), 1000))
    with pytest.raises(InvalidModelError, match="bytes of names and scales"):
        read_tables(file_of([subgraph], operatorCodes=[fb.OperatorCodeT(customCode=code)]))
