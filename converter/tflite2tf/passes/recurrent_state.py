"""Makes the fused recurrent operators give their new states as outputs, so that nothing is updated in place.

>>> model = parse('''
... x = input float32[1,2]
... state = input float32[1,1]
... y = RNN(x, [[1.0, 2.0]], [[3.0]], [4.0], state)
... return y, state
... ''')
>>> expose_recurrent_state(model).graphs[0].outputs
[Value("y": float32[1,1]), Value("state/next": float32[1,1])]
"""

from tflite2tf.ir import Graph, Model, Value
from tflite2tf.ops import definition_of
from tflite2tf.passes.rewriting.nodes import uncompared


def expose_recurrent_state(model: Model) -> Model:
    """The new outputs come last, in the order of the operands. Where the state is a variable, it is their `referent`.

    What read a state after the operator had updated it now reads the new output.
    """
    for graph in model.graphs:
        _expose(graph)
    return model


def _expose(graph: Graph) -> None:
    variables = set(graph.variables)
    latest: dict[Value, Value] = {}
    for node in graph.nodes:
        definition = definition_of(node)
        states = [node.input(index) for index in definition.updates] if definition else []
        node.inputs = [value and latest.get(value, value) for value in node.inputs]
        for state in states:
            new = Value(f"{state.name}/next", state.dtype, state.shape, state.quantization)
            new.origin = uncompared(state.origin)
            new.referent = state if state in variables else state.referent
            node.outputs.append(new)
            node.gives_states = True
            if state.constant is None:
                latest[state] = new
    for state, new in latest.items():
        graph.replace_output(state, new)
