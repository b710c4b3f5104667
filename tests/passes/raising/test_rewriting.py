"""The toolkit that raising is written with."""

import doctest
import sys

import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, constant, feed, op, random
from tests.support.text_models import operators, parse
from tflite2tf.passes import rewriting
from tflite2tf.passes.pipeline import run_pass, simplify
from tflite2tf.passes.raising import dense, raise_layers
from tflite2tf.passes.rewriting.constants import uniform_number
from tflite2tf.passes.rewriting.declining import Declined, present, require
from tflite2tf.passes.rewriting.matching import is_private, made_by
from tflite2tf.passes.rewriting.rules import apply_rule
from tflite2tf.passes.rewriting.slices import WHOLE, part_of
from tflite2tf.passes.rewriting.weights import Weight, follow_weight

DATA = np.arange(48, dtype="float32").reshape(4, 2, 6)


def value_of(case):
    return tflite2tf.load(build(case).data).graphs[0].outputs[0]


def test_picture():
    names = {"parse": parse, "operators": operators, "present": present, "made_by": made_by, "apply_rule": apply_rule}
    failed, attempted = doctest.testmod(rewriting, extraglobs=names)
    assert attempted and not failed


def test_a_replaced_chain_no_longer_counts_as_a_reader():
    model = parse("x = input float32[2]\nsine = SIN(x)\na = NEG(sine)\nb = ABS(a)\nc = COS(sine)")
    was_private = []

    def rule(editor, node):
        if node.op == "COS":
            was_private.append(is_private([node.input(0).producer], node))
            return
        with editor.replacing(node) as new:
            new.op("EXP", model.graphs[0].inputs[0], into=node.output)

    run_pass(model, lambda model: apply_rule(model, rule, "ABS", "COS"))
    assert (operators(model), was_private) == (["SIN", "EXP", "COS"], [True])


def test_a_rule_may_replace_a_later_node():
    model = parse("x = input float32[2]\na = NEG(x)\nside = SIN(x)\nb = ADD(a, side)")
    started = []

    def rule(editor, node):
        started.append(node.op)
        require(node.op == "NEG")
        add = node.output.only_reader
        with editor.replacing(add) as new:
            new.op("SUB", add.input(1), node.input(0), into=add.output)

    run_pass(model, lambda model: apply_rule(model, rule))
    assert (operators(model), started) == (["SIN", "SUB"], ["NEG", "SIN"])


def test_it_is_too_late_to_decline_while_replacing():
    def rule(editor, node):
        with editor.replacing(node):
            raise Declined

    with pytest.raises(AssertionError, match="declined while"):
        apply_rule(parse("x = input float32[2]\ny = NEG(x)"), rule)


def strided(x, begin, end, stride=1, **masks):
    return op("STRIDED_SLICE", x, begin, end, [stride] * len(begin), **masks)


REARRANGED = {
    "slice": (lambda x: op("SLICE", x, [1, 0, 2], [2, -1, 3]), DATA[1:3, :, 2:5]),
    "from the end": (lambda x: strided(x, [-3], [-1]), DATA[-3:-1]),
    "index": (lambda x: strided(x, [0, -1], [0, 0], begin_mask=1, end_mask=1, shrink_axis_mask=2), DATA[:, -1]),
    "ellipsis": (lambda x: strided(x, [0, 3], [0, 6], ellipsis_mask=1), DATA[..., 3:]),
    "new axis": (lambda x: strided(x, [0, 1], [0, 3], new_axis_mask=1), DATA[None, 1:3]),
    "split": (lambda x: op("SPLIT", -1, x, num_splits=3, out=["float32"] * 3)[1], DATA[..., 2:4]),
    "unpack": (lambda x: op("UNPACK", x, num=2, axis=1, out=["float32"] * 2)[1], DATA[:, 1]),
    "transposes": (lambda x: op("TRANSPOSE", op("TRANSPOSE", x, [2, 0, 1]), [0, -1, 1]), DATA.transpose(2, 1, 0)),
    "split into heads": (
        lambda x: op("SLICE", op("TRANSPOSE", op("RESHAPE", x, [8, 2, 3]), [1, 0, 2]), [1, 0, 0], [1, 8, 2]),
        DATA.reshape(8, 2, 3).transpose(1, 0, 2)[1:, :, :2],
    ),
    "flattened": (lambda x: op("RESHAPE", op("TRANSPOSE", x, [2, 1, 0]), [6, 8]), DATA.T.reshape(6, 8)),
}


@pytest.mark.parametrize(("rearrange", "want"), REARRANGED.values(), ids=REARRANGED)
def test_a_weight_is_followed_and_stays_derived(rearrange, want):
    weight = follow_weight(value_of(rearrange(constant(DATA))))
    np.testing.assert_array_equal(weight.constant().numpy(), want, strict=True)
    assert weight.constant().derivation.sources == (weight.stored,)


@pytest.mark.parametrize(
    "case",
    [
        strided(constant(DATA), [0], [4], stride=2),
        op("TRANSPOSE", REARRANGED["flattened"][0](constant(DATA)), [1, 0]),
        op("NEG", constant(DATA)),
        op("TRANSPOSE", feed(2, 3), [1, 0]),
    ],
)
def test_what_is_no_box_of_a_constant_is_declined(case):
    with pytest.raises(Declined):
        follow_weight(value_of(case))


def test_two_ways_to_the_same_elements_give_one_weight():
    matrix = Weight.of(value_of(op("NEG", random(4, 6))).producer.input(0))
    by_steps = matrix.transposed().part(slice(1, 5), WHOLE).part(slice(1, 3), WHOLE)
    assert by_steps == matrix.part(WHOLE, slice(2, 4)).transposed()
    assert matrix.transposed().transposed().changes_nothing


def test_scales_follow_their_channels():
    codes = constant(np.arange(6).reshape(3, 2), "int8").quantized([0.5, 2.0, 4.0])
    weight = follow_weight(value_of(op("DEQUANTIZE", codes, out="float32"))).transposed().part(WHOLE, slice(1, 3))
    quantization = weight.moved(weight.source.quantization)
    assert (quantization.axis, quantization.scale.tolist()) == (1, [2, 4])
    assert weight.constant().numpy().tolist() == [[4, 16], [6, 20]]


def test_a_slice_whose_length_is_computed_is_read_from_its_shape():
    x = feed(2, 6, dynamic=(0,))
    batch = op("SLICE", op("SHAPE", x, out="int32", out_type="int32"), [0], [1])
    value = value_of(op("SLICE", x, [0, 3], op("CONCATENATION", batch, [2], axis=0)))
    assert part_of(value).spans == [WHOLE, slice(3, 5)]


@pytest.mark.parametrize(
    ("case", "number"),
    [
        (op("TRANSPOSE", op("FILL", [2, 3], 1.5, out="float32"), [1, 0]), 1.5),
        (op("TILE", op("RESHAPE", constant([2.0, 2.0]), [1, 2]), [3, 1]), 2),
        (op("ZEROS_LIKE", feed(2, 3)), 0),
        (op("BROADCAST_TO", constant([1.0, 2.0]), [3, 2]), None),
        (op("NEG", constant([1.0, 1.0])), None),
    ],
)
def test_uniform_number(case, number):
    assert uniform_number(value_of(case)) == number


def mixed_block(x, shared):
    """Has a chain for most passes, and reads a tensor that every other block reads too."""
    mean = op("MEAN", x, [-1], keep_dims=True)
    variance = op("MEAN", op("SQUARED_DIFFERENCE", x, mean), [-1], keep_dims=True)
    x = op("MUL", op("SUB", x, mean), op("RSQRT", op("ADD", variance, 1e-3)))
    x = op("RESHAPE", op("FULLY_CONNECTED", op("RESHAPE", x, [6, 4]), random(4, 4), None), [2, 3, 4])
    x = op("MINIMUM", op("RELU", op("ADD", x, random(4))), 3.0)
    return op("ADD", op("CAST", x, out_data_type="float32"), op("MUL", shared, op("TANH", shared)))


def reshaped_dense(x, shared):
    return op("RESHAPE", op("FULLY_CONNECTED", x, random(4, 4), None), [2, 3, 4])


def calls_to_raise(block, blocks):
    """Counts calls of functions, which unlike time does not depend on the machine."""
    x = shared = op("NEG", feed(2, 3, 4))
    for _ in range(blocks):
        x = block(x, shared)
    model = simplify(tflite2tf.load(build(x).data))
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        raise_layers(model)
    finally:
        sys.setprofile(None)
    assert operators(model).count("FULLY_CONNECTED") == blocks
    return calls


@pytest.mark.parametrize("block", [mixed_block, reshaped_dense])
def test_raising_is_linear_in_the_size_of_the_model(block, monkeypatch):
    monkeypatch.setattr(dense, "MOST_NODES", 4)  # so that small models reach the bound
    calls_to_raise(block, 1)  # loads the definitions
    assert calls_to_raise(block, 80) < 4.4 * calls_to_raise(block, 20)
