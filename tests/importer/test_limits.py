"""Small files that stand for huge work are refused, or converted without doing that work."""

import itertools
import struct
import zipfile
from functools import cache

import numpy as np
import pytest

import tflite2tf
from tests.lowering.plain.test_state import assign, call_once, handle, read
from tests.support.files import edited, run_limited, sparse_level, with_packed_files
from tests.support.models import Subgraph, build, constant, feed, given, op, random, result, variable
from tests.support.networks import cnn
from tflite2tf import limits
from tflite2tf_schema.tflite import bindings as fb

BOMB_BYTES = 300_000_001
MEGABYTE = random(*[2] * 7, 2**11)


def repeated(step, x, count):
    for _ in range(count):
        x = step(x)
    return x


def hollow(rows, columns, dtype="float32"):
    """Sparse weights with one entry."""
    sparsity = fb.SparsityParametersT([0, 1], None, [sparse_level([0, 1], [0])] * 2)
    return constant([1], dtype, fields={"shape": [rows, columns], "sparsity": sparsity})


def composite(body, x):
    return op("STABLEHLO_COMPOSITE", x, decomposition_subgraph_index=body)


def branch(body, x):
    return op("IF", True, x, out=result(), then_subgraph_index=body, else_subgraph_index=body)


def nested(call, levels, calls, innermost=None):
    body = Subgraph([innermost or op("ABS", feed(2))])
    for _ in range(levels):
        x = (innermost.producer.inputs[0] if innermost else feed(2)).but()
        body = Subgraph([repeated(lambda y, body=body: call(body, y), x, calls)])
    return body


def integer_softmax():
    return op("SOFTMAX", feed(2, 9, dtype="int8").quantized(1 / 256, -128), beta=1.0)


def many_signatures():
    def edit(record, _):
        first = record.signatureDefs[0]
        record.signatureDefs = [fb.SignatureDefT(first.inputs, first.outputs, str(key)) for key in range(900)]

    return edited({"main": repeated(lambda x: op("ABS", x), feed(2), 500)}, edit)


def overlapping_buffers():
    data = edited(cnn(), lambda record, _: record.buffers.extend([fb.BufferT(None, 8, 2**20)] * 5000))
    return data + bytes(2**20)


def many_views():
    return [op("ABS", MEGABYTE.but(shape=(2**18 - less,))) for less in range(1000)]


def many_layouts():
    orders = itertools.islice(itertools.permutations(range(8)), 1000)
    return [op("TRANSPOSE", MEGABYTE.but(), list(order)) for order in orders]


def many_scales():
    codes = random(2**18, dtype="int8")
    return [op("DEQUANTIZE", codes.quantized(scale + 1.0), out=result()) for scale in range(1000)]


def many_analyses():
    x, weights = feed(1, 2**13, dtype="int8").quantized(1.0), hollow(2**12, 2**13, "int8").quantized(1.0)
    return [op("FULLY_CONNECTED", x, weights, None, table="FullyConnectedOptions") for _ in range(2000)]


def repeated_text():
    text = constant(np.array([b"x" * 2**20], object))
    return [op("TILE", text, [count]) for count in range(4000, 4004)]


def one_long_string():
    return op("GATHER", constant(np.array([b"x" * 2**19, *[b""] * 2**15], object)), given([0]))


@cache
def zip_bomb():
    return with_packed_files(build(cnn()).data, {"labels.txt": bytes(BOMB_BYTES)}, zipfile.ZIP_DEFLATED)


def lying_zip():
    return zip_bomb().replace(struct.pack("<I", BOMB_BYTES), struct.pack("<I", 10))


def shifting_loop():
    """A size that becomes unknown moves on by one loop variable with each turn."""
    values, tested = ([feed(1) for _ in range(3000)] for _ in range(2))
    body = Subgraph([*values[1:], random(2)], values)
    condition = Subgraph([constant(False)], tested)
    return op("WHILE", *[feed(1)] * 3000, out=3000, cond_subgraph_index=condition, body_subgraph_index=body)


def squared_symbols():
    size = op("SHAPE", feed(1, dynamic=(0,)), out="int32", out_type="int32")
    return repeated(lambda x: op("MUL", x, x), size, 60)


def many_starts():
    start = Subgraph([], [], [assign(handle(), random(3))])
    starts = [call_once(start) for _ in range(3000)]
    return Subgraph([read(handle())], effects=starts)


def huge_window():
    window = dict.fromkeys(("filter_height", "filter_width"), 2**30) | {"stride_h": 1, "stride_w": 1}
    return op("AVERAGE_POOL_2D", feed(1, 2, 2, 1, fields={"shape": [1, 2**20, 2**20, 1]}), padding="SAME", **window)


def convert(make, flags, folder):
    case = make()
    (folder / "model.tflite").write_bytes(case if isinstance(case, bytes) else build(case).data)
    return run_limited("convert", "model.tflite", "-o", "out", *flags.split(), folder=folder)


EXPANDS = "bytes of constants and packed files"
REPEATS = "repeated calls of subgraphs"


@pytest.mark.parametrize(
    ("make", "flags", "message"),
    [
        (lambda: op("ABS", feed(*[1] * 17)), "", "17 axes"),
        (lambda: op("RESHAPE", feed(1), [1] * 99), "", "op 0, RESHAPE: it has 99 axes"),
        (lambda: op("ABS", feed(1, fields={"shape": [2**30] * 3})), "", "elements"),
        (lambda: op("TILE", feed(2, 2, 2), [2**29] * 3), "", "op 0, TILE: it has over"),
        (lambda: op("SPLIT", 0, feed(2), out=limits.MOST_ENDS + 1), "", "10,001 outputs"),
        (lambda: op("ADD_N", *(feed(1) for _ in range(limits.MOST_ENDS + 1))), "", "10,001 inputs"),
        (lambda: op("ADD_N", *(variable(1) for _ in range(limits.MOST_ENDS + 1))), "", "10,001 variables"),
        (lambda: nested(composite, limits.MOST_NESTING + 1, 1), "", "nest over 32 deep"),
        (lambda: nested(composite, 10, 10), "", REPEATS),
        (lambda: nested(branch, 30, 1), "", REPEATS),
        (many_signatures, "", REPEATS),
        (lambda: nested(composite, 4, 10, integer_softmax()), "", "TensorFlow nodes"),
        (lambda: op("DENSIFY", hollow(2**16, 2**16)), "", EXPANDS),
        (lambda: [op("DENSIFY", hollow(2**12, 2**12 + more)) for more in range(99)], "", EXPANDS),
        (overlapping_buffers, "--format tflite", EXPANDS),
        (many_views, "", EXPANDS),
        (many_layouts, "", EXPANDS),
        (many_layouts, "--format npz", EXPANDS),
        (many_scales, "--quantization float", EXPANDS),
        (many_scales, "--quantization float --format tflite", EXPANDS),
        (many_scales, "--quantization fake-quant", EXPANDS),
        (many_analyses, "", "bytes of weights to analyse"),
        (repeated_text, "", EXPANDS),
        (one_long_string, "--format npz", EXPANDS),
        (zip_bomb, "", EXPANDS),
        (lying_zip, "", '"labels.txt" is damaged'),
        (lambda: with_packed_files(build(cnn()).data, {"a": "b"}, zipfile.ZIP_BZIP2), "", "neither stored nor"),
        (lambda: with_packed_files(build(cnn()).data, dict.fromkeys(map(str, range(300)), "")), "", "300 packed"),
        (shifting_loop, "", "steps to infer"),
    ],
)
def test_refused(make, flags, message, tmp_path):
    done = convert(make, flags, tmp_path)
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1, done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["model.tflite"]


@pytest.mark.parametrize(
    ("make", "flags"),
    [
        (lambda: nested(branch, 5, 1), ""),
        (lambda: nested(composite, limits.MOST_NESTING, 1), ""),
        (lambda: nested(lambda body, x: op("IF", True, x, out=result(), **one_sided(body)), 32, 1), ""),
        (lambda: op("FILL", [2**20, 2**20], 1.5), ""),
        (lambda: [op("FILL", [4096], np.complex128(value)) for value in range(1500)], ""),
        (lambda: op("ADD", variable(2**20, 2**20), feed(1)), ""),
        (lambda: op("SUM", feed(2, 3), hollow(2**12, 2**13, "int32"), table="ReducerOptions"), "--format tflite"),
        (lambda: repeated(lambda x: op("TRANSPOSE", x, [1, 0]), random(9, 10), 3000), ""),
        (lambda: repeated(lambda x: op("RESHAPE", op("RESHAPE", x, [90]), [9, 10]), random(9, 10), 1500), ""),
        (lambda: [op("ABS", random(2, name="same")) for _ in range(5000)], "--format npz"),
        (lambda: op("ABS", random(2, name="x" * 70_000)), "--format npz"),
        (lambda: [op("ABS", MEGABYTE.but()) for _ in range(1000)], ""),
        (squared_symbols, ""),
        (many_starts, ""),
        (huge_window, ""),
    ],
)
def test_converted(make, flags, tmp_path):
    done = convert(make, flags, tmp_path)
    assert done.returncode == 0, done.stderr
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 2**27


def one_sided(body):
    return {"then_subgraph_index": body, "else_subgraph_index": Subgraph([feed(2)])}


@pytest.mark.parametrize("case", [huge_window(), op("ADD", variable(2**16, 2**16), feed(1))])
def test_validation_draws_no_huge_samples(case):
    validation = tflite2tf.validate(build(case).data)
    assert validation.exit_status == 3 and "elements of inputs and state" in validation.reason
