"""A program written against commit 26bb8f2: every public name, argument and flag that it had. Only add to this."""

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
    destination, format, signatures, init_op, state, notes, warnings, validation = result
    assert (destination, format, init_op, state, warnings) == (Path("m"), "graphdef", None, [], [])
    assert notes == result.notes and validation.passed
    assert has(result, "destination format init_op state notes warnings validation signatures")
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
    statuses = dict(UsageError=2, InvalidModelError=2, ShapeError=2, UnsupportedError=3, ValidationError=1)
    for name, status in statuses.items():
        assert issubclass(getattr(tflite2tf, name), tflite2tf.Tflite2tfError)
        assert getattr(tflite2tf, name) is getattr(tflite2tf.errors, name)
        assert getattr(tflite2tf, name).exit_status == status
    assert issubclass(tflite2tf.ShapeError, tflite2tf.InvalidModelError)
    assert (tflite2tf.UnsupportedError(["a"]).problems, tflite2tf.ValidationError("a", 1).result) == (["a"], 1)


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
    assert has(ir, "Shape Dim") and str(ir.Symbol.named("N")) == "N"
    for name in "propagate_dtypes infer_shapes fold_constants remove_dead_nodes inline_composites".split():
        assert getattr(passes, name)(model=model) is model
    passes.fold_constants(model, weights=False)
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
