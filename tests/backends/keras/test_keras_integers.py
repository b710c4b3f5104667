"""Keras computes int64 in 32 bits. An export is either right, or refused."""

import numpy as np
import pytest

import tflite2tf
from tests.support import state_models
from tests.support.keras_runtime import run_keras
from tests.support.model_parts import Subgraph
from tests.support.models import build, constant, feed, given, op, random, result
from tests.support.runtimes import assert_same, calls_of, exported, run_litert
from tflite2tf.backends.keras import writer
from tflite2tf.errors import UnsupportedError


def wide(data):
    return constant(data, "int64")


def ids(data=((5, 3000, 30000),), dtype="int64", **details):
    return given(data, dtype, **details)


def mask(**details):
    return given([[1, 1, 0]], "int64", **details)


def cast(x, dtype):
    return op("CAST", x, out=dtype)


def add(a, b):
    return op("ADD", a, b, table="AddOptions")


def mul(a, b):
    return op("MUL", a, b, table="MulOptions")


def sub(a, b):
    return op("SUB", a, b, table="SubOptions")


def mod(x, divisor):
    return op("FLOOR_MOD", x, wide(divisor))


def looked_up(x, rows=40000):
    return op("GATHER", random(rows, 1), x, axis=0)


def best(x):
    return op("ARG_MAX", x, 1, out="int64", output_type="int64")


def loop(step, turns=5):
    """Counts in int64, and applies `step` to another int64, which starts as a class."""
    count, value = ids(0), ids([0])
    tested = [count.but(), value.but()]
    graphs = {
        "cond_subgraph_index": Subgraph([op("LESS", tested[0], wide(turns))], tested),
        "body_subgraph_index": Subgraph([add(count, wide(1)), step(value, count)], [count, value]),
    }
    return op("WHILE", wide(0), best(feed(1, 9)), out=[result("int64"), result("int64", (1,))], **graphs)


def counter(step):
    start, resource = state_models.call_once(state_models.initializer(wide([1]))), state_models.handle()
    before = op("READ_VARIABLE", resource, out=result("int64", (1,)))
    return Subgraph(
        [add(feed(1), cast(before, "float32"))], effects=[start, state_models.assign(resource, step(before))]
    )


def tokens_with_padding(x):
    return [looked_up(x), op("EQUAL", x, wide(3000)), cast(x, "float32")]


def counted_from_the_end(x):
    return looked_up(op("SELECT_V2", op("LESS", x, wide(0)), add(x, wide(40000)), x))


def mean_of_tokens(m):
    total = op("SUM", mul(feed(1, 3), cast(m, "float32")), [1], keep_dims=False)
    return op("DIV", total, cast(op("SUM", m, [1], keep_dims=False), "float32"), table="DivOptions")


def boxes_and_classes():
    """As a detector without suppression ends."""
    places = cast(op("TOPK_V2", feed(1, 240), 5, out=["float32", "int32"])[1], "int64")
    boxes = cast(op("DIV", cast(places, "float32"), 80.0, table="DivOptions"), "int64")
    return [looked_up(boxes, 3), cast(sub(places, mul(boxes, wide(80))), "float32"), mod(places, 80)]


def area(x):
    shape = op("SHAPE", x, out="int64", out_type="int64")
    return mul(x, cast(op("REDUCE_PROD", shape, [0], keep_dims=False), "float32"))


RIGHT = {
    "token ids": looked_up(ids()),
    "token ids with other readers": tokens_with_padding(ids()),
    "negative indices": counted_from_the_end(ids([[-1, 7, -40000]])),
    "a hash of small ids": looked_up(mod(mul(cast(ids(dtype="int16"), "int64"), wide(1009)), 97), 97),
    "the low bits of a product": cast(mul(ids(), wide(1000003)), "int32"),
    "an additive mask": mul(sub(1.0, cast(op("RESHAPE", mask(), [1, 1, 3]), "float32")), -1e4),
    "a mask that is compared": op("EQUAL", mask(), wide(0)),
    "a mask that is counted": mean_of_tokens(mask()),
    "a mask by its name": cast(mask(name="attention_mask"), "float32"),
    "positions from a mask": looked_up(sub(op("CUMSUM", mask(), 1), wide(1))),
    "classes": add(mul(best(feed(2, 9)), wide(1000)), wide(7)),
    "boxes and classes": boxes_and_classes(),
    "floats": cast(given([[-2e9, -1.9, 0.4, 2e9]]), "int64"),
    "free sizes": area(feed(2, 3, 4, dynamic=(0, 1, 2))),
    "a loop's counter": loop(lambda value, count: mod(add(value, count), 7)),
    "state that comes round": counter(lambda before: mod(add(before, wide(1)), 16)),
}
# Each with what the refusal names.
WRAPPING = {
    "a hash": (looked_up(mod(mul(ids(), wide(1000003)), 97), 97), "FLOOR_MOD"),
    "a hash of int32": (mod(mul(cast(ids(dtype="int32"), "int64"), wide(1000003)), 97), "FLOOR_MOD"),
    "a hash of token ids": ([looked_up(x := ids()), mod(mul(x, wide(1000003)), 97)], "FLOOR_MOD"),
    "a hash beside a test for padding": ([op("EQUAL", x := ids(), wide(0)), mod(x, 97)], "FLOOR_MOD"),
    "buckets of any id": (looked_up(mod(ids(), 97), 97), "FLOOR_MOD"),
    "a clamped id": (looked_up(op("MINIMUM", ids(), wide(96)), 97), "MINIMUM"),
    "a time": (mul(cast(ids(), "float32"), 1e-9), "CAST"),
    "a copy": (op("RESHAPE", ids(), [3]), "the output"),
    "a sum": (op("SUM", cast(ids(dtype="int32"), "int64"), [1], keep_dims=False), "the output"),
    "a power": (op("SQUARE", mul(best(feed(2, 9)), wide(10**5))), "the output"),
    "a mean of int32": (op("MEAN", ids(dtype="int32"), [1], keep_dims=False), "MEAN"),
    "fixed point": (cast(mul(feed(1, 3), 1e12), "int64"), "CAST"),
    "a product in a loop": (loop(lambda value, count: mul(value, wide(1000))), "the output"),
    "state that grows": (counter(lambda before: mul(before, wide(3))), "CAST"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_what_fits_converts(name):
    built = build(RIGHT[name])
    [want] = run_litert(built)
    [got] = run_keras(built.data, calls_of(built))
    for key, array in want.items():
        assert_same(array, got[key].astype("int64") if array.dtype == np.int64 else got[key])


@pytest.mark.parametrize("name", WRAPPING)
def test_what_may_wrap_is_refused(name):
    case, culprit = WRAPPING[name]
    with pytest.raises(UnsupportedError, match=f"{culprit}.* needs 64 bits"), exported(build(case).data, ".py"):
        pass


@pytest.mark.parametrize(
    ("name", "note"), [("a mask that is compared", "taken for masks"), ("floats", "become the nearest int32")]
)
def test_what_is_taken_for_granted_is_said(name, note):
    with exported(build(RIGHT[name]).data, ".py") as conversion:
        assert note in " ".join(conversion.notes)


def test_state_that_comes_round_converts_as_explicit_state():
    with exported(build(RIGHT["state that comes round"]).data, ".py") as conversion:
        assert conversion.state


def test_the_validator_tells_a_harmless_wrap_from_a_harmful_one(monkeypatch):
    monkeypatch.setattr(writer, "require_32_bits", lambda signature: [])
    for case, verdict in [(RIGHT["the low bits of a product"], "match"), (WRAPPING["a hash"][0], "differs")]:
        with exported(data := build(case).data, ".py") as conversion:
            assert tflite2tf.validate(data, conversion.destination, backend="torch").verdict == verdict


@pytest.mark.parametrize("mode", ["float", "fake-quant"])
def test_a_mask_that_is_quantized_is_still_a_mask(mode, tmp_path):
    codes = op("QUANTIZE", cast(mask(), "float32"), out=result("int8", scale=1 / 255, zero_point=-128))
    data = build(sub(1.0, op("DEQUANTIZE", codes, out="float32"))).data
    assert "taken for masks" in " ".join(tflite2tf.convert(data, tmp_path / "m.py", quantization=mode).notes)
