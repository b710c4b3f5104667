"""Which nodes `find_blocks` takes for a use of which block."""

import sys
from itertools import groupby

import pytest

from tests.support.block_models import Layers, add, bottlenecks, decoder, separable_blocks
from tests.support.models import build, feed, op, result
from tests.support.networks import cnn
from tests.support.raising import raised
from tests.support.text_models import parse
from tflite2tf.passes.dequantization import dequantize
from tflite2tf.passes.raising.blocks import find_blocks
from tflite2tf.passes.raising.blocks.ranges import separate_ranges
from tflite2tf.passes.raising.clips import raise_clips


def nodes_of(case):
    return [node for node in find_blocks(raised(build(case).data)).nodes() if node.op != "Const"]


def outline(nodes, depth=0):
    """Gives each use as its block's name and what it holds, and each other node as a dot."""
    groups = groupby(nodes, lambda node: node.use.lineage()[depth : depth + 1] if node.use else [])
    return "".join(
        f"{uses[0].block.name}[{outline(inside, depth + 1)}]" if uses else "." * len(list(inside))
        for uses, inside in groups
    )


def test_a_model_without_repetition_keeps_its_order_and_has_no_uses():
    model = raised(build(cnn()).data)
    before = list(model.nodes())
    assert list(find_blocks(model).nodes()) == before and not any(node.use for node in before)


def test_a_chain_is_cut_where_its_pattern_begins():
    assert outline(nodes_of(separable_blocks())) == "." + "SeparableBlock[..]" * 6


def test_a_block_is_the_same_with_and_without_its_shortcut():
    nodes = nodes_of(bottlenecks())
    assert outline(nodes) == "." + "".join(f"InvertedResidual[{'.' * size}]" for size in (3, 4, 3, 4, 4, 3))
    assert len({node.use.block for node in nodes[1:]}) == 1
    assert [node.role for node in nodes[1:4]] == ["expand", "depthwise", "project"]


def test_blocks_nest_by_structure():
    layers = Layers()
    x = layers.image()
    for _ in range(3):
        y = layers.depthwise(layers.conv(x, 4, 4), 4, 1)
        gate = layers.conv(layers.conv(op("MEAN", y, [1, 2], keep_dims=True), 4, 2), 2, 4)
        x = add(x, layers.conv(op("MUL", y, gate, table="MulOptions"), 4, 4))
    assert outline(nodes_of(x)) == "InvertedResidual[..SqueezeExcite[....]..]" * 3


def test_scopes_give_classes_and_attributes():
    nodes = nodes_of(decoder(3))
    assert outline(nodes) == "ToyLayer[...ToyMLP[...].]" * 3
    names = [node.layer_name for node in nodes if node.op == "FULLY_CONNECTED"]
    assert names[-3:] == ["layers.2.k_proj", "layers.2.mlp.up_proj", "layers.2.mlp.down_proj"]


def test_what_all_layers_share_comes_before_them():
    layers = Layers()
    x, mask = layers.image(), op("EXP", feed(1, 8, 8, 4), out=result(name="mask"))
    for _ in range(3):
        x = add(x, layers.conv(op("MUL", layers.conv(x, 4, 4), mask, table="MulOptions"), 4, 4))
    assert outline(nodes_of(x)) == "." + "ResidualBlock[....]" * 3


def long_skips(count):
    """Each step reads the input's first result again, and the order of the operators never repeats."""
    kinds = ("SIN", "COS", "EXP", "ABS", "NEG")
    lines = ["x = input float32[2]", "v0 = TANH(x)"]
    for n in range(count):
        lines += [f"w{n} = {kinds[(n * n + n.bit_count()) % 5]}(v{n})", f"v{n + 1} = ADD(w{n}, v{n // 2})"]
    return parse("\n".join(lines))


def test_the_work_is_linear():
    def calls(model):
        count = 0

        def counting(frame, event, argument):
            nonlocal count
            count += 1

        sys.setprofile(counting)
        try:
            find_blocks(model)
        finally:
            sys.setprofile(None)
        return count

    assert calls(long_skips(1400)) < 2.15 * calls(long_skips(700))


@pytest.mark.parametrize(("activation", "marks_range"), [("NONE", True), ("RELU6", True), ("RELU_N1_TO_1", False)])
def test_only_a_clamp_that_is_no_activation_marks_a_range(activation, marks_range):
    line = f"y = ADD(x, x, fused_activation_function={activation}) int8 scale=0.003 zero_point=-20"
    model = parse(f"x = input int8[4] scale=0.1 zero_point=0\n{line}")
    *_, last = separate_ranges(raise_clips(dequantize(model))).graphs[0].nodes
    assert (last.op, last.marks_range) == ("Clip", marks_range)
