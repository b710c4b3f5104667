"""Builds the loops that TFLiteConverter makes of recurrent layers, and near misses of them.

A cell is a function from one step and the states to the new states.
"""

from tests.support.models import Subgraph, constant, feed, given, op, result
from tests.support.recurrent import BATCH, CELLS, STEPS, WIDTH, floats, lstm, lstm_parameters

ZEROS = [[0.0] * CELLS] * BATCH


def add(a, b, activation="NONE"):
    return op("ADD", a, b, fused_activation_function=activation)


def mul(a, b):
    return op("MUL", a, b, table="MulOptions")


def one_minus(x):
    return op("SUB", 1.0, x, table="SubOptions")


def sigmoid(x):
    return op("LOGISTIC", x)


def tanh(x):
    return op("TANH", x)


def dense(x, gates=1, bias=False, width=None):
    weights, biases = floats(gates * CELLS, width or x.shape[-1]), floats(gates * CELLS) if bias else None
    return op("FULLY_CONNECTED", x, weights, biases, table="FullyConnectedOptions")


def split(x, count):
    return op("SPLIT", 1, x, out=count, num_splits=count)


def swapped(x):
    return op("TRANSPOSE", x, [1, 0, 2])


def simple_cell(x, state):
    return [tanh(add(dense(x, bias=True), dense(state)))]


def spliced(buffer, time, item):
    place, next_place = (op("RESHAPE", index, [1]) for index in (time, add(time, 1)))
    before = op("SLICE", buffer, [0, 0, 0], op("CONCATENATION", place, [-1, -1], axis=0))
    after = op("SLICE", buffer, op("CONCATENATION", next_place, [0, 0], axis=0), [-1, -1, -1])
    return op("CONCATENATION", before, op("EXPAND_DIMS", item, 0), after, axis=0)


def updated(buffer, time, item):
    corner = op("PACK", time, 0, 0, values_count=3)
    return op("DYNAMIC_UPDATE_SLICE", buffer, op("RESHAPE", item, [1, BATCH, CELLS]), corner)


def loop(
    cell, sequence=None, initial=(ZEROS,), *, store=updated, turns=STEPS, slots=STEPS, start=0, read=None, fixed=()
):
    """The WHILE's outputs: the counter, what was stored, the sequence, then the states.

    The cell gets the `fixed` tensors after the states.
    """
    sequence = sequence or swapped(feed(BATCH, STEPS, WIDTH))
    shapes = [(slots, BATCH, CELLS), (STEPS, BATCH, WIDTH), *[(BATCH, CELLS)] * len(initial)]
    shapes += [tensor.shape for tensor in fixed]
    tested, (time, buffer, steps, *states) = ([given(0), *(feed(*shape) for shape in shapes)] for _ in range(2))
    new = cell(op("GATHER", steps, read(time) if read else time, out=result(shape=(BATCH, WIDTH)), axis=0), *states)
    return op(
        "WHILE",
        start,
        constant([ZEROS] * slots),
        sequence,
        *initial,
        *fixed,
        out=[result("int32"), *(result(shape=shape) for shape in shapes)],
        cond_subgraph_index=Subgraph([op("LESS", tested[0], turns)], tested),
        body_subgraph_index=Subgraph(
            [add(time, 1), store(buffer, time, new[0]), steps, *new, *states[len(new) :]],
            [time, buffer, steps, *states],
        ),
    )


def layer(cell, **details):
    """The sequence of results, with the batch first."""
    return swapped(loop(cell, **details)[1])


def fused_lstm(**options):
    return lstm(lstm_parameters(), **{"time_major": False, **options})


def with_counter(outputs):
    """`outputs` gets an input and the count of earlier calls."""

    def handle():
        return op("VAR_HANDLE", out="resource", shared_name="count", container="")

    initializer = Subgraph([], effects=[op("ASSIGN_VARIABLE", handle(), [7], out=[])])
    start, resource = op("CALL_ONCE", out=[], init_subgraph_index=initializer), handle()
    count = op("READ_VARIABLE", resource, out=result("int32", (1,)))
    advance = op("ASSIGN_VARIABLE", resource, add(count, [1]), out=[])
    return Subgraph([outputs(feed(2), count)], effects=[start, advance])
