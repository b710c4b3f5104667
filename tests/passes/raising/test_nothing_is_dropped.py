"""Puts a small term, a clamp or a second reader at each tensor of each pattern, and checks that raising keeps it."""

import copy
import zlib

import numpy as np
import pytest

from tests.passes.raising import test_attention_layers as attention
from tests.passes.raising import test_decoder_layers as decoders
from tests.passes.raising import test_normalization_layers as normalization
from tests.passes.raising import test_recurrent_cells as cells
from tests.passes.raising import test_recurrent_loops as recurrent
from tests.passes.raising.test_raised_activations import SPELLINGS, softplus
from tests.support.keras_runtime import run_keras
from tests.support.layer_cases import conv, reshape
from tests.support.model_parts import Subgraph
from tests.support.models import build, feed, given, op, random
from tests.support.onnx_runtime import run_onnx
from tests.support.raising import raised
from tests.support.runtimes import assert_same_results, calls_of, run_graph_def, run_litert
from tflite2tf.ops.raised.recurrent_layers import KERAS_2_HARD_SIGMOID
from tflite2tf.passes.raising.clips import bounds_of

MOST_TRIALS = 60  # for each pattern


def spelled_softmax(x):
    powers = op("EXP", op("SUB", x, op("REDUCE_MAX", x, [-1], keep_dims=True)))
    return op("DIV", powers, op("SUM", powers, [-1], keep_dims=True))


def dense_between_reshapes(x):
    rows = op("FULLY_CONNECTED", reshape(x, 6, 4), random(5, 4), None)
    return op("ADD", reshape(rows, 2, 3, 5), random(5))


def dilated(x):
    phases = op("SPACE_TO_BATCH_ND", x, [2, 2], [[2, 2], [2, 2]])
    return op("BATCH_TO_SPACE_ND", op("RELU", conv(phases, 3, 3, 3, 2)), [2, 2], [[0, 0], [0, 0]])


def repeated(x):
    rows = reshape(op("TILE", op("EXPAND_DIMS", x, 2), [1, 1, 2, 1, 1]), 1, 6, 4, 2)
    return op("RESIZE_NEAREST_NEIGHBOR", rows, [6, 12])


PATTERNS = {
    **{f"{name} {number}": spelling(feed(3, 5, 4)) for number, (name, spelling) in enumerate(SPELLINGS)},
    **{
        name: normalization.RAISED[name][0] for name in ("plain", "distributed", "sums", "mean square", "rms", "groups")
    },
    "abs": op("NEG", op("NEG", op("ABS", feed(3, 4)))),
    "clips": op("MINIMUM", op("MAXIMUM", op("NEG", feed(3, 4)), -3e5), 2e5),
    "softmax": spelled_softmax(feed(2, 3, 4)),
    "attention": attention.attention(weigh=attention.selected(given(attention.ALLOWED))),
    "dense": dense_between_reshapes(feed(2, 3, 4)),
    "scale and offset": op("ADD", op("MUL", feed(2, 4), random(4)), random(4)),
    "dilation": dilated(feed(1, 6, 6, 2)),
    "upsampling": repeated(feed(1, 3, 4, 2)),
    "lstm": recurrent.lstm_layer(),
    "hard lstm": recurrent.lstm_layer(gate=recurrent.ramp(0.2)),
    "gru": recurrent.layer(recurrent.gru_cell()),
    "lstm step": cells.pytorch_lstm()[0],
    "gru step": cells.pytorch_gru(),
    "rotary embedding": decoders.ROTATIONS["wide tables"][0],
    "grouped attention": decoders.stacked(),
    "glu": decoders.gated(feed(2, 6), 1),
}
# Each gets a tensor and a number from 1 to 2, and gives the new tensor and the number that it has planted.
PLANTS = {
    "term": lambda x, n: (op("ADD", x, n * 1e-7), n * 1e-7),
    "minute term": lambda x, n: (op("SUB", x, n * 1e-25), n * 1e-25),
    "computed term": lambda x, n: (op("ADD", x, op("MUL", op("TANH", x), n * 1e-8)), n * 1e-8),
    "floor": lambda x, n: (op("MAXIMUM", x, n * 1e-9), n * 1e-9),
    "far floor": lambda x, n: (op("MAXIMUM", x, n * -1e4), n * -1e4),
    "far ceiling": lambda x, n: (op("MINIMUM", x, n * 1e4), n * 1e4),
    "ceiling below one": lambda x, n: (op("MINIMUM", x, 1 - n * 1e-7), 1 - n * 1e-7),
}


def operations(outputs):
    """Those that the outputs come from, with those of a loop's body."""
    found = list(dict.fromkeys(tensor.producer for tensor in outputs if tensor.producer))
    for each in found:
        body = each.options.get("body_subgraph_index", Subgraph([]))
        makers = [tensor.producer for tensor in (*each.inputs, *body.outputs) if tensor and tensor.producer]
        found += [maker for maker in dict.fromkeys(makers) if maker not in found]
    return found


def float_operands(output):
    """(operator, index) for each operand that is a computed or fed float tensor."""
    return [
        (each, index)
        for each in operations([output])
        for index, tensor in enumerate(each.inputs)
        if tensor and tensor.dtype == "float32" and tensor.role != "constant" and each.name != "WHILE"
    ]


def planted(pattern, place, plant, factor):
    """A copy of the pattern in which one operand goes through the plant, and the planted number."""
    output = copy.deepcopy(op("NEG", pattern))
    reader, index = float_operands(output)[place]
    known = operations([output])
    reader.inputs[index], number = plant(reader.inputs[index], factor)
    new = sorted((each for each in operations([output]) if each not in known), key=lambda each: each.order)
    for step, each in enumerate(new, 1):
        each.order = reader.order - 1 + step / 10
    return output, np.float32(number)


def numbers_in(model):
    """The constants of one element, and the bounds and other numbers among the options."""
    found = []
    for node in model.nodes():
        if node.op != "Const":
            found += [option for option in node.options or () if isinstance(option, float)]
        elif node.options.size == 1:
            found.append(float(node.options.numpy().flat[0]))
    return np.array(found, np.float32)


def epsilons(model):
    return [node.options.epsilon for node in model.nodes() if node.op.endswith("Normalization")]


def is_covered(model, floor_or_ceiling):
    """Tells whether a clamp of the raised model is tighter, so that the planted one merged into it."""
    clamps = (node for node in model.nodes() if node.op == "Clip" or "RELU" in node.op)
    bounds = [bounds_of(node) for node in clamps]
    bounds += [
        (0, 1) for node in model.nodes() if getattr(node.options, "recurrent_activation", "") == KERAS_2_HARD_SIGMOID
    ]
    return any(not low < floor_or_ceiling < high for low, high in bounds)


def is_in_formula(pattern, large):
    """Tells whether a term goes into a normalization's epsilon, or cancels. Both show once the term is `large`."""
    plain, changed = build(op("NEG", pattern)), build(large)
    before, after = epsilons(raised(plain.data)), epsilons(raised(changed.data))
    if not after:
        return False
    [want], [got] = run_litert(plain), run_litert(changed)
    return before != after or np.allclose(*want.values(), *got.values(), atol=1e-5)


@pytest.mark.parametrize("name", PATTERNS)
def test_a_planted_term_or_clamp_is_kept(name):
    pattern, rng = PATTERNS[name], np.random.default_rng(zlib.crc32(name.encode()))
    trials = [(place, kind) for place in range(len(float_operands(op("NEG", pattern)))) for kind in PLANTS]
    for number in rng.permutation(len(trials))[:MOST_TRIALS]:
        place, kind = trials[number]
        case, planted_number = planted(pattern, place, PLANTS[kind], rng.uniform(1, 2))
        model = raised(build(case).data)
        if planted_number in numbers_in(model):
            continue
        if "term" in kind:
            large, _ = planted(pattern, place, PLANTS[kind], 5e-4 / abs(planted_number))
            assert is_in_formula(pattern, large), (place, kind)
        else:
            assert is_covered(model, planted_number), (place, kind)


@pytest.mark.parametrize("name", PATTERNS)
def test_second_readers_get_their_tensors(name):
    pattern, rng = PATTERNS[name], np.random.default_rng(zlib.crc32(name.encode()))
    outer = operations([pattern]) if name not in ("lstm", "hard lstm", "gru") else [pattern.producer.inputs[0].producer]
    tensors = [tensor for each in outer for tensor in each.outputs if tensor.dtype == "float32"]
    for number in rng.permutation(len(tensors))[:2]:
        built = build([pattern, op("NEG", tensors[number])])
        assert_same_results(run_litert(built), run_graph_def(raised(built.data), calls_of(built)))


def hard_sigmoid(x):
    return op("MUL", op("ADD", x, 3.0, fused_activation_function="RELU6"), 1 / 6)


def log(x):
    return op("LOG", x)


GUARDED = {
    "log of abs": lambda x: log(op("ADD", op("ABS", x), 1e-6)),
    "sign": lambda x: op("DIV", x, op("ADD", op("ABS", x), 1e-7)),
    "log of softplus": lambda x: log(op("ADD", softplus(x), 1e-6)),
    "a term folded into softplus": lambda x: log(log(op("ADD", op("EXP", x), 1.000001))),
    "log of a floor": lambda x: log(op("MAXIMUM", op("ABS", x), 1e-7)),
    "clipped hard sigmoid": lambda x: log(op("MINIMUM", op("MAXIMUM", hard_sigmoid(x), 1e-7), 1 - 1e-7)),
    "shrunk hard sigmoid": lambda x: log(op("SUB", 1.0, op("MUL", hard_sigmoid(x), 1 - 1e-6))),
    "a floor between the sample points": lambda x: op("MAXIMUM", op("MUL", x, op("LOGISTIC", x)), -0.27838),
    "softplus": softplus,
    "mish": lambda x: op("MUL", x, op("TANH", softplus(x))),
}


@pytest.mark.parametrize("run", [run_keras, run_onnx, run_graph_def])
def test_exports_agree_at_zero_and_in_the_tails(run):
    x = given([[0, 1e-7, -1e-7, 1, -1.2785, -3, 3, -17, -20, 20, 88, 89, 100, -100, 1e4, -1e4]], "float32")
    built = build([guarded(x) for guarded in GUARDED.values()])
    [wants], [gots] = run_litert(built), run(built.data, calls_of(built))
    for name, key in zip(GUARDED, wants, strict=True):
        np.testing.assert_allclose(gots[key], wants[key], rtol=2e-5, atol=1e-6, err_msg=name)


def test_a_faint_multiple_of_the_mean_is_no_rounding_of_the_variance():
    x = feed(2, 5, 6)
    mean = normalization.mean(x)
    variance = normalization.mean(op("SQUARED_DIFFERENCE", x, mean))
    guarded = op("ADD", op("ADD", variance, op("MUL", op("SQUARE", mean), 1e-7)), 1e-12)
    assert not epsilons(raised(build(op("MUL", op("SUB", x, mean), op("RSQRT", guarded))).data))
