from tests.support.cases import check, refusal, table
from tests.support.custom import option_map
from tests.support.models import feed, op, result


def verify(x, stops=False):
    options = option_map(tolerance=5.0, log_if_failed=stops)
    return op("NumericVerify", x, feed(*x.shape), custom_options=options, out="float32")


def rotation(size, *shape):
    options = option_map(hadamard_size=size, random_binary_vector=[1, -1] * (size // 2))
    return op("aeq.hadamard_rotation", feed(*shape), custom_options=options, out=result(shape=shape))


@table([verify(feed(2, 3, dtype="int8").quantized(0.02, -3)), verify(feed(2, 3, dtype="float16"))])
def test_numeric_verify(case):
    check(case, variants=("dynamic",))


@table([rotation(4, 3, 12), rotation(256, 2, 3, 512)])
def test_hadamard_rotation(case):
    check(case, resolver="BUILTIN_WITHOUT_DEFAULT_DELEGATES", variants=("dynamic",))


def test_refusals():
    assert "log_if_failed" in refusal(verify(feed(2, dtype="int8").quantized(0.02), stops=True))
    assert "multiple of 4" in refusal(rotation(4, 2, 6))
