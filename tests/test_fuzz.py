import contextlib
import itertools
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import tflite2tf
from tests.support.corpus import save_containers
from tests.support.layer_cases import conv
from tests.support.models import build, constant, feed, op, random, result
from tests.support.networks import integer_cnn
from tflite2tf.ir import DType
from tflite2tf.passes.rewriting.nodes import NodeList
from tflite2tf_schema.tflite import bindings

ROOT = Path(__file__).parent.parent


def corpus():
    """The rows of the case tables, and some quantized models."""
    yield from (("integer_cnn", integer_cnn(dtype)) for dtype in ("int8", "uint8"))
    formats = [ROOT / "tests/importer" / name for name in ("test_file_format.py", "test_stored_constants.py")]
    for path in sorted([*ROOT.glob("tests/lowering/*/test_*.py"), *formats]):
        module = import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
        for mark in (mark for test in vars(module).values() for mark in getattr(test, "pytestmark", ())):
            if mark.name == "parametrize" and mark.args[0] == "case" and "ids" in mark.kwargs:
                yield from ((path.stem, case) for case in mark.args[1])


def test_seeded_mutations_give_no_findings(tmp_path):
    for index, (group, case) in enumerate(corpus()):
        (tmp_path / f"{group}-{index}.tflite").write_bytes(build(case).data)
    assert_no_findings(tmp_path, 1500)


def test_seeded_mutations_of_containers_give_no_findings(tmp_path):
    save_containers(tmp_path)
    assert_no_findings(tmp_path, 2000)  # a checksum refuses most


def assert_no_findings(folder, count):
    command = [sys.executable, ROOT / "scripts/fuzz.py", folder, f"--count={count}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = {outcome: int(count) for count, outcome in map(str.split, done.stdout.splitlines())}
    assert min(counts["converted"], counts["refused"]) > 200


def test_a_range_whose_count_overflows_is_not_folded():
    model = tflite2tf.load(build(op("RANGE", -(2**31), 2**31 - 1, -1)).data)
    assert model.graphs[0].outputs[0].contents is None


BY_COLUMN = random(4, 3, dtype="int8").quantized([1.0, 2.0, 3.0], axis=1)


def codes(scale, dtype="int8"):
    return feed(2, 3, dtype=dtype).quantized(scale)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "case",
    [
        op("ADD", codes(3e38), random(3, dtype="int8").quantized(3e38)),
        op("FULLY_CONNECTED", codes(1e30), random(4, 3, dtype="int8").quantized(1e30), random(4, dtype="int32")),
    ],
)
def test_huge_scales_dequantize_to_infinities_quietly(case):
    assert tflite2tf.to_graph_def(build(case).data, quantization="float").node


@pytest.mark.parametrize(
    ("case", "quantization", "message"),
    [
        (op("CONCATENATION", codes(1e-9, "uint8"), codes(1e30, "uint8"), axis=0), "exact", "scales so far apart"),
        (op("RESHAPE", codes(0.0), [6], out=result("int8", scale=1.0)), "float", "whose scale is 0"),
        (op("ABS", codes(3e38)), "fake-quant", "beyond float32"),
        (op("FULLY_CONNECTED", codes(1.0), BY_COLUMN, random(4, dtype="int32")), "float", "one for each bias"),
    ],
)
def test_scales_without_a_meaning_are_refused(case, quantization, message):
    with pytest.raises(tflite2tf.UnsupportedError, match=message):
        tflite2tf.to_graph_def(build(case).data, quantization=quantization)


MATRIX = [[1, 0, 2], [3, 1, 1]]
FOLDED = [
    *((name, [MATRIX, MATRIX], {}) for name in ("ADD", "DIV", "FLOOR_MOD", "MAXIMUM", "LESS", "CONCATENATION")),
    *((name, [MATRIX], {}) for name in ("NEG", "CAST", "DEQUANTIZE", "DENSIFY", "SQUEEZE")),
    *((name, [MATRIX, [1, 0]], {}) for name in ("GATHER", "TRANSPOSE", "TILE")),
    ("EXPAND_DIMS", [MATRIX, 1], {}),
    ("FILL", [[2, 3], 1], {}),
    ("PACK", [MATRIX, MATRIX], {"values_count": 2}),
    ("RANGE", [0, 3, 1], {}),
    ("REDUCE_PROD", [[2, 3], 0], {"table": "ReducerOptions"}),
    ("RESHAPE", [MATRIX, [3, 2]], {}),
    ("SELECT_V2", [MATRIX, MATRIX, MATRIX], {}),
    ("SLICE", [MATRIX, [0, 1], [1, 2]], {}),
    ("STRIDED_SLICE", [MATRIX, [0, 1], [1, 2], [1, 1]], {}),
    ("UNPACK", [MATRIX], {"num": 2, "out": 2}),
]


def retyped(data, dtype):
    return constant(
        np.array(data).astype("S").astype(object)
        if dtype is DType.STRING
        else np.mod(data, 2)
        if dtype.bits == 2
        else data,
        str(dtype),
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("name", "operands", "options"), FOLDED, ids=[row[0] for row in FOLDED])
def test_folding_takes_or_refuses_constants_of_any_type(name, operands, options):
    dtypes, converted = [dtype for dtype in DType if dtype not in (DType.RESOURCE, DType.VARIANT)], 0
    for dtype, changed in itertools.product(dtypes, [*range(len(operands)), None]):
        tensors = [retyped(x, dtype) if changed in (index, None) else x for index, x in enumerate(operands)]
        with contextlib.suppress(tflite2tf.Tflite2tfError):
            converted += bool(tflite2tf.to_graph_def(build(op(name, *tensors, **options)).data).node)
    assert converted


@pytest.mark.parametrize("dtype", ["int2", "int4"])
def test_a_type_that_tensorflow_lacks_is_refused_as_an_attr(dtype):
    items = op("TensorListFromTensor", feed(2, 3), [3], out="variant")
    code = getattr(bindings.TensorType, dtype.upper())
    for case in (
        op("TensorListStack", items, [3], out=dtype),
        op("TensorListGetItem", items, 0, [3], out=dtype),
        op("TensorListPopBack", items, [3], out=["variant", dtype]),
        op("TensorListReserve", [3], 2, out="variant", custom_options=bytes([code])),
    ):
        with pytest.raises(tflite2tf.UnsupportedError, match=f"no CPU kernel for {dtype}"):
            tflite2tf.to_graph_def(build(case).data)


@pytest.mark.parametrize("format", ["graphdef", "python", "torch", "onnx"])
@pytest.mark.parametrize(
    "case",
    [
        op("PRELU", conv(feed(1, 4, 3, 8), 8, 1, 1, 8), random(1, 1, 8, dtype="uint32")),
        op("DYNAMIC_UPDATE_SLICE", feed(4, 3), feed(1, 3, dtype="int32"), feed(2, dtype="int32")),
    ],
    ids=["slopes", "update"],
)
def test_integers_in_place_of_floats_are_refused_by_every_format(case, format, tmp_path):
    with pytest.raises(tflite2tf.Tflite2tfError, match="int32"):
        tflite2tf.convert(build(case).data, tmp_path / "export", format=format)


def test_a_pass_that_needs_a_size_beyond_int32_refuses_the_model():
    assert NodeList().constant([2**31 - 1], DType.INT32, "sizes").constant.numpy() == [2**31 - 1]
    with pytest.raises(tflite2tf.UnsupportedError, match="does not fit int32"):
        NodeList().constant([2**31], DType.INT32, "sizes")
