"""What a user of PyTorch can do with the module."""

import ast
import re
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

import tflite2tf
from tests.support import metadata
from tests.support.models import build, feed, op, result
from tests.support.networks import cnn
from tests.support.runtimes import assert_same, assert_same_results, calls_of, run_litert
from tests.support.torch_models import UNLIKE, convolution, recurrent, segmenter, text
from tests.support.torch_runtime import USER, run_torch, torch_export
from tflite2tf.backends.torch.helpers import HELPERS, helper_texts
from tflite2tf.errors import UnsupportedError


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """For each of the unlike models, its source and feeds."""
    return {
        name: torch_export(make(), tmp_path_factory.mktemp("torch"), channels_first=False, **options)[1:]
        for name, (make, options) in UNLIKE.items()
    }


@pytest.mark.parametrize("name", UNLIKE)
def test_fx_export_and_compile_take_it(name, exports):
    results = USER.call("through_each_tool", *exports[name])
    for way in ("fx", "export", "compile"):
        for want, got in zip(results["eager"], results[way], strict=True):
            assert_same(want, got)


@pytest.mark.parametrize("name", UNLIKE)
def test_half_and_to_move_everything(name, exports):
    outputs, types = USER.call("in_half", *exports[name])
    assert "torch.float16" in types and "torch.float32" not in types
    np.testing.assert_allclose(outputs[0], USER.call("call", *exports[name])[0], atol=0.05)
    assert USER.call("devices_after_moving", *exports[name]) == {"meta"}


def test_the_record_is_signed_as_litert_torch_needs_buffers_to_be(exports):
    source, _ = next(iter(exports.values()))
    assert load_file(source.with_suffix(".safetensors"))["tflite2tf_record"].dtype == np.int8


@pytest.mark.parametrize("name", UNLIKE)
def test_the_batch_is_free(name, exports):
    source, feeds = exports[name]
    rows = [np.concatenate([x, x[:, ::-1], x]) for x in feeds]
    for one, three in zip(USER.call("call", source, feeds), USER.call("call", source, rows), strict=True):
        assert_same(one[0], three[2])


def test_instances_are_normalized_well_beside_a_large_mean(tmp_path):
    x = convolution(feed(1, 48, 48, 3, low=30, high=31), 3, 4, size=1)
    centered = op("SUB", x, op("MEAN", x, [1, 2], keep_dims=True))
    variance = op("MEAN", op("MUL", centered, centered), [1, 2], keep_dims=True)
    _, source, [image] = torch_export(op("MUL", centered, op("RSQRT", op("ADD", variance, 1e-9))), tmp_path)
    assert "nn.GroupNorm" in source.read_text()
    [normalized] = USER.call("call", source, [image.transpose(0, 3, 1, 2)])
    np.testing.assert_allclose(normalized.std(axis=(1, 2)), 1, atol=1e-4)


def test_it_passes_ruff_and_imports_only_pytorch_and_safetensors(exports, tmp_path):
    for number, (source, _) in enumerate(exports.values()):
        (tmp_path / f"model_{number}.py").write_text(source.read_text())
        imported = set(re.findall(r"^(?:import|from) (\w+)", source.read_text(), re.MULTILINE))
        assert imported - sys.stdlib_module_names == {"torch", "safetensors"}
    for name in HELPERS:  # each with no more than it says that it needs
        texts = helper_texts(needed := {name})
        imports = {"torch": "import torch", "F": "import torch.nn.functional as F", "nn": "from torch import nn"}
        lines = [line for key, line in imports.items() if key in needed or (key == "nn" and "nn." in "".join(texts))]
        (tmp_path / f"helper_{name}.py").write_text("\n\n\n".join(filter(None, ["\n".join(lines), *texts])) + "\n")
    for command in (["check", "--select", "E4,E7,E9,F,W,I,B,UP"], ["format", "--diff"]):
        ruff = subprocess.run([sys.executable, "-m", "ruff", *command, "--isolated", "-n", tmp_path], check=False)
        assert ruff.returncode == 0


def test_it_is_written_without_importing_pytorch(tmp_path):
    (tmp_path / "m.tflite").write_bytes(build(cnn()).data)
    script = """import sys, tflite2tf
tflite2tf.convert("m.tflite", "m.py", format="torch")
assert not {"torch", "safetensors", "tensorflow"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_images_are_nchw_from_end_to_end(tmp_path):
    case = segmenter()
    _, source, [image] = torch_export(case, tmp_path)
    [masks] = USER.call("call", source, [image.transpose(0, 3, 1, 2)])
    assert_same(run_litert(build(case))[0]["masks"], masks.transpose(0, 2, 3, 1))
    assert not re.search(r"permute|transpose", source.read_text())
    assert source.read_text().count("F.pad(") == 1  # that of `pad_same`; the convolution has taken in the other


def test_layers_are_stock_and_tables_are_buffers(exports):
    classes, shapes, _ = USER.call("contents", exports["segmenter"][0])
    assert (classes["Conv2d"], classes["Conv2dSame"], classes["PReLU"]) == (2, 1, 1)
    assert (4, 1, 1) in shapes.values()  # a lone bias, as NCHW needs it
    assert USER.call("contents", exports["lstm"][0])[0]["LSTM"] == 1
    classes, shapes, buffers = USER.call("contents", exports["text"][0])
    assert classes["Embedding"] == 1 and list(shapes.values()) == [(7, 8)] and len(buffers) > 1


@pytest.mark.parametrize("make", [text, recurrent])
def test_it_computes_what_litert_does(make):
    built = build(make())
    assert_same_results(run_litert(built), run_torch(built.data, calls_of(built)))


def test_a_batch_that_is_fixed_is_checked(tmp_path):
    _, source, [image] = torch_export(cnn(), tmp_path, batch=1, channels_first=False)
    with pytest.raises(Exception, match="its sizes are fixed"):
        USER.call("call", source, [np.concatenate([image, image])])


def test_strings_are_refused_by_name(tmp_path):
    words = feed(3, dtype="string", name="words")
    with pytest.raises(UnsupportedError, match='"words" is string, which PyTorch has no tensors of'):
        torch_export(op("EQUAL", words, words), tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", ['"""\nraise SystemExit #', "a\\", "class", "torch", "forward", "x\r\u2028/\x00{0}", "1/é"]
)
def test_text_from_the_model_stays_text(name, tmp_path):
    x = convolution(feed(1, 4, 4, 2, name=name), 2, 2, out=result(name=f"{name}/{name}/Conv2D"))
    described = metadata.with_blob(x, metadata.metadata_blob(name=name, description=name))
    source = tflite2tf.convert(described, tmp_path / "net.py", format="torch").destination.read_text()
    assert not [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name) and node.id == "SystemExit"]
    assert all(line.isprintable() for line in source.split("\n"))
    built = build(op("ADD", x, op("NEG", x), table="AddOptions", out=result(name=name + "2")))
    assert_same_results(run_litert(built), run_torch(built.data, calls_of(built)))
