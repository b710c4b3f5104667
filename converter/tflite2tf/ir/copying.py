"""Copying a model's structure, without recursion and without its weights."""

from dataclasses import replace

from tflite2tf.ir.graph import Graph, Value
from tflite2tf.ir.model import Model


def copy_model(model: Model) -> Model:
    graphs = {graph: replace(graph, nodes=[]) for graph in model.graphs}
    values: dict[Value, Value] = {}

    def copied(value: Value) -> Value:
        if value not in values:
            values[value] = replace(value, referent=value.referent and copied(value.referent))
        return values[value]

    for original, graph in graphs.items():
        graph.inputs = list(map(copied, graph.inputs))
        graph.outputs = list(map(copied, graph.outputs))
        graph.variables = list(map(copied, graph.variables))
        graph.nodes = [
            replace(
                node,
                inputs=[value and copied(value) for value in node.inputs],
                outputs=list(map(copied, node.outputs)),
                graphs=tuple(graphs[callee] for callee in node.graphs),
            )
            for node in original.nodes
        ]
    signatures = {
        key: replace(
            signature,
            graph=graphs[signature.graph],
            inputs={name: copied(value) for name, value in signature.inputs.items()},
            outputs={name: copied(value) for name, value in signature.outputs.items()},
        )
        for key, signature in model.signatures.items()
    }
    return replace(
        model,
        graphs=list(graphs.values()),
        signatures=signatures,
        metadata=dict(model.metadata),
        warnings=list(model.warnings),
        notes=list(model.notes),
    )


def copy_graph(graph: Graph) -> Graph:
    """One graph, which still calls the same subgraphs and shares its state with the original."""
    values = {value: value if value in graph.variables else replace(value) for value in graph.values()}
    nodes = [
        replace(node, inputs=[v and values[v] for v in node.inputs], outputs=[values[v] for v in node.outputs])
        for node in graph.nodes
    ]
    inputs, outputs = ([values[value] for value in ends] for ends in (graph.inputs, graph.outputs))
    return replace(graph, inputs=inputs, outputs=outputs, nodes=nodes, variables=list(graph.variables))
