"""A program that follows the docs of the releases: the names, arguments and flags that they showed, and no others."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, feed, op
from tflite2tf import ir, passes
from tflite2tf.cli import main

STORED = Path(__file__).with_name("format_1")
OPTIONS = dict(
    quantization="float",
    state="reset",
    signature="serving_default",
    inputs=["image"],
    outputs="deep",
    batch="dynamic",
    input_shape={"image": (1, None, None, 3)},
    channels_first=True,
    weights_dtype="float16",
    trainable=False,
)
FLAGS = """--quantization float --state reset --signature serving_default --inputs image --outputs deep --batch 2
--input-shape image=1,?,?,3 --channels-first --weights-dtype float16"""
PLUGIN = """import tflite2tf
tflite2tf.register_custom_op("Released", dtype=lambda node: node.inputs[0].dtype,
    shape=lambda node: node.inputs[0].shape, lowering=lambda emit, node, x: emit("Sinh", x) * node.options,
    decode=len, quantized=False)"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFLITE2TF_VERBOSE", "")
    for name in ("float.tflite", "int8.tflite"):
        shutil.copy(STORED / name, name)
    np.savez("data.npz", image=np.ones((1, 6, 8, 3), np.float32))


def has(thing, names):
    return all(name in thing if isinstance(thing, dict) else hasattr(thing, name) for name in names.split())


def test_converting():
    result = tflite2tf.convert(
        source="int8.tflite", destination="m", format="graphdef", force=True, validate=True, **OPTIONS
    )
    assert isinstance(result, tflite2tf.ConversionResult)
    assert (result.destination, result.format, result.init_op) == (Path("m"), "graphdef", None)
    assert (result.state, result.warnings) == ([], []) and result.notes and result.validation.passed
    signatures = result.signatures
    image = signatures["serving_default"].inputs["image"]
    assert (image.tensor, image.dtype, image.shape) == ("image:0", "float32", (None, 3, None, None))
    assert (image.scale, image.zero_point, list(signatures["serving_default"].outputs)) == (1 / 32, 0, ["deep"])
    assert has(result.to_dict(), "signatures tensors init_op state output format notes warnings validation")
    assert "Conv2D" in {node.op for node in tflite2tf.to_graph_def(model="int8.tflite", **OPTIONS).node}
    assert tflite2tf.convert(Path("float.tflite").read_bytes(), Path("t"), trainable=True).format == "savedmodel"


def test_validating():
    tflite2tf.convert("float.tflite", "m")
    data = dict(np.load("data.npz"))
    result = tflite2tf.validate(
        source="float.tflite", converted="m", data=data, seed=3, per_op=True, round_trip=True, report="r.html"
    )
    assert isinstance(result, tflite2tf.ValidationResult) and Path("r.html").exists()
    assert (result.passed, result.verdict, result.seed, result.calls) == (True, "match", 3, 1)
    assert has(result, "reason outputs operators first_difference round_trip notes reference")
    assert has(result.to_dict(), "verdict passed reason outputs operators first_difference round_trip notes")
    assert tflite2tf.validate("int8.tflite", **OPTIONS).passed


def test_the_errors():
    for name in "UsageError InvalidModelError ShapeError UnsupportedError ValidationError".split():
        assert issubclass(getattr(tflite2tf, name), tflite2tf.Tflite2tfError)
    assert issubclass(tflite2tf.ShapeError, tflite2tf.InvalidModelError)
    assert tflite2tf.errors.UnsupportedError is tflite2tf.UnsupportedError  # as the page on custom ops spelled it
    Path("custom.tflite").write_bytes(build(op("Unknown", feed(2), custom_options=b"")).data)
    with pytest.raises(tflite2tf.UnsupportedError) as refusal:
        tflite2tf.convert("custom.tflite", "m")
    assert len(refusal.value.problems) == 1


def test_editing_running_and_updating():
    model = tflite2tf.load("float.tflite", member=None)
    kernel = next(node for node in model.nodes() if node.op == "CONV_2D").inputs[1]
    tflite2tf.replace_weight(model=model, weight=kernel, data=tflite2tf.get_weight(model=model, weight=kernel) / 2)
    scaled = tflite2tf.insert_operator(model, "image", "MUL", 0.5, name="scaled")
    assert tflite2tf.find_tensor(model=model, name="scaled") is scaled
    assert tflite2tf.layers(model=model)["serving_default"]["layers"][0]["operator"] == "MUL"
    assert tflite2tf.members(source="float.tflite") == []

    ran = tflite2tf.run(source="float.tflite", data="data.npz", top=1, threshold=0, output="out.npz")
    assert isinstance(ran, tflite2tf.RunResult) and has(ran, "outputs runtime notes samples")
    assert has(ran.samples[0], "title detections outputs") and has(ran.to_dict(), "model runtime notes samples")
    assert all(has(output, "data real labels") for output in ran.samples[0].outputs.values())

    tflite2tf.convert(model, "tuned.npz")
    updated = tflite2tf.update(source="float.tflite", tuned="tuned.npz", destination="new.tflite", force=True, seed=1)
    assert isinstance(updated, tflite2tf.UpdateResult) and has(updated, "destination weights notes warnings clipping")
    assert has(updated.changed[0], "name storage error widened_scales clipped_weights")
    assert has(updated.to_dict(), "output weights changed outputs clipping notes warnings")


def test_the_op_graph():
    model = tflite2tf.load(source="int8.tflite")
    assert isinstance(model, ir.Model) and has(model, "graphs signatures metadata packed_files warnings")
    signature = model.signatures["serving_default"]
    assert isinstance(signature, ir.Signature) and has(signature, "key graph inputs outputs")
    assert isinstance(signature.graph, ir.Graph) and has(signature.graph, "inputs outputs variables nodes")
    node = next(node for node in model.nodes() if node.op == "CONV_2D")
    assert isinstance(node, ir.Node) and has(node, "custom_code inputs outputs graphs") and node.options.stride_h == 1
    weights = node.inputs[1]
    assert isinstance(weights, ir.Value) and has(weights, "name shape producer") and weights.dtype is ir.DType.INT8
    assert isinstance(weights.origin, ir.TensorOrigin) and (weights.origin.subgraph, weights.origin.tensor) == (0, 1)
    assert isinstance(weights.quantization, ir.Quantization)
    assert has(weights.quantization, "scale zero_point axis block_shape")
    copy = ir.Constant.of(weights.constant.numpy())
    assert (copy.dtype, copy.shape) == (ir.DType.INT8, (4, 3, 3, 3))
    assert has(ir, "Shape Dim Symbol")
    for name in "propagate_dtypes infer_shapes fold_constants remove_dead_nodes inline_composites".split():
        assert getattr(passes, name)(model) is model
    node.options = node.options._replace(fused_activation_function="RELU")
    ir.verify(model=model)
    assert "fused_activation_function=RELU" in ir.format_model(model=model)
    tflite2tf.convert(model, "edited.tflite")
    assert "fused_activation_function=RELU" in ir.format_model(tflite2tf.load("edited.tflite"))


@pytest.mark.parametrize(
    "command",
    [
        f"convert int8.tflite --output m --format pbtxt --force --validate {FLAGS}",
        "convert int8.tflite -o m --quantization fake-quant --state explicit --batch dynamic --trainable",
        "convert float.tflite -o m.pb --quantization exact --state keep --weights-dtype bfloat16",
        *(
            f"convert float.tflite int8.tflite -o m --format {name}"
            for name in "savedmodel graphdef tflite npz".split()
        ),
        f"validate int8.tflite {FLAGS}",
        "validate float.tflite --data data.npz --seed 1 --per-op --round-trip --report r.html --trainable",
        "validate float.tflite float.tflite",
        "convert custom.tflite -o m",
        "inspect float.tflite --graph",
        "ops",
    ],
)
def test_the_command_line(command, capsys):
    Path("plugin.py").write_text(PLUGIN)
    Path("custom.tflite").write_bytes(build(op("Released", feed(2), custom_options=b"ab")).data)
    assert main([*command.split(), "--json", "--plugin", "plugin.py", "--verbose"]) == 0
    assert json.loads(capsys.readouterr().out)


def test_the_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out.startswith("tflite2tf ")
