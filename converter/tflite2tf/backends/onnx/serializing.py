"""A program as a GraphProto: only the nodes that the outputs need, with names, and constants as initializers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper

from tflite2tf.backends.onnx.files import Weight
from tflite2tf.backends.onnx.graph.nodes import ABSENT, Subgraph, subgraphs_of
from tflite2tf.backends.onnx.graph.protos import attribute_value, describe_tensor, type_code, type_proto
from tflite2tf.backends.onnx.graph.schemas import LOWEST_OPSET, lowest_opset
from tflite2tf.backends.onnx.half_floats import as_float16
from tflite2tf.backends.onnx.program import Program
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Shape, Signature, Symbol, Value
from tflite2tf.lowering.builder.scope import Primitive, Scope, Tensor
from tflite2tf.text.names import legal_name
from tflite2tf.text.quoting import quoted

_PACKED = {DType.INT4: DType.INT4, DType.UINT4: DType.UINT4, DType.INT2: DType.INT4}  # int2 would need opset 25
_SUB_BYTE_OPSET = 21


def live_nodes(outputs: Iterable[Tensor]) -> set[Primitive]:
    """Those of subgraphs too."""
    found: set[Primitive] = set()
    pending = [x.node for x in outputs]
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += (x.node for x in node.inputs if x is not ABSENT)
            pending += (x.node for graph in subgraphs_of(node) for x in graph.outputs)
    return found


def _fold_layouts(program: Program) -> None:
    """Stores a constant transposed, reshaped or packed if that is its only use. One with more is still stored once."""
    live = live_nodes(program.outputs.values())
    uses = Counter(x for node in live for x in node.inputs)

    def fold(node: Primitive) -> None:
        is_packing = node.op == "Cast" and node.outputs[0].dtype is DType.INT4
        if not is_packing and node.op not in ("Transpose", "Reshape"):
            return
        source = node.inputs[0]
        if constant := source.constant if is_packing else node.outputs[0].constant:
            fold(source.node)
            if source.node.op == "Const" and (uses[source] == 1 or constant.is_small):
                node.op, node.inputs, node.attrs = "Const", [], {"value": constant}
                node.label, node.is_labelled = source.node.label, source.node.is_labelled

    for node in live:
        fold(node)


class Serialized:
    """Fills a graph, but for its initializers, which are left in `weights`.

    With `halves`, a weight is stored as float16 if that holds it exactly.
    """

    def __init__(self, program: Program, signature: Signature, graph: GraphProto, halves: bool = False) -> None:
        _fold_layouts(program)
        self._halves = halves
        self.live = live_nodes(program.outputs.values())
        self.opset = LOWEST_OPSET
        self.names: dict[Tensor, str] = {ABSENT: ""}
        self.weights: list[Weight] = []
        self._root, self._taken = graph, Counter[str]()
        self._literals: dict[object, str] = {}
        self._axis_names: dict[Symbol, str] = {}
        values = signature.inputs | signature.state_inputs, signature.outputs | signature.state_outputs
        for name, x in program.inputs.items():
            self.names[x] = self._unused(name)
        for name, x in program.outputs.items():
            self.names[x] = self._unused(f"next_{name}" if name in signature.state_outputs else name)
        graph.name = legal_name(signature.key)
        for infos, ends, known in zip((graph.input, graph.output), (program.inputs, program.outputs), values):
            for name, x in ends.items():
                infos.add(name=self.names[x], type=type_proto(x.dtype, self._named_axes(x, known[name])))
        self._add_nodes(program.scope, graph)

    def _unused(self, label: str) -> str:
        name = base = legal_name(label)
        while self._taken[name]:
            name = f"{base}_{self._taken[base]}"
            self._taken[base] += 1
        self._taken[name] = 1
        return name

    def _named_axes(self, x: Tensor, value: Value) -> Shape:
        """ONNX insists on the rank of an input or an output. Where inference has none, the file's serves."""
        shape, name = x.shape, self.names[x]
        if shape is None:
            if value.origin is None or (value.origin.shape is None and not value.producer):
                raise UnsupportedError(
                    f"the rank of {quoted(name)} is unknown; give the inputs' shapes with --input-shape"
                )
            shape = (None,) * len(value.origin.default_shape)
        sizes = list(shape)
        for axis, size in enumerate(shape):
            if not isinstance(size, int):
                is_batch = axis == 0 and not value.producer and "batch" not in self._axis_names.values()
                own = "batch" if is_batch and size else f"{name}_axis_{axis}"
                sizes[axis] = Symbol.named(self._axis_names.setdefault(size, own) if size else own)
        return tuple(sizes)

    def _add_nodes(self, scope: Scope, graph: GraphProto) -> None:
        for node in (node for node in scope.nodes if node in self.live):
            if node.op == "Const":
                self._add_constant(node)
            else:
                self._add_node(node, graph.node.add())

    def _add_constant(self, node: Primitive) -> None:
        """All go into the main graph, which subgraphs can read."""
        constant, x = node.attrs["value"], node.outputs[0]
        is_literal = constant.is_small and x.dtype is not DType.STRING
        key = (x.dtype, constant.shape, constant.numpy().tobytes()) if is_literal else node
        if key not in self._literals:
            name = self._literals[key] = self._unused(node.label if node.is_labelled else f"{node.label}/constant")
            stored = x.dtype if is_literal else _PACKED.get(constant.dtype, x.dtype)
            if self._halves and (half := as_float16(constant)):
                constant, stored = half, DType.FLOAT16
            tensor = TensorProto(name=name if stored is x.dtype else self._unused(f"{name}/{stored}"))
            describe_tensor(tensor, constant.shape, stored)
            self.weights.append(Weight(tensor, constant, stored))
            if stored is not x.dtype:
                self._root.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=type_code(x.dtype)))
            if stored.bits < 8:
                self.opset = max(self.opset, _SUB_BYTE_OPSET)
        self.names[x] = self._literals[key]

    def _add_node(self, node: Primitive, proto: NodeProto) -> None:
        dtypes = tuple(None if x is ABSENT else x.dtype for x in node.inputs)
        self.opset = max(self.opset, lowest_opset(node.op, dtypes, tuple(node.attrs)))
        if node.op == "Cast":  # its result may be of a newer type
            self.opset = max(self.opset, lowest_opset(node.op, (node.outputs[0].dtype,), ()))
        for x in (x for x in node.outputs if x not in self.names):
            self.names[x] = self._unused(node.label if node.is_labelled else f"{node.label}/{node.op}")
        proto.op_type, proto.name = node.op, self.names[node.outputs[0]]
        proto.input.extend(self.names[x] for x in node.inputs)
        proto.output.extend(self.names[x] for x in node.outputs)
        for key, value in sorted(node.attrs.items()):
            plain = (
                self._subgraph(value, f"{proto.name}/{key}") if isinstance(value, Subgraph) else attribute_value(value)
            )
            proto.attribute.append(helper.make_attribute(key, plain))

    def _subgraph(self, subgraph: Subgraph, name: str) -> GraphProto:
        graph = GraphProto(name=name)
        self.names.update((x, self._unused(f"{name}/input")) for x in subgraph.inputs)
        self._add_nodes(subgraph.scope, graph)
        for infos, ends in ((graph.input, subgraph.inputs), (graph.output, subgraph.outputs)):
            for x in ends:
                infos.add(name=self.names[x], type=_inner_type(x))
        return graph


def _inner_type(x: Tensor) -> TypeProto | None:
    """That of a sequence is left to inference."""
    shape = x.shape and tuple(size if isinstance(size, int) else None for size in x.shape)
    return None if x.dtype is DType.VARIANT else type_proto(x.dtype, shape)
