import pytest

from tests.support.cases import refusal
from tests.support.models import build, feed, op
from tests.support.runtimes import run_litert
from tflite2tf.lowering.registry import PLAIN, QUANTIZED
from tflite2tf.ops import DEFINITIONS
from tflite2tf.ops.unsupported import UNSUPPORTED
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf_schema.tflite import OPERATOR_NAMES


def test_each_operator_of_the_schema_is_either_supported_or_listed_with_a_reason():
    builtins = set(OPERATOR_NAMES.values()) - {"CUSTOM"}  # custom operators go by their own names
    lowered = PLAIN.keys() | QUANTIZED.keys()
    assert builtins - (DEFINITIONS.keys() & lowered) == UNSUPPORTED.keys()
    assert not UNSUPPORTED.keys() & (DEFINITIONS.keys() | lowered)


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_litert_has_no_kernel_for_a_listed_operator(name):
    with pytest.raises(RuntimeFailure, match="Didn't find op for builtin opcode"):
        run_litert(build(op(name, feed(2))))


def test_the_refusal_gives_the_reason():
    assert refusal(op("STABLEHLO_ABS", feed(2))).endswith("STABLEHLO_ABS: no lowering: LiteRT has no kernel for it")
