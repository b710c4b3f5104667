"""One graph as a subgraph's tensors and operators."""

from copy import copy
from typing import Any

from tflite2tf.backends.tflite.block_scales import scale_tensors, store_new_scales, with_moved_scales
from tflite2tf.backends.tflite.options import write_options
from tflite2tf.backends.tflite.tables import Tables
from tflite2tf.backends.tflite.tensors import Keeping, fixed_sizes, tensor_table
from tflite2tf.ir import Graph, Model, Node, Value
from tflite2tf_schema.tflite import bindings, items


class SubgraphWriter:
    def __init__(self, graph: Graph, tables: Tables, keeping: Keeping) -> None:
        self._tables = tables
        self._keeping = keeping
        self.table = copy(graph.file_table) if graph.file_table else bindings.SubGraphT(name=graph.name or None)
        tensors = list(self.table.tensors or ())
        places = self._place_values(graph, tensors)
        store_new_scales(tensors, places, tables)

        needed = {*places.values(), *(index for node in graph.nodes for index in _scratch_operands(node).values())}
        needed.update([index for place in needed for index in scale_tensors(tensors[place])])
        kept = [place for place in range(len(tensors)) if keeping.keeps_all_tensors or place in needed]
        self._new_index = {place: index for index, place in enumerate(kept)}
        self.indices = {value: self._new_index[place] for value, place in places.items()}

        self.table.tensors = [with_moved_scales(tensors[place], self._new_index) for place in kept]
        self.table.inputs = [self.indices[value] for value in graph.inputs]
        self.table.outputs = [self.indices[value] for value in graph.outputs]
        self.table.operators = [self._operator(node) for node in graph.nodes if node.op != "Const"]

    def _place_values(self, graph: Graph, tensors: list[Any]) -> dict[Value, int]:
        """Puts each value in the place of the tensor that it came from, or else at the end. Returns the places."""
        free = {tensor: place for place, tensor in enumerate(tensors)}
        implied = {node.input(1) for node in graph.nodes if self._has_implied_shape(node)}
        intermediates = (value for node in graph.nodes for value in node.intermediates)
        values = [value for value in (*graph.values(), *intermediates) if value not in implied]
        variables = set(graph.variables)
        numbered = {value: value.tensor_index for value in values if self._is_numbered(value)}
        while len(tensors) <= max(numbered.values(), default=-1):
            tensors.append(bindings.TensorT())

        places: dict[Value, int] = {}
        for value in values:
            origin = value.origin
            if value.referent is not None and value.referent in variables:
                places[value] = places[value.referent]
                continue
            if value in numbered:
                places[value] = numbered[value]
            elif origin and origin.subgraph >= 0 and origin.file_table in free:
                places[value] = free[origin.file_table]
                # A file may write a tensor twice, but a second form that a pass has made needs one of its own.
                if not self._keeping.keeps_all_tensors:
                    del free[origin.file_table]
            else:
                places[value] = len(tensors)
                tensors.append(None)
            tensors[places[value]] = tensor_table(value, value in variables, self._tables, self._keeping)
        return places

    def _is_numbered(self, value: Value) -> bool:
        """Tells whether it is a new tensor whose index the caller has chosen."""
        origin = value.origin
        return self._keeping.in_place and origin is not None and origin.subgraph >= 0 and origin.file_table is None

    def _has_implied_shape(self, node: Node) -> bool:
        """Tells whether it is a RESHAPE whose second operand the importer made, and that is written without it."""
        if node.implied_operand is None or node.file_table is None or node.options is not node.imported_options:
            return False
        if node.input(1).constant is not node.implied_operand:
            return False
        return self._keeping.in_place or len(node.file_table.inputs) == 1

    def _operator(self, node: Node) -> Any:
        operator = copy(node.file_table) if node.file_table else bindings.OperatorT()
        operator.opcodeIndex = self._tables.code(node)
        if self._has_implied_shape(node):
            operator.inputs = [self.indices[node.input(0)], *items(operator.inputs)[1:]]
        else:
            operator.inputs = [-1 if value is None else self.indices[value] for value in node.inputs]
        for position, index in _scratch_operands(node).items():
            operator.inputs[position] = self._new_index[index]
        operator.outputs = [self.indices[value] for value in node.outputs]
        operator.intermediates = [self.indices[value] for value in node.intermediates] or None
        write_options(operator, node, [self._tables.graph_indices[graph] for graph in node.graphs])
        return operator


def _scratch_operands(node: Node) -> dict[int, int]:
    """Returns the tensors, by position, that a compiled operator has as its memory. The op graph lacks them."""
    if node.op != "CUSTOM" or node.file_table is None:
        return {}
    operands = enumerate(zip(node.inputs, items(node.file_table.inputs)))
    return {position: index for position, (value, index) in operands if value is None and index >= 0}


def is_as_read(model: Model) -> bool:
    """Tells whether it has the file's operators, constants and inputs, so that the file's tensors still hold."""
    for graph in model.graphs:
        operators = [node.file_table for node in graph.nodes if node.op != "Const"]
        inputs = tuple(value.origin and value.origin.tensor for value in graph.inputs)
        if graph.origin is None or operators != items(graph.file_table.operators) or inputs != graph.origin.inputs:
            return False
    implied = {node.implied_operand for node in model.nodes()}
    if any(node.op == "Const" and not node.output.origin and node.options not in implied for node in model.nodes()):
        return False
    edited = (node for node in model.nodes() if node.op != "Const" and node.options is not node.imported_options)
    if any(value.origin and fixed_sizes(value) != value.origin.shape for node in edited for value in node.outputs):
        return False
    return all(_is_fed_as_read(value) for signature in model.signatures.values() for value in signature.graph.inputs)


def _is_fed_as_read(value: Value) -> bool:
    origin = value.origin
    return origin is not None and not origin.batch and (value.dtype, fixed_sizes(value)) == (origin.dtype, origin.shape)
