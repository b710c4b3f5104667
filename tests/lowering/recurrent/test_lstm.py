import numpy as np
import pytest

from tests.support.cases import check, refusal, table
from tests.support.models import build, feed, op, random, variable
from tests.support.recurrent import (
    BATCH,
    CELLS,
    WIDTH,
    each_gate,
    floats,
    hybrid,
    lstm,
    lstm_parameters,
    lstm_states,
    sequence,
    unsigned,
    with_states,
)
from tests.support.runtimes import op_types
from tflite2tf.errors import ShapeError
from tflite2tf_schema.tflite import bindings as fb


def bidirectional(weights=floats, *, time_major, aux=0, linked=False, merge_outputs=False, batch=BATCH, **options):
    """`aux` is the width of an auxiliary input with weights; `linked` gives the backward layer its own input."""
    forward = lstm_parameters(weights, peephole=weights, projected=4)
    backward = lstm_parameters(weights, coupled=True, projected=4)
    aux_weights = (
        [*each_gate(weights, CELLS, aux), *each_gate(weights, CELLS, aux, coupled=True)] if aux else [None] * 8
    )
    return op(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        sequence(time_major, batch=batch),
        *forward,
        *backward,
        *lstm_states(forward, batch),
        *lstm_states(backward, batch),
        sequence(time_major, aux or WIDTH, batch) if aux or linked else None,
        *aux_weights,
        out=1 if merge_outputs else 2,
        fused_activation_function="TANH",
        time_major=time_major,
        merge_outputs=merge_outputs,
        **options,
    )


def sparse(rows, columns):
    """Each row has one block of 16 columns."""
    blocks, kind = np.arange(rows, dtype=np.int32) % (columns // 16), fb.SparseIndexVector.Int32Vector
    segments = fb.Int32VectorT(np.arange(rows + 1, dtype=np.int32))
    levels = [
        fb.DimensionMetadataT(fb.DimensionType.DENSE, rows),
        fb.DimensionMetadataT(fb.DimensionType.SPARSE_CSR, 0, kind, segments, kind, fb.Int32VectorT(blocks)),
        fb.DimensionMetadataT(fb.DimensionType.DENSE, 16),
    ]
    sparsity = fb.SparsityParametersT([0, 1, 2], [1], levels)
    return hybrid(rows, 16).but(shape=(rows, columns), fields={"sparsity": sparsity})


def sparse_lstm(recurrent, **options):
    parameters = lstm_parameters(hybrid, recurrent=each_gate(recurrent, 32, 16), projected=16, cells=32)
    parameters[:4], parameters[15] = each_gate(sparse, 32, 48), sparse(16, 32)
    return lstm(parameters, feed(BATCH, 48), **options)


def basic(activation, state, **options):
    weights, bias = floats(4 * CELLS, WIDTH + CELLS), floats(4 * CELLS)
    return op("LSTM", feed(BATCH, WIDTH), activation, weights, bias, state, out=4, kernel_type="BASIC", **options)


@table(
    [
        lstm(lstm_parameters()),
        lstm(lstm_parameters(coupled=True), norms=[None] * 4, cell_clip=0.3, proj_clip=0.01),
        lstm(lstm_parameters(peephole=floats, projected=4), norms=each_gate(floats, CELLS), proj_clip=0.5),
        lstm(lstm_parameters(), states=[variable(BATCH * CELLS), variable(BATCH * CELLS)]),
        *(lstm(lstm_parameters(), fused_activation_function=f) for f in ("RELU", "RELU6", "RELU_N1_TO_1", "SIGN_BIT")),
        lstm(lstm_parameters(hybrid)),
        lstm(lstm_parameters(unsigned, peephole=unsigned, coupled=True)),
        lstm(lstm_parameters(hybrid, projected=7), norms=each_gate(floats, CELLS), asymmetric_quantize_inputs=True),
        sparse_lstm(hybrid),
        basic(variable(BATCH, CELLS), variable(BATCH, CELLS), fused_activation_function="TANH"),
        basic(variable(BATCH, CELLS), variable(BATCH, CELLS), fused_activation_function="RELU", cell_clip=0.1),
    ]
)
def test_one_step(case):
    check(with_states(case), calls=3, variants=())


@table(
    [
        lstm(lstm_parameters(), time_major=False, cell_clip=0.5),
        lstm(lstm_parameters(), sequence(False, steps=1), time_major=False),
        lstm(
            lstm_parameters(coupled=True, peephole=floats, projected=4, projection_bias=False),
            norms=each_gate(floats, CELLS, coupled=True),
            time_major=True,
        ),
        lstm(lstm_parameters(recurrent=each_gate(floats, CELLS)), time_major=True, diagonal_recurrent_tensors=True),
        lstm(lstm_parameters(hybrid, recurrent=[floats(5), hybrid(5, 5), hybrid(5, 5), floats(5)]), time_major=False),
        lstm(lstm_parameters(hybrid, peephole=hybrid, projected=4), time_major=True, proj_clip=0.6),
        lstm(lstm_parameters(hybrid), time_major=False, asymmetric_quantize_inputs=True),
        lstm(lstm_parameters(hybrid, cells=64), sequence(False, steps=30), time_major=False),
        bidirectional(time_major=True, merge_outputs=True, aux=2, cell_clip=0.7),
        bidirectional(time_major=False, linked=True),
        bidirectional(time_major=False, merge_outputs=True, batch=1),
        bidirectional(hybrid, time_major=True, aux=6, asymmetric_quantize_inputs=True),
    ]
)
def test_sequences(case):
    check(with_states(case), calls=3, variants=())


@table(
    [
        lstm(lstm_parameters(peephole=floats, projected=4), time_major=False),
        lstm(lstm_parameters(hybrid)),
        basic(feed(BATCH, CELLS), feed(BATCH, CELLS), fused_activation_function="TANH"),
    ]
)
def test_dynamic_sizes_and_fed_weights(case):
    check(case, calls=2, variants=("dynamic", "fed"))


def test_the_graph_does_not_grow_with_the_sequence():
    short, long = (lstm(lstm_parameters(), sequence(True, steps=steps), time_major=True) for steps in (2, 500))
    assert op_types(build(short).data) == op_types(build(long).data)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (lstm(lstm_parameters(), fused_activation_function="NONE"), "fused_activation_function NONE"),
        (lstm(lstm_parameters(), fused_activation_function=9), "fused_activation_function 9"),
        (bidirectional(time_major=False, merge_outputs=True), "merge_outputs"),
        (sparse_lstm(sparse), "sparse recurrent weights"),
        (sparse_lstm(hybrid, asymmetric_quantize_inputs=True), "drops the zero points"),
        (lstm(lstm_parameters(lambda *shape: hybrid(*shape, dtype="int4"))), "as int4"),
        (lstm(lstm_parameters(lambda *shape: hybrid(*shape).quantized([0.1] * CELLS))), "one scale"),
        (lstm(lstm_parameters(hybrid, recurrent=each_gate(hybrid, CELLS)), time_major=True), "as int8"),
    ],
)
def test_refusals(case, reason):
    assert reason in refusal(case)


@pytest.mark.parametrize("index", range(17))
def test_an_operand_of_the_wrong_shape(index):
    parameters = lstm_parameters(peephole=floats, projected=4)
    states = lstm_states(parameters)
    parameters[index] = random(*parameters[index].shape[:-1], 9)
    with pytest.raises(ShapeError):
        refusal(lstm(parameters, states=states))


@pytest.mark.parametrize("index", [0, 4, 8, 9, 11, 15])
def test_half_of_an_optional_part(index):
    parameters = lstm_parameters(peephole=floats, projected=CELLS)
    parameters[index] = None
    with pytest.raises(ShapeError, match=r"only some|no projection"):
        refusal(lstm(parameters))
