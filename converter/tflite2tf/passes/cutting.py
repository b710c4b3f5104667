"""Keeps some signatures, and cuts them at named tensors.

>>> model = parse('''
... x = input float32[2]
... a = ABS(x)
... b = SIN(a)
... c = NEG(b)
... ''')
>>> operators(cut(model, inputs=["a"], outputs=["b"]))
['SIN']
"""

from collections.abc import Collection
from dataclasses import replace

from tflite2tf.analyses.effects import has_effects
from tflite2tf.errors import UsageError
from tflite2tf.ir import DType, Graph, Model, Node, Signature, Value
from tflite2tf.ops import traits_of
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.naming import unknown_name
from tflite2tf.text.quoting import quoted


def select_signatures(model: Model, keys: Collection[str]) -> Model:
    for key in keys:
        if key not in model.signatures:
            raise unknown_name("signature", key, model.signatures)
    model.signatures = {key: signature for key, signature in model.signatures.items() if key in keys}
    return remove_dead_nodes(model)


def cut(model: Model, inputs: Collection[str] = (), outputs: Collection[str] = ()) -> Model:
    """`outputs` replace the model's own. `inputs` join those of its own that are still needed.

    A name is a tensor's, or one that a signature gives. Signatures that have none of `outputs` are dropped.
    """
    tables = {key: _names(signature) for key, signature in model.signatures.items()}
    for name in (*inputs, *outputs):
        matches = [table[name] for table in tables.values() if name in table]
        if not matches:
            raise unknown_name("tensor", name, (known for table in tables.values() for known in table))
        if any(len(values) > 1 for values in matches):
            raise UsageError(
                f"several tensors are named {quoted(name)}; pass the number that `inspect --graph` shows, as in %10"
            )
        if any(values[0].dtype and values[0].dtype.is_handle for values in matches):
            raise UsageError(f"{quoted(name)} is a handle, and holds no data to cut at")
    for key, table in tables.items():
        new_inputs, new_outputs = (
            {name: table[name][0] for name in names if name in table} for names in (inputs, outputs)
        )
        if outputs and not new_outputs:
            del model.signatures[key]
        else:
            _move_ends(model.signatures[key], new_inputs, new_outputs)
    _drop_what_is_cut_off(model)
    for name in inputs:
        if not any(name in signature.inputs for signature in model.signatures.values()):
            raise UsageError(f"no output depends on {quoted(name)}")
    return remove_dead_nodes(model)


def _names(signature: Signature) -> dict[str, list[Value]]:
    table: dict[str, list[Value]] = {}
    for value in signature.graph.values():
        if value not in signature.graph.variables and not (value.origin and value.origin.subgraph < 0):
            table.setdefault(value.name, []).append(value)
    return table | {name: [value] for name, value in (signature.inputs | signature.outputs).items()}


def _move_ends(signature: Signature, inputs: dict[str, Value], outputs: dict[str, Value]) -> None:
    graph = signature.graph
    if outputs:
        signature.outputs, graph.outputs = outputs, list(dict.fromkeys(outputs.values()))
    fed = {
        value: value if value in graph.inputs else replace(value, producer=None, contents=None)
        for value in inputs.values()
    }
    graph.inputs += [new for old, new in fed.items() if new is not old]
    signature.inputs = {name: value for name, value in signature.inputs.items() if value not in fed}
    signature.inputs |= {name: fed[value] for name, value in inputs.items()}
    for old, new in fed.items():
        graph.replace(old, new)
    # Without a list of signatures, a file would name its ends after their tensors.
    signature.is_implicit &= all(name == value.name for name, value in (inputs | outputs).items())


def _drop_what_is_cut_off(model: Model) -> None:
    """Unlike dead code, that includes unknown operators, and the updates of state that nothing reads any more."""
    graphs = {signature.graph: set(signature.graph.outputs) for signature in model.signatures.values()}
    state: set[Value] = set()
    while True:
        known = len(state)
        kept = {graph: _needed_nodes(graph, needed, state) for graph, needed in graphs.items()}
        if len(state) == known:
            break
    for signature in model.signatures.values():
        graph = signature.graph
        graph.nodes, graph.inputs = kept[graph], [value for value in graph.inputs if value in graphs[graph]]
        signature.inputs = {name: value for name, value in signature.inputs.items() if value in graph.inputs}


def _needed_nodes(graph: Graph, needed: set[Value], state: set[Value]) -> list[Node]:
    kept = []
    for node in reversed(graph.nodes):
        stores = [node.input(0).referent] if traits_of(node).writes_resource else []
        stores += [value.referent for value in node.outputs if value.dtype is not DType.RESOURCE]
        may_store = bool(state and node.graphs and has_effects(node, {}))
        if may_store or not needed.isdisjoint(node.outputs) or not state.isdisjoint(stores):
            kept.append(node)
            needed.update(node.operands)
            inner = (n for g in node.graphs for callee in g.reachable() for n in callee.nodes if node.op != "CALL_ONCE")
            state.update(
                v.referent for n in (node, *inner) for v in n.operands if v.referent and v.dtype is DType.RESOURCE
            )
            state.update(value for value in node.operands if value in graph.variables)
    return kept[::-1]
