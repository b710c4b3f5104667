"""The export as a file: its bytes, its metadata, its weights beside it, and what it needs installed."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

import tflite2tf
from tests.support.files import with_packed_files
from tests.support.models import build, constant, feed, op, random
from tests.support.networks import cnn, integer_cnn
from tests.support.onnx_runtime import export, run_onnx
from tests.support.runtimes import assert_same, calls_of
from tests.support.state_models import accumulator
from tflite2tf.backends.onnx import files
from tflite2tf.cli import main
from tflite2tf.errors import UnsupportedError, UsageError


def in_another_process(prelude, *arguments, seed="0"):
    program = f"import sys; {prelude}; from tflite2tf.cli import main; sys.exit(main(sys.argv[1:]))"
    environment = os.environ | {"PYTHONHASHSEED": seed}
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "model.tflite").write_bytes(build(integer_cnn()).data)
    return tmp_path / "model.tflite"


def test_it_is_the_same_bytes_every_time_and_needs_no_runtime(source, tmp_path):
    for seed in "12":
        prelude = "sys.modules.update(tensorflow=None, onnxruntime=None)"
        done = in_another_process(prelude, "convert", source, "-o", tmp_path / f"{seed}.onnx", seed=seed)
        assert done.returncode == 0, done.stderr
    assert (tmp_path / "1.onnx").read_bytes() == (tmp_path / "2.onnx").read_bytes()


def test_without_the_extra_one_line_says_what_to_install(source, tmp_path):
    done = in_another_process("sys.modules['onnx'] = None", "convert", source, "-o", tmp_path / "m.onnx")
    assert done.returncode == 2 and not (tmp_path / "m.onnx").exists()
    assert len(done.stderr.splitlines()) == 1 and "pip install onnx onnxruntime" in done.stderr


def metadata(data, **options):
    return {entry.key: entry.value for entry in export(data, **options)[0].metadata_props}


def test_labels_options_and_scales_travel_in_the_metadata():
    packed = {"labels.txt": "chat\nchïen\n".encode(), "blob": b"\xff\x00"}
    found = metadata(with_packed_files(build(integer_cnn()).data, packed), channels_first=True)
    assert (found["file/labels.txt"], found["file_base64/blob"]) == ("chat\nchïen\n", "/wA=")
    assert json.loads(found["tflite2tf_record"])["options"]["channels_first"]
    assert json.loads(found["quantization/image"]) == {"scale": 1 / 32, "zero_point": 0}


@pytest.mark.parametrize(("network", "is_warned"), [(integer_cnn, True), (cnn, False)])
def test_an_exact_integer_model_says_where_it_is_exact(network, is_warned):
    notes = export(build(network()).data, quantization="exact")[1].notes
    assert any("exact in ONNX Runtime" in note for note in notes) == is_warned


def test_state_has_names_of_its_own_and_its_first_values():
    data = build(accumulator(np.float32([1, 2, 3]))).data
    graph = export(data)[0].graph
    assert (graph.input[-1].name, graph.output[-1].name) == ("state_total", "next_state_total")
    assert json.loads(metadata(data)["initial_state/state_total"]) == {"shape": [3], "data": [1, 2, 3]}
    assert [x.name for x in export(data, state="reset")[0].graph.input] == ["x"]


def test_an_input_that_is_an_output_and_names_that_collide():
    x = feed(3, name="a:0")
    built = build([x, op("NEG", x, out=x.but(role=op("NEG", x).role, data=None, name="a"))])
    same, negated = run_onnx(built.data, calls_of(built))[0].values()
    assert_same(x.data, same)
    assert_same(-x.data, negated)


def test_the_snippet_runs(source, tmp_path, capsys):
    assert main(["convert", str(source), "-o", str(tmp_path / "m.onnx")]) == 0
    lines, names = capsys.readouterr().out.split("To use it:")[1].splitlines(), {}
    exec("\n".join(line.strip() for line in lines), names)
    assert names["outputs"][0].shape == (1, 5)


def test_the_snippet_starts_a_state_from_zeros(tmp_path, capsys):
    (tmp_path / "m.tflite").write_bytes(build(accumulator(np.zeros(3, np.float32))).data)
    assert main(["convert", str(tmp_path / "m.tflite"), "-o", str(tmp_path / "m.onnx")]) == 0
    assert "'state_total': np.zeros([3], 'float32')" in capsys.readouterr().out


def test_weights_past_the_limit_lie_beside_it(tmp_path, monkeypatch):
    data, path, beside = build(cnn()).data, tmp_path / "a b.onnx", tmp_path / "a b.onnx.data"
    with monkeypatch.context() as patch:
        patch.setattr(files, "MOST_INLINE_BYTES", 2000)
        assert tflite2tf.convert(data, path, validate=True).validation.verdict == "match"
        onnx.checker.check_model(path, full_check=True)
        assert beside.stat().st_size == 5 * 192 * 4
        assert tflite2tf.validate(data, path, per_op=True).passed
        tflite2tf.convert(data, path, force=True)
    tflite2tf.convert(data, path, force=True)
    assert not beside.exists()
    beside.write_text("mine")
    monkeypatch.setattr(files, "MOST_INLINE_BYTES", 2000)
    with pytest.raises(UsageError, match="exists and is not as an earlier export left it"):
        tflite2tf.convert(data, path, force=True)
    assert beside.read_text() == "mine"


def test_a_model_from_another_tool_is_neither_replaced_nor_validated(source, tmp_path):
    model, path = export(source)[0], tmp_path / "theirs.onnx"
    model.producer_name = "pytorch"
    del model.metadata_props[:]
    onnx.save(model, path)
    with pytest.raises(UsageError, match="not an earlier export"):
        tflite2tf.convert(source, path, force=True)
    with pytest.raises(UsageError, match="not an export of tflite2tf"):
        tflite2tf.validate(source, path)


def test_weights_with_two_layouts_are_stored_once():
    table = random(64, 32)
    rows = op("GATHER", table, feed(1, 3, dtype="int32", low=0, high=63))
    data = build(op("FULLY_CONNECTED", rows, table, None, keep_num_dims=True)).data
    assert export(data)[0].ByteSize() < 1.5 * table.data.nbytes


def test_the_op_of_a_plugin_converts_if_its_primitives_do():
    rules = {"dtype": lambda node: node.inputs[0].dtype, "shape": lambda node: node.inputs[0].shape}
    tflite2tf.register_custom_op("TwiceSinh", lowering=lambda emit, node, x: emit("Sinh", x) * 2, **rules)
    x = feed(2, 3)
    built = build(op("TwiceSinh", x))
    assert_same(2 * np.sinh(x.data), *run_onnx(built.data, calls_of(built))[0].values())


def test_a_string_that_is_no_text_is_refused():
    words = constant(np.array([b"one", b"\xff"], object))
    with pytest.raises(UnsupportedError, match="GATHER: ONNX's strings are UTF-8 text"):
        export(build(op("GATHER", words, feed(2, dtype="int32", low=0, high=1))).data)
