"""Removes the integer variables that nothing reads but their own updates.

Keras 3 leaves one behind for each recurrent layer with dropout: a random seed, which it advances and never uses.

>>> model = with_counter(lambda x, count: op("NEG", x))
>>> operators(model)
['CALL_ONCE', 'VAR_HANDLE', 'READ_VARIABLE', 'ADD', 'ASSIGN_VARIABLE', 'NEG', 'VAR_HANDLE', 'ASSIGN_VARIABLE']
>>> operators(remove_idle_counters(model))
['NEG']
"""

from tflite2tf.analyses.effects import has_effects
from tflite2tf.ir import DType, Graph, Model, Node, Value
from tflite2tf.passes.dead_nodes import remove_dead_nodes


def remove_idle_counters(model: Model) -> Model:
    idle = _idle_assignments(model)
    if not idle:
        return model
    for graph in model.graphs:
        graph.nodes = [node for node in graph.nodes if node not in idle]
    remove_dead_nodes(model)
    for graph in model.graphs:
        graph.nodes = [node for node in graph.nodes if node.op != "CALL_ONCE" or node.graphs[0].nodes]
    return remove_dead_nodes(model)


def _idle_assignments(model: Model) -> set[Node]:
    """Walks back from all outputs and other effects. A variable's handle leads on to what is assigned to it."""
    assignments: dict[Value | None, list[Node]] = {}
    pending = [value for graph in model.graphs for value in graph.outputs]
    effects: dict[Graph, bool] = {}
    for node in model.nodes():
        if node.op == "ASSIGN_VARIABLE" and (dtype := node.input(1).dtype) and dtype.is_integer:
            assignments.setdefault(node.input(0).referent, []).append(node)
        elif has_effects(node, effects):
            pending += node.operands
    handles = (value for graph in model.graphs for value in graph.values() if value.dtype is DType.RESOURCE)
    if any(handle.referent is None for handle in handles):  # it might point to any variable
        return set()
    reached: set[Node] = set()
    while pending:
        value = pending.pop()
        for source in (value.producer, *assignments.pop(value.referent, ())):
            if source is not None and source not in reached:
                reached.add(source)
                pending += source.operands
    return {node for nodes in assignments.values() for node in nodes}
