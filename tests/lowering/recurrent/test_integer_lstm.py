import numpy as np
import pytest

from tests.support.cases import check, refusal, table
from tests.support.models import build, feed, generator, op, random, result, variable
from tests.support.recurrent import WIDTH, each_gate, hybrid, lstm, lstm_parameters, sequence, with_states
from tests.support.runtimes import assert_same_results, calls_of, run_graph_def, run_litert

BATCH, CELLS = 16, 11  # enough values for the rarer roundings to show
INPUT = {"dtype": "int8", "scale": 0.02, "zero_point": 9}


def bias(*shape):
    return random(*shape, dtype="int32", low=-9000, high=9000, scale=1e-4)


def norm_bias(*shape):
    return random(*shape, dtype="int32", low=-(10**7), high=10**7, scale=5e-8)


def halves(*shape):
    return random(*shape, dtype="int16", scale=generator().uniform(3e-5, 6e-5))


def integer_lstm(intermediates, *, cell_scale, normed=False, parts=None, x=INPUT, **options):
    parts = {"cells": CELLS, "bias": norm_bias if normed else bias, **(parts or {})}
    parameters = lstm_parameters(hybrid, **parts)
    if parameters[16]:
        parameters[16] = bias(*parameters[16].shape)
    output = {"dtype": "int8", "scale": 0.009, "zero_point": -6}
    return lstm(
        parameters,
        sequence(options["time_major"], batch=BATCH, **x) if "time_major" in options else feed(BATCH, WIDTH, **x),
        states=[
            variable(BATCH, parts.get("projected", parts["cells"]), **output),
            variable(BATCH, parts["cells"], dtype="int16", scale=cell_scale),
        ],
        norms=each_gate(halves, parts["cells"], coupled=parts.get("coupled", False)) if normed else [None] * 4,
        out=result(**output),
        intermediates=intermediates,
        **options,
    )


def wide(cell_scale=2**-11, sum_scale=4e-4, **details):
    sums = [result("int16", scale=sum_scale * (1 + gate / 7)) for gate in range(4)]
    return integer_lstm([*sums, result("int8", scale=0.006, zero_point=5)], cell_scale=cell_scale, **details)


def narrow(normed=True, parts=None, **options):
    rng = generator()
    intermediates = [
        result("int8", scale=rng.uniform(0.01, 0.03), zero_point=rng.integers(-40, 40))
        if index % 3
        else result("int16", scale=rng.uniform(2e-4, 9e-4))
        for index in range(12)
    ]
    parts = {"coupled": True, "projected": 7, **(parts or {})}
    return integer_lstm(intermediates, cell_scale=2**-15, normed=normed, parts=parts, **options)


def basic(bias_scale, state_scale=2**-11):
    activation = {"dtype": "uint8", "scale": 2**-7, "zero_point": 128}
    state = {"dtype": "int16", "scale": state_scale}
    return op(
        "LSTM",
        feed(BATCH, WIDTH, **activation),
        variable(BATCH, CELLS, **activation),
        random(4 * CELLS, WIDTH + CELLS, dtype="uint8", scale=bias_scale * 128, zero_point=120),
        bias(4 * CELLS).quantized(bias_scale),
        variable(BATCH, CELLS, **state),
        out=[result(**activation), result(**state), result(**activation), result("int16", scale=2**-12)],
        kernel_type="BASIC",
        fused_activation_function="TANH",
    )


@table(
    [
        wide(),
        wide(2**-15, parts={"coupled": True, "peephole": halves}, fused_activation_function="RELU"),
        wide(2**-9, normed=True, parts={"projected": 7}, cell_clip=0.4, proj_clip=0.5),
        wide(normed=True, sum_scale=2.0, parts={"cells": 8}),  # sums so coarse that their variance vanishes
        wide(parts={"peephole": halves, "projected": 7, "projection_bias": False}),
        wide(2**-13, time_major=True, normed=True, parts={"coupled": True, "peephole": halves}),
        wide(time_major=False, parts={"peephole": halves, "projected": 7}, cell_clip=100.0),
        narrow(),
        narrow(cell_clip=0.3, proj_clip=0.4),
        narrow(parts={"coupled": False, "peephole": halves, "cells": 70}, cell_clip=1.0),
        basic(4.3e-5),
        basic(3.1e-4),
    ]
)
def test_integer_lstm(case):
    wants = check(with_states(case), calls=4, variants=())
    assert all(len(np.unique(array)) > 8 for array in wants[-1].values())


def test_a_dynamic_state_starts_at_its_zero_point():
    def dynamic_batch(tensor):
        return tensor.but(dynamic=(0,)) if tensor.role in ("input", "variable") else tensor

    built = build(wide(time_major=False), dynamic_batch)
    calls = calls_of(built, 2)
    assert_same_results(run_litert(built, calls), run_graph_def(built.data, calls))


def test_dynamic_sizes_and_fed_weights():
    check(wide(time_major=False), calls=2, variants=("dynamic", "fed"))


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (wide(2**-8), "no power of two from"),
        (wide(3e-4), "no power of two from"),
        (wide(x={"dtype": "int16", "scale": 1e-4}, time_major=True), "as int16"),
        (wide(parts={"peephole": halves, "projected": CELLS + 1}), "a projection that widens"),
        (wide(parts={"recurrent": each_gate(hybrid, CELLS)}, time_major=True), "diagonal"),
        (integer_lstm([], cell_scale=2**-11), "0 intermediates"),
        (narrow(time_major=True), "12 intermediates"),
        (narrow(normed=False), "no layer norm"),
        (basic(1e-4, state_scale=2**-12), "needs 2^-11"),
    ],
)
def test_refusals(case, reason):
    assert reason in refusal(case)
