"""Large exports, on small models with the thresholds lowered."""

import gc

import numpy as np
import pytest
import tensorflow as tf

import tflite2tf
from tests.support.blocks import in_blocks
from tests.support.models import build, feed, op, random, result
from tests.support.runtimes import assert_same_results, calls_of, exported, run_graph_def, run_litert, run_saved_model
from tflite2tf.backends.tensorflow import checkpoint, child, program, streaming, target
from tflite2tf_schema.tensor_bundle import BundledTensor, write_bundle
from tflite2tf_schema.tensorflow import message

UNITS, DEPTH = 200, 96


@pytest.fixture(autouse=True)
def lowered_thresholds(monkeypatch):
    monkeypatch.setattr(program, "MOST_CONSTANT_BYTES", 2**12)
    monkeypatch.setattr(checkpoint, "_LEAST_VARIABLE_BYTES", 2**10)
    monkeypatch.setattr(target, "_STRIP_ELEMENTS", 64 * DEPTH)
    monkeypatch.setattr(streaming, "_CHUNK_BYTES", 300)


def table(kind):
    scales = np.linspace(0.002, 0.02, UNITS)
    if kind == "blockwise":
        blocks = random(UNITS, DEPTH // 32, dtype="float16", low=0.01, high=0.2), 32
        return random(UNITS, DEPTH, dtype="int4", blocks=blocks)
    if kind == "block_shape":
        return in_blocks(np.random.default_rng(0), "int4", (UNITS, DEPTH), (2, 32), zero_points="int32")
    if kind == "dequantized":
        return op("DEQUANTIZE", random(UNITS, DEPTH, dtype="int8", scale=scales), out=result(shape=(UNITS, DEPTH)))
    if kind == "float32":
        return random(UNITS, DEPTH)
    return random(UNITS, DEPTH, dtype=kind, low=-127 if kind == "int8" else None, scale=scales)


def tied(kind):
    """Two signatures that look rows up in a table, and multiply them by that table."""
    weights, bias = table(kind), random(UNITS)

    def logits(tokens):
        ids = feed(tokens, dtype="int32", low=0, high=UNITS - 1)
        rows = op(
            "TANH",
            op("EMBEDDING_LOOKUP", ids, weights, out=result(shape=(tokens, DEPTH))),
            out=result(shape=(tokens, DEPTH)),
        )
        return op(
            "FULLY_CONNECTED", rows, weights, bias, out=result(shape=(tokens, UNITS)), fused_activation_function="RELU"
        )

    return build({"prefill": logits(5), "decode": logits(1)})


def nodes_of(folder):
    return message("SavedModel").FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def.node


def shape_of(node):
    return [dim.size for dim in node.attr["_output_shapes"].list.shape[0].dim]


KINDS = ["float32", "int8", "int4", "blockwise", "block_shape", "dequantized"]


@pytest.mark.parametrize("kind", KINDS)
def test_variables_give_what_litert_gives(kind):
    model = tied(kind)
    want = run_litert(model, resolver="AUTO" if kind == "blockwise" else "BUILTIN_REF")
    assert_same_results(want, run_saved_model(model.data, calls_of(model)))


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_a_table_is_stored_once_and_never_copied_whole(kind):
    with exported(tied(kind).data) as conversion:
        nodes = nodes_of(conversion.destination)
    whole = [node for node in nodes if node.op != "NoOp" and "save" not in node.name]
    whole = [node.op for node in whole if node.op != "AssignVariableOp" and np.prod(shape_of(node)) >= UNITS * DEPTH]
    assert set(whole) == {"ReadVariableOp"}
    shapes = [[dim.size for dim in node.attr["shape"].shape.dim] for node in nodes if node.op == "VarHandleOp"]
    assert shapes.count([UNITS, DEPTH]) == 1
    assert len(shapes) == len(set(map(tuple, shapes))) or kind == "block_shape"


def test_each_strip_is_decoded_only_when_its_product_is_due():
    with exported(tied("int8").data, signature=["decode"]) as conversion:
        nodes = {node.name: node for node in nodes_of(conversion.destination)}
    slices = [node for node in nodes.values() if node.op == "Slice"]
    products = [name for name, node in nodes.items() if node.op == "BatchMatMulV2"]
    assert [shape_of(node)[0] for node in slices] == [64, 64, 64, 8]
    assert [node.input[-1] for node in slices] == [f"^{name}" for name in (nodes[products[0]].input[0], *products[:-1])]


def test_a_signature_outlives_the_loaded_object():
    model = tied("int8")
    (key, feeds), _ = calls = calls_of(model)
    with exported(model.data) as conversion:
        signature = tf.saved_model.load(str(conversion.destination)).signatures[key]
    gc.collect()
    got = {name: tensor.numpy() for name, tensor in signature(**tf.nest.map_structure(tf.constant, feeds)).items()}
    assert_same_results(run_graph_def(model.data, calls[:1]), [got])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("int8", {}),
        ("int8", {"quantization": "float"}),
        ("dequantized", {}),
        ("float32", {"weights_dtype": "float16"}),
        ("float32", {"trainable": True}),
        ("float32", {"round_trip": True}),
    ],
)
def test_a_large_export_validates(kind, options):
    found = tflite2tf.validate(tied(kind).data, per_op=True, **options)
    assert found.passed, found.reason
    assert sum(bool(operator.isolated) for operator in found.operators if "FULLY" in operator.place) == 2


def test_an_export_that_has_its_large_weights_as_constants_still_validates(monkeypatch, tmp_path):
    model = tied("int8").data
    with monkeypatch.context() as patch:
        patch.setattr(program, "MOST_CONSTANT_BYTES", 2**31)
        tflite2tf.convert(model, tmp_path / "out")
    assert not list((tmp_path / "out" / "variables").iterdir())
    found = tflite2tf.validate(model, tmp_path / "out", per_op=True)
    assert found.passed and all(operator.isolated for operator in found.operators)


def test_tensorflow_reads_our_checkpoint_and_notices_damage(tmp_path):
    arrays = {f"layer_{n}/w": np.arange(n * 6, dtype=np.int16).reshape(n, 6) for n in range(300, -1, -1)}
    tensors = [
        BundledTensor(key.encode(), tf.int16.as_datatype_enum, x.shape, map(np.ndarray.tobytes, x))
        for key, x in arrays.items()
    ]
    write_bundle(tmp_path / "v", tensors)
    reader = tf.train.load_checkpoint(str(tmp_path / "v"))
    assert all(np.array_equal(reader.get_tensor(key), array) for key, array in arrays.items())
    with (tmp_path / "v.data-00000-of-00001").open("r+b") as stream:
        stream.write(b"\xff")
    with pytest.raises(Exception, match="Checksum does not match"):
        tf.train.load_checkpoint(str(tmp_path / "v")).get_tensor("layer_300/w")


@pytest.mark.parametrize("kind", ["int8", "blockwise", "float32"])
def test_a_session_shares_the_weights_of_a_loaded_saved_model(kind, tmp_path):
    folder = tflite2tf.convert(tied(kind).data, tmp_path / "saved").destination
    ends = message("SavedModel").FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0].signature_def
    [(name, ids)], [logits] = ends["decode"].inputs.items(), ends["decode"].outputs.values()
    tokens = np.array([7], np.int32)
    child.load_saved_model("plain", str(folder))
    [want] = child.call_signature("plain", "decode", {name: tokens}).values()
    (folder / "variables" / "variables.data-00000-of-00001").unlink()  # so that it cannot read a copy of its own
    child.load_session("inner", str(folder), None, [], False)
    child.unload(["inner"])
    got = child.run_session("inner", {ids.name: tokens}, {}, [logits.name])[logits.name]
    child.unload()
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)
