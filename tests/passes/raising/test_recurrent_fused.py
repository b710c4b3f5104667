import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, feed, op, random, result, variable
from tests.support.raising import raised
from tests.support.recurrent import (
    BATCH,
    CELLS,
    STEPS,
    WIDTH,
    each_gate,
    floats,
    hybrid,
    lstm,
    lstm_parameters,
    lstm_states,
    sequence,
    with_states,
)
from tests.support.recurrent_loops import fused_lstm
from tests.support.runtimes import assert_same, assert_same_results, calls_of, run_graph_def, run_litert
from tests.support.text_models import operators
from tflite2tf.ops import definition_of
from tflite2tf.passes.dequantization import dequantize
from tflite2tf.passes.pipeline import infer_types, run_pass, simplify
from tflite2tf.passes.raising import raise_layers
from tflite2tf.passes.rebatching import rebatch
from tflite2tf.passes.recurrent_state import expose_recurrent_state


def named(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=list(cases))


def rnn_layer(batch=BATCH):
    return [floats(CELLS, WIDTH), floats(CELLS, CELLS), floats(CELLS), variable(batch, CELLS)]


def rnn(activation):
    return op("RNN", feed(BATCH, WIDTH), *rnn_layer(), fused_activation_function=activation)


def two_way_rnn(aux=None, **options):
    x, count = sequence(options["time_major"]), 1 if options["merge_outputs"] else 2
    return op("BIDIRECTIONAL_SEQUENCE_RNN", x, *rnn_layer(), *rnn_layer(), aux, None, None, out=count, **options)


def two_way_lstm(batch=BATCH, **options):
    forward, backward = lstm_parameters(), lstm_parameters()
    return op(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        sequence(options["time_major"], batch=batch),
        *forward,
        *backward,
        *lstm_states(forward, batch),
        *lstm_states(backward, batch),
        *[None] * 9,
        out=1 if options["merge_outputs"] else 2,
        fused_activation_function="TANH",
        **options,
    )


def basic_lstm():
    x, states = feed(BATCH, WIDTH), [variable(BATCH, CELLS) for _ in range(2)]
    weights, bias = floats(4 * CELLS, WIDTH + CELLS), floats(4 * CELLS)
    options = {"kernel_type": "BASIC", "fused_activation_function": "TANH"}
    return op("LSTM", x, states[0], weights, bias, states[1], out=4, **options)


def svdf():
    return op("SVDF", feed(BATCH, WIDTH), floats(6, WIDTH), floats(6, 4), floats(3), variable(BATCH, 24), rank=2)


def integer_lstm():
    def bias(*shape):
        return random(*shape, dtype="int32", low=-9000, high=9000, scale=1e-4)

    output = {"dtype": "int8", "scale": 0.004, "zero_point": -6}
    return lstm(
        lstm_parameters(hybrid, bias=bias),
        sequence(False, dtype="int8", scale=0.1),
        states=[variable(BATCH, CELLS, **output), variable(BATCH, CELLS, dtype="int16", scale=2**-14)],
        norms=[None] * 4,
        out=result(**output),
        intermediates=[*(result("int16", scale=4e-4) for _ in range(4)), result(**output)],
        time_major=False,
    )


def last_of(x):
    return op("RESHAPE", op("SLICE", x, [0, STEPS - 1, 0], [-1, 1, -1]), [BATCH, CELLS])


def flat_states():
    return lstm(lstm_parameters(), states=[variable(BATCH * CELLS), variable(BATCH * CELLS)])


@named(
    {
        "binding clip": (with_states(fused_lstm(cell_clip=0.3)), "Lstm"),
        "last step": (last_of(fused_lstm(fused_activation_function="RELU6")), "Lstm"),
        "last step and states": (with_states([(y := fused_lstm()), last_of(y)]), "Lstm"),
        "time first": (fused_lstm(time_major=True), "TRANSPOSE Lstm TRANSPOSE"),
        "one step": (with_states(flat_states()), "EXPAND_DIMS RESHAPE RESHAPE Lstm RESHAPE RESHAPE"),
        "basic": (basic_lstm()[:2], "EXPAND_DIMS Lstm RESHAPE"),
        "rnn": (rnn("NONE"), "EXPAND_DIMS SimpleRnn"),
        "merged": (with_states(two_way_lstm(1, time_major=False, merge_outputs=True)), "Bidirectional"),
        "merged, time first": (two_way_rnn(time_major=True, merge_outputs=True), "TRANSPOSE Bidirectional TRANSPOSE"),
        "apart": (two_way_lstm(time_major=False, merge_outputs=False), "Lstm Lstm REVERSE_V2"),
    }
)
def test_it_is_raised_and_keeps_its_state_between_calls(case):
    built = build(case[0])
    model, calls = raised(built.data), calls_of(built, 2)
    assert operators(model) == case[1].split()
    assert_same_results(run_litert(built, calls), run_graph_def(model, calls))


@named(
    {
        "peephole": lstm(lstm_parameters(peephole=floats)),
        "projection": lstm(lstm_parameters(projected=4)),
        "layer norm": lstm(lstm_parameters(), norms=each_gate(floats, CELLS)),
        "coupled gates": lstm(lstm_parameters(coupled=True)),
        "diagonal": lstm(lstm_parameters(recurrent=each_gate(floats, CELLS)), time_major=False),
        "hybrid": lstm(lstm_parameters(hybrid)),
        "fed weights": lstm(lstm_parameters(feed)),
        "workspaces are read": basic_lstm(),
        "sign bit": rnn("SIGN_BIT"),
        "second input": two_way_rnn(sequence(True), time_major=True, merge_outputs=True),
        "overrun": two_way_lstm(time_major=False, merge_outputs=True),
    }
)
def test_what_keras_cannot_say_stays_fused(case):
    data = build(case).data
    assert operators(raised(data)) == operators(tflite2tf.load(data))


@pytest.mark.parametrize(
    ("start", "clip", "activation", "kept"),
    [(0, STEPS, "TANH", 0), (0, STEPS - 1, "TANH", STEPS - 1), (1, STEPS, "TANH", STEPS), (0, 10, "RELU", 10)],
)
def test_a_clip_goes_only_if_it_cannot_bind(start, clip, activation, kept):
    states = [np.full((BATCH, CELLS), start, np.float32) for _ in range(2)]
    model = raised(build(fused_lstm(states=states, cell_clip=clip, fused_activation_function=activation)).data)
    assert model.graphs[0].nodes[-1].options.cell_clip == kept


def test_a_dequantized_lstm_keeps_its_saturation():
    data = build(integer_lstm()).data
    model, reference = raise_layers(simplify(dequantize(tflite2tf.load(data)))), dequantize(tflite2tf.load(data))
    assert operators(model) == ["Lstm"]
    options = model.graphs[0].nodes[-1].options
    assert (options.cell_clip, options.input_clip) == (2, 8)
    assert options.output_range == pytest.approx((-122 * 0.004, 133 * 0.004))
    ((key, signature),) = model.signatures.items()
    calls = [(key, dict.fromkeys(signature.inputs, sequence(False, low=-12, high=12).data))] * 2
    assert_same_results(run_graph_def(reference, calls), run_graph_def(model, calls))


@named(
    {
        "svdf": svdf(),
        "rnn": rnn("TANH"),
        "basic": basic_lstm()[:2],
        "flat states": flat_states(),
        "integer": integer_lstm(),
        "projection": lstm(lstm_parameters(projected=4), time_major=True),
        "two ways": two_way_lstm(time_major=True, merge_outputs=False),
    }
)
def test_exposed_states_are_the_variables_new_values(case):
    built = build(with_states(case))
    model, calls = tflite2tf.load(built.data), calls_of(built, 2)
    infer_types(run_pass(run_pass(model, expose_recurrent_state), expose_recurrent_state))
    (graph,) = model.graphs
    node, count = graph.nodes[-1], len(graph.variables)
    assert not definition_of(node).updates
    assert [value.referent for value in node.outputs[-count:]] == [v for v in node.inputs if v in graph.variables]
    assert graph.outputs[-count:] == node.outputs[-count:]
    assert_same_results(run_litert(built, calls), run_graph_def(model, calls))


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("peephole", [None, floats], ids=["raised", "fused"])
def test_a_batch_is_its_rows_one_by_one(peephole, time_major):
    x, state = feed(1, STEPS, WIDTH, name="x"), feed(1, CELLS, name="state")
    steps = op("TRANSPOSE", x, [1, 0, 2]) if time_major else x
    y = lstm(lstm_parameters(peephole=peephole), steps, states=[state, floats(1, CELLS)], time_major=time_major)
    data = build([op("TRANSPOSE", y, [1, 0, 2]) if time_major else y, state]).data
    feeds = {"x": floats(3, STEPS, WIDTH).data, "state": floats(3, CELLS).data}
    (batched,) = run_graph_def(rebatch(raised(data), None), [("serving_default", feeds)])
    calls = [("serving_default", {name: array[[row]] for name, array in feeds.items()}) for row in range(3)]
    rows = run_graph_def(data, calls)
    for name, got in batched.items():
        assert_same(np.concatenate([row[name] for row in rows]), got)
