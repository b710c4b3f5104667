import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from flatbuffers import flexbuffers

import tflite2tf
from tests.support.cases import refusal
from tests.support.custom import check_definition, option_map
from tests.support.models import Subgraph, build, feed, op, result
from tests.support.runtimes import exported, run_graph_def
from tflite2tf.api.custom_ops import load_plugin, register_custom_op
from tflite2tf.errors import UsageError
from tflite2tf.lowering.registry import PLAIN, QUANTIZED
from tflite2tf.ops import DEFINITIONS

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_op.py"
SOUND = dict(dtype=lambda node: "float32", shape=lambda node: (2, 3), lowering=lambda emit, node, x: emit("Sinh", x))


@pytest.fixture(autouse=True)
def _forget_registrations():
    saved = [(registry, dict(registry)) for registry in (DEFINITIONS, PLAIN, QUANTIZED)]
    yield
    for registry, entries in saved:
        registry.clear()
        registry.update(entries)


def test_the_example_as_a_plugin():
    x = feed(2, 3)
    load_plugin(EXAMPLE)
    check_definition(op("Sinh", x), np.sinh(x.data))


def test_the_example_as_a_script_needs_no_tensorflow(tmp_path):
    (tmp_path / "model.tflite").write_bytes(build(op("Sinh", feed(2))).data)
    command = [sys.executable, "-X", "importtime", EXAMPLE, "model.tflite", "saved"]
    child = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (tmp_path / "saved" / "saved_model.pb").exists()
    assert "tensorflow" not in {line.rpartition("|")[2].strip() for line in child.stderr.splitlines()}


def test_options_absent_operands_and_several_outputs():
    def lowering(emit, node, x, absent):
        assert absent is None
        values, places = emit("TopKV2", x * np.float32([1, 2, 3]), node.options["k"])
        return [values, emit("Cast", places, DstT="int64")]

    register_custom_op(
        "Best few",
        decode=flexbuffers.Loads,
        dtype=lambda node: [node.inputs[0].dtype, np.int64],
        shape=lambda node: [(node.inputs[0].shape[0], node.options["k"])] * 2,
        lowering=lowering,
    )
    x = feed(4, 3)
    scaled = x.data * np.float32([1, 2, 3])
    case = op("Best few", x, None, out=2, custom_options=option_map(k=2))
    check_definition(case, -np.sort(-scaled)[:, :2], np.argsort(-scaled)[:, :2])


def test_a_user_can_replace_a_flex_op():
    register_custom_op("FlexErf", **SOUND)
    x = feed(2, 3)
    check_definition(op("FlexErf", x), np.sinh(x.data))


def test_codes_reach_only_a_lowering_that_asks_for_them():
    x = feed(2, 3, dtype="int8").quantized(0.5)

    def lowering(emit, node, codes):
        return emit("Cast", codes, DstT="float32") * node.inputs[0].quantization.scale

    register_custom_op("Foo", **SOUND | dict(lowering=lowering))
    assert "quantized=True" in refusal(op("Foo", x, out="float32"))
    register_custom_op("Foo", **SOUND | dict(lowering=lowering), quantized=True)
    check_definition(op("Foo", x, out="float32"), x.data * np.float32(0.5))


@pytest.mark.parametrize("role", SOUND)
def test_a_missing_rule_fails_at_registration(role):
    for rules in (SOUND | {role: None}, {name: rule for name, rule in SOUND.items() if name != role}):
        with pytest.raises(TypeError, match=role):
            register_custom_op("Foo", **rules)
    assert "CUSTOM:Foo" not in DEFINITIONS


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (dict(decode=lambda data: data[5]), "decode function failed: IndexError"),
        (dict(dtype=lambda node: None), "dtype rule failed"),
        (dict(shape=lambda node: [2, 3]), "2 results for 1 outputs"),
        (dict(shape=lambda node: (2.5,)), "a shape is a tuple"),
        (dict(lowering=lambda emit, node, x: emit("Neg", [1.0])), r"float32\[1\], but the rules say float32\[2,3\]"),
        (dict(dtype=lambda node: "int32"), "but the rules say int32"),
        (dict(lowering=lambda emit, node, x: None), "not a tensor"),
        (dict(lowering=lambda emit, node: 1), "lowering failed: TypeError"),
        (dict(lowering=lambda emit, node, x: emit("Sinh", x, x)), "Sinh takes 1 inputs"),
        (dict(lowering=lambda emit, node, x: emit("Sinh", x, beta=1)), "unknown attrs"),
        (dict(lowering=lambda emit, node, x: emit("LeakyRelu", x, alpha="big")), "lowering failed: ValueError"),
    ],
)
def test_mistakes_name_the_op_and_the_function(mistake, words):
    register_custom_op("Foo", **SOUND | mistake)
    with pytest.raises(UsageError, match=f'CUSTOM "Foo": .*{words}'):
        tflite2tf.to_graph_def(build(op("Foo", feed(2, 3))).data)


def test_tensorflow_checks_the_shapes_that_cannot_be_checked_earlier():
    register_custom_op("Foo", **SOUND | dict(lowering=lambda emit, node, x: emit("Transpose", x, [1, 0])))
    x = feed(2, 3)
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="hape"):
        check_definition(op("Foo", x), x.data.T)


def test_what_cannot_be_written_is_refused():
    register_custom_op("Foo", **SOUND | dict(lowering=lambda emit, node, x: emit("Shin", x)))
    assert 'no op "Shin"' in refusal(op("Foo", feed(2, 3)))
    register_custom_op("Log", dtype=lambda node: [], shape=lambda node: [], lowering=lambda emit, node, x: [])
    x = feed(2)
    assert "no outputs" in refusal(Subgraph([op("ABS", x)], effects=(op("Log", x, out=[]),)))


def test_plugins_by_name_and_those_that_do_not_load(tmp_path, monkeypatch):
    (tmp_path / "sinh_plugin.py").write_text(EXAMPLE.read_text())
    (tmp_path / "broken.py").write_text("1 / 0")
    monkeypatch.syspath_prepend(tmp_path)
    load_plugin("sinh_plugin")
    assert "CUSTOM:Sinh" in DEFINITIONS
    for plugin in ("no_such_plugin", "", str(tmp_path / "absent.py"), tmp_path / "broken.py"):
        with pytest.raises(UsageError, match="cannot load the plugin"):
            load_plugin(plugin)


def test_an_op_that_states_its_traits_is_batched_and_dequantized():
    same = dict(dtype=lambda node: node.inputs[0].dtype, shape=lambda node: node.inputs[0].shape)
    case = op("Sinh", feed(1, 3, dtype="int8", name="x").quantized(0.01), out=result("int8", scale=0.1, name="y"))
    register_custom_op("Sinh", **SOUND | same)
    assert "no float form" in refusal(case, quantization="float")
    with exported(build(op("Sinh", feed(1, 3))).data, batch=4) as conversion:
        assert "one at a time" in conversion.notes[-1]
    register_custom_op("Sinh", **SOUND | same, axes="elementwise", codes="as reals")
    x = feed(4, 3).data
    [got] = run_graph_def(build(case).data, [("serving_default", {"x": x})], batch=4, quantization="float")
    np.testing.assert_allclose(got["y"], np.sinh(x), rtol=1e-5)
    with pytest.raises(ValueError, match="axes must be one of"):
        register_custom_op("Sinh", **SOUND, axes="joining")
