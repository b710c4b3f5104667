"""Tables are written again with all of their fields, also those of a newer schema."""

import numpy as np
import pytest

from tests.support.metadata import flatbuffer, tensor
from tflite2tf_schema import metadata_tables as tables
from tflite2tf_schema.fields import Fields
from tflite2tf_schema.packing import pack
from tflite2tf_schema.tables import DamageError, Table

NEWER = {0: "inner", 1: np.float64(2.5), 2: [{0: "deep"}, {0: "deeper"}]}


def newer_metadata(padding=0):
    """Has unknown numbers, strings, vectors and tables at each level, and a process unit of an unknown type."""
    entry = tensor("photo", mean=1, std=2) | {7: np.int32(4), 8: "later", 9: NEWER}
    entry[4].append({0: np.uint8(77), 1: NEWER})
    graph = {2: [entry], 9: [{0: "mine", 1: np.arange(padding + 5).astype(np.uint8)}], 11: np.float32([1, 2, 3])}
    return flatbuffer({0: "Sorter", 3: [graph], 8: np.uint8(9), 10: np.int64(-(2**40)), 12: ["a", "b"]})


def assert_newer(table):
    assert (table.text(0), table.number(1, "d")) == ("inner", 2.5)
    assert [child.text(0) for child in table.children(2)] == ["deep", "deeper"]
    assert table.places(1)[1] % 8 == 0


def renamed(data, name):
    root = Fields.root(tables.MODEL, data)
    [graph] = root["subgraph_metadata"]
    entry = graph["input_tensor_metadata"][0].replace(name=name, dimension_names=["x"], description=None)
    graph = graph.replace(input_tensor_metadata=[entry])
    return pack(root.replace(subgraph_metadata=[graph], author="me"), tables.IDENTIFIER)


@pytest.mark.parametrize("padding", [0, 100_003])
def test_unknown_fields_outlive_changes_to_their_tables(padding):
    data = renamed(renamed(newer_metadata(padding), "first"), "second")
    root = Table.root(data)
    [graph] = root.children(3)
    [entry] = graph.children(2)
    assert data[4:8] == b"M001"
    assert (root.text(0), root.text(4), entry.text(0), entry.texts(2)) == ("Sorter", "me", "second", ["x"])
    assert not entry.has(1)

    assert (root.number(8, "B"), root.number(10, "q"), root.texts(12)) == (9, -(2**40), ["a", "b"])
    assert graph.numbers(11, "f") == [1, 2, 3]
    assert (entry.number(7, "i"), entry.text(8)) == (4, "later")
    assert_newer(entry.child(9))
    normalization, unknown = entry.children(4)
    assert normalization.child(1).numbers(1, "f") == [2] and unknown.number(0, "B") == 77
    assert_newer(unknown.child(1))
    custom = graph.children(9)[0].raw(1)
    assert custom == np.arange(padding + 5).astype(np.uint8).tobytes()


def test_known_fields_leave_nothing_of_the_old_bytes():
    data = flatbuffer({3: [{2: [tensor("photo")], 9: [{0: "mine", 1: np.uint8([7, 8, 9])}]}]})
    again = renamed(data, "other")
    assert b"photo" not in again and again.index(b"\7\10\11") % 16 == 0


def test_text_that_is_not_utf8_is_kept():
    data = flatbuffer({0: "caf_", 3: [{2: [tensor()]}]}).replace(b"caf_", b"caf\xe9")
    assert Table.root(renamed(data, "x")).raw(0) == b"caf\xe9"


def test_damage_is_noticed():
    with pytest.raises(DamageError):
        renamed(newer_metadata()[:-40], "x")
