"""What holds for the TensorFlow formats, whatever the operators."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

import tflite2tf
from tests.backends.test_tflite import with_packed_files
from tests.support.cases import check, refusal
from tests.support.models import Subgraph, build, feed, op, random, result
from tests.support.networks import cnn, integer_cnn
from tests.support.runtimes import exported, read_graph_def


def chain(*names):
    x = feed(2, name=names[0])
    for name in names[1:]:
        x = op("SIN", x, out=result(name=name))
    return x


@pytest.mark.parametrize(
    ("names", "nodes"),
    [
        (["x:0", "a/Relu6;a/Conv2D", "y:1"], ["x", "a/Relu6_a/Conv2D", "y_1"]),
        (["größe", "入力", "_hidden", "/abs/"], ["grou00dfe", "u5165u529b", "tensor_hidden", "tensor/abs"]),
        (["a;b", "a b", "a_b", "A_B"], ["a_b_2", "a_b_3", "a_b", "A_B_1"]),
        (["x", "x", "^x"], ["x", "x_1", "tensor_x"]),
    ],
)
def test_node_names_stay_close_to_the_tensors(names, nodes):
    assert [node.name for node in tflite2tf.to_graph_def(build(chain(*names)).data).node] == nodes
    check(chain(*names), variants=[])


def test_signatures_keep_their_names_and_dynamic_sizes(tmp_path):
    x, y = feed(1, 3, dynamic=(0,), name="x:0"), feed(3, name="my input")
    entries = {
        "first one": Subgraph([op("ADD", x, y, out=result(name="süm"))]),
        "zweite": op("ABS", feed(2, name="x:0")),
    }
    tflite2tf.convert(build(entries).data, tmp_path / "model")
    signatures = tf.saved_model.load(str(tmp_path / "model")).signatures
    assert set(signatures) == set(entries)
    assert signatures["first one"].structured_outputs["süm"].shape.as_list() == [None, 3]
    assert (
        signatures["first one"](**{"x:0": tf.ones([4, 3]), "my input": tf.ones(3)})["süm"].numpy().tolist()
        == [[2] * 3] * 4
    )


def test_outputs_may_be_inputs_constants_or_repeats():
    x, constant = feed(2, name="x"), random(3, name="c")
    y = op("NEG", x, out=result(name="y"))
    with exported(build(Subgraph([x, constant, y, y], [x, feed(1, name="unused")])).data) as conversion:
        got = tf.saved_model.load(str(conversion.destination)).signatures["serving_default"](
            x=tf.ones(2), unused=tf.ones(1)
        )
    assert {name: value.numpy().tolist() for name, value in got.items()} == {
        "x": [1, 1],
        "c": constant.data.tolist(),
        "output_2": [-1, -1],
        "output_3": [-1, -1],
    }


def test_shape_has_its_attrs():
    case = op("SHAPE", feed(1, 3, dynamic=(0,)), out="int64", out_type="int64")
    node = tflite2tf.to_graph_def(build(case).data).node[-1]
    assert (node.op, node.attr["T"].type, node.attr["out_type"].type) == ("Shape", tf.float32, tf.int64)
    assert tf.TensorShape(node.attr["_output_shapes"].list.shape[0]) == [2]


def test_the_text_format_is_the_same_graph():
    source = build(integer_cnn()).data
    with exported(source, ".pb") as binary, exported(source, ".pbtxt") as text:
        graph_def = read_graph_def(binary)
        graph_def.DiscardUnknownFields()  # its checksum, which the text has in a comment
        assert text_format.Parse(text.destination.read_text(), tf.compat.v1.GraphDef()) == graph_def
        assert tflite2tf.validate(source, text.destination).verdict == "match"


def test_weights_that_signatures_share_are_stored_once():
    weights = random(40, 50)
    entries = {key: op("FULLY_CONNECTED", feed(1, 50), weights, table="FullyConnectedOptions") for key in "ab"}
    assert tflite2tf.to_graph_def(build(entries).data).ByteSize() < 1.2 * weights.data.nbytes


def test_converting_is_reproducible_and_does_not_import_tensorflow(tmp_path):
    (tmp_path / "m.tflite").write_bytes(build({"a": integer_cnn(), "b": cnn()}).data)
    script = """if True:
        import sys, tflite2tf
        for suffix in ("", ".pb", ".pbtxt", ".tflite", ".npz"):
            tflite2tf.convert("m.tflite", f"{sys.argv[1]}/out{suffix}")
        assert not {"tensorflow", "ai_edge_litert.interpreter"} & sys.modules.keys()
    """
    for seed in "12":
        subprocess.run(
            [sys.executable, "-c", script, seed], check=True, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}
        )
    first, second = ({p.name: p.read_bytes() for p in (tmp_path / seed).rglob("*.*")} for seed in "12")
    assert len(first) == 5 and first == second


def test_every_problem_is_listed_at_once():
    lines = refusal(op("Bar", op("STABLEHLO_ABS", op("ABS", op("Foo", feed(2)))))).splitlines()
    assert [line.partition(": no lowering")[0] for line in lines] == [
        'subgraph 0, op 0, CUSTOM "Foo"',
        "subgraph 0, op 2, STABLEHLO_ABS",
        'subgraph 0, op 3, CUSTOM "Bar"',
    ]


def test_packed_files_land_in_assets_extra(tmp_path):
    tflite2tf.convert(with_packed_files(build(cnn()).data, {"labels.txt": "cat", "../../up.txt": "no"}), tmp_path / "m")
    found = {str(p.relative_to(tmp_path)): p.read_text() for p in tmp_path.rglob("*.txt")}
    assert found == {"m/assets.extra/labels.txt": "cat", "m/assets.extra/up.txt": "no"}


def test_exporting_leaves_the_callers_op_graph_alone():
    model = tflite2tf.load(build(integer_cnn()).data)
    before = tflite2tf.ir.format_model(model)
    graph_def = tflite2tf.to_graph_def(model, quantization="float", batch=2)
    assert isinstance(graph_def, tf.compat.v1.GraphDef) and tflite2tf.ir.format_model(model) == before
    np.testing.assert_array_equal([size.size for size in graph_def.node[0].attr["shape"].shape.dim], [2, 6, 8, 3])
