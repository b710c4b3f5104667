"""Computes the type of every op output, and follows each resource handle to what it points to.

>>> model = parse('''
... x = input float32[2,3]
... size = SHAPE(x, out_type=int64)
... big = GREATER(x, x)
... ''')
>>> [str(value.dtype) for value in propagate_dtypes(model).graphs[0].outputs]
['int64', 'bool']
"""

from collections.abc import Hashable

from tflite2tf.errors import ShapeError
from tflite2tf.ir import DType, Model, Node, Value
from tflite2tf.ops import OpDef
from tflite2tf.passes.propagation import Propagation
from tflite2tf.text.quoting import quoted


def propagate_dtypes(model: Model) -> Model:
    """Fills in every output's type from the inputs, constants and options. Unknown operators keep the file's."""
    return _DTypes(model).run()


class _DTypes(Propagation):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._resources: dict[Hashable, Value] = {}

    def infer(self, node: Node, definition: OpDef | None) -> None:
        if node.op == "Const":
            node.output.dtype = node.options.dtype
            return
        if definition is None:
            for value in node.outputs:
                value.dtype = value.dtype or (value.origin.dtype if value.origin else None)
            return
        if definition.traits.opens_resource:
            self._link(node)
        elif node.op == "READ_VARIABLE":
            _assume_declared(node.input(0).referent, node.output)
        dtypes = definition.dtype(node)
        for index, dtype in enumerate([dtypes] if dtypes is None or isinstance(dtypes, DType) else dtypes):
            node.outputs[index].dtype = dtype
            if dtype is DType.RESOURCE and definition.calls:
                node.outputs[index].referent = _returned_referent(node, index)

    def flow(self, source: Value, target: Value, is_first: bool) -> bool:
        if not is_first and None not in (source.dtype, target.dtype) and source.dtype != target.dtype:
            raise ShapeError(f"{quoted(target.name)} is given both {target.dtype} and {source.dtype}")
        before = target.dtype, target.referent
        target.dtype = source.dtype or target.dtype
        if source.dtype is DType.RESOURCE:  # a handle that may point to two things is not followed
            target.referent = source.referent if is_first or source.referent is target.referent else None
        return before != (target.dtype, target.referent)

    def store(self, source: Value, variable: Value, is_first: bool) -> bool:
        if is_first:
            variable.quantization = source.quantization
        return super().store(source, variable, is_first)

    def _link(self, node: Node) -> None:
        """Handles with the same names, or the same table id, share one resource across all subgraphs."""
        is_table = node.op == "HASHTABLE"
        key = node.options.table_id if is_table else node.options
        name = f"table_{key}" if is_table else node.options.shared_name or node.output.name
        node.output.referent = self._resources.setdefault(key, node.output.referent or Value(name))


def _assume_declared(variable: Value | None, read: Value) -> None:
    """Until an assignment is met, a variable is what the file says that reading it gives."""
    if variable is not None and variable.dtype is None and read.origin is not None:
        variable.dtype, variable.shape, variable.quantization = read.origin.dtype, read.origin.shape, read.quantization


def _returned_referent(node: Node, index: int) -> Value | None:
    sources = [node.graphs[1].inputs] if node.op == "WHILE" else [graph.outputs for graph in node.graphs]
    referents = {values[index].referent for values in sources}
    return referents.pop() if len(referents) == 1 else None
