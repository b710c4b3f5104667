import numpy as np
import pytest

import tflite2tf
from tests.support.batches import assert_rows_match
from tests.support.cases import check, refusal, table
from tests.support.custom import option_map
from tests.support.models import build, feed, given, op, random, result
from tests.support.runtimes import assert_same_results, run_litert, run_saved_model


def attention(query, key, value, mask, **options):
    """LiteRT takes the output's shape from the file. XNNPACK misreads an option that float32 cannot hold."""
    out = result("float32", (*query.shape[:3], value.shape[3]))
    name = "odml.scaled_dot_product_attention"
    return op(name, query, key, value, mask, out=out, custom_options=option_map(**options))


def external(positions, length=6):
    count, out = len(positions), [result("float32", (1, length, 2, 3))] * 2
    caches, entries = ([feed(1, size, 2, 3), feed(1, size, 2, 3)] for size in (length, count))
    return op("odml.update_external_kv_cache", *caches, given(positions), *entries, out=out)


def internal(positions, key, value, layer=0, length=6):
    options = option_map(kv_cache_max=length, num_layers=2, layer_index=layer)
    out = [result("float32", (1, length, 2, 3))] * 2
    return op("odml.update_kv_cache", positions, key, value, out=out, custom_options=options)


def causal(targets, sources):
    return given(np.float32(np.triu(np.full((1, 1, targets, sources), -np.inf), 1)))


@table(
    [
        attention(feed(1, 3, 4, 5), feed(1, 6, 4, 5), feed(1, 6, 4, 5), causal(3, 6)),
        attention(feed(2, 3, 6, 5), feed(2, 4, 2, 5), feed(2, 4, 2, 5), feed(2, 6, 3, 4), scale=0.75),
        attention(feed(1, 2, 4, 5), feed(1, 6, 1, 5), feed(1, 6, 1, 5), feed(1, 1, 1, 6)),
        attention(feed(1, 3, 2, 5), feed(1, 6, 2, 5), feed(1, 6, 2, 5), causal(3, 6), logit_cap=0.5),
    ]
)
def test_attention_computes_what_xnnpack_does(case):
    check(case, resolver="AUTO", variants=("dynamic",))


@table(
    [
        external([2, 3, 4]),
        external([5]),
        external([1, 1, 4, 0, 5]),  # the last of equal positions wins, and a drop ends the update
    ]
)
def test_a_cache_is_updated_as_in_litert(case):
    check(case, variants=("dynamic",))


def two_layers(count):
    positions = given(np.arange(count, dtype=np.int64), name="positions")
    key, value = feed(1, count, 2, 3, name="key"), feed(1, count, 2, 3, name="value")
    return [*internal(positions, key, value), *internal(positions, value, op("NEG", key), layer=1)]


def test_signatures_share_a_cache_whose_window_slides():
    built = build({"prefill": two_layers(3), "decode": two_layers(1)})

    def call(key, *positions):
        entries = {name: random(1, len(positions), 2, 3).data for name in ("key", "value")}
        return key, {"positions": np.int64(positions), **entries}

    calls = [call("prefill", 0, 1, 2), *(call("decode", p) for p in (3, 4, 5, 6, 9, 7, 15)), call("prefill", 5, 0, 0)]
    assert_same_results(run_litert(built, calls), run_saved_model(built.data, calls))


def decoder(is_external):
    query, key, value = (op("TANH", feed(1, 1, n, 3), out=result("float32", (1, 1, n, 3))) for n in (4, 2, 2))
    if is_external:
        out = [result("float32", (1, 6, 2, 3))] * 2
        caches = op(
            "odml.update_external_kv_cache", feed(1, 6, 2, 3), feed(1, 6, 2, 3), given([2]), key, value, out=out
        )
    else:
        caches = internal(given([2], "int64"), key, value)
    return attention(query, *caches, feed(1, 1, 1, 6))


def test_several_queries_validate_though_literts_own_kernel_is_wrong_for_them():
    source = build(attention(*(feed(1, 3, 2, 5) for _ in range(3)), feed(1, 1, 3, 3))).data
    assert tflite2tf.validate(source).verdict == "match"


def test_options_of_64_bits_validate_though_xnnpack_misreads_them(tmp_path):
    def model(scale):
        return build(attention(*(feed(1, 3, 2, 5) for _ in range(3)), feed(1, 1, 3, 3), scale=scale)).data

    validation = tflite2tf.validate(model(0.35))
    assert validation.verdict == "match" and "misreads 64-bit options" in validation.notes[0]
    assert tflite2tf.validate(model(0.35), tflite2tf.convert(model(0.36), tmp_path / "m").destination).exit_status == 1


@pytest.mark.parametrize("suffix", ["", ".onnx", ".keras", ".tflite"])
@pytest.mark.parametrize("is_external", [False, True])
def test_a_decoder_validates_in_every_format(is_external, suffix, tmp_path):
    tflite2tf.convert(source := build(decoder(is_external)).data, tmp_path / f"m{suffix}")
    per_op = suffix != ".tflite"  # that export runs in XNNPACK too, which keeps no inner tensors
    validation = tflite2tf.validate(source, tmp_path / f"m{suffix}", per_op=per_op)
    assert validation.verdict == "match", validation.reason


@table(
    [
        attention(feed(1, 2, 4, 5), feed(1, 6, 1, 5), feed(1, 6, 1, 5), random(1, 1, 2, 6)),
        external([2, 3]),
        decoder(is_external=True),
        decoder(is_external=False),
    ]
)
def test_a_batch_equals_its_rows(case):
    assert_rows_match(case, 3, calls=2)


def test_what_litert_leaves_open_is_refused():
    operands = [feed(1, 2, 2, 3) for _ in range(3)]
    assert "only float32" in refusal(attention(*operands, feed(1, 1, 2, 2, dtype="bool")))
    assert "of another depth" in refusal(attention(*operands[:2], feed(1, 2, 2, 4), feed(1, 1, 2, 2)))
    positions = given([0, 1], "int64")
    assert "2 entries into a cache of 1" in refusal(internal(positions, *operands[:2], length=1))
    assert "updates layer 0 again" in refusal(
        [*internal(positions, *operands[:2]), *internal(positions, *operands[1:])]
    )
