"""Nodes and tensors, and the graph or function that new ones go into."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, Constant, Dim, DType, Shape
from tflite2tf.limits import DATA_BYTES, READ_BYTES, TENSORFLOW_NODES
from tflite2tf.lowering.builder.op_specs import BYTE_TYPES, ArgSpec, OpSpec, op_spec
from tflite2tf.lowering.builder.output_shapes import default_shape


class Primitive:
    """One node of the graph."""

    __slots__ = (
        "attrs",
        "control",
        "inputs",
        "is_frozen",
        "is_labelled",
        "is_parameter",
        "label",
        "name",
        "op",
        "outputs",
        "scope",
        "weight",
    )

    def __init__(self, scope: Scope, op: str, inputs: list[Tensor], attrs: dict[str, Any]) -> None:
        self.scope = scope
        self.op = op
        self.inputs = inputs
        self.attrs = attrs
        self.control: Sequence[Primitive] = ()
        self.outputs: list[Tensor] = []
        self.label = scope.label  # its own name if `is_labelled`, else that of the result which it works toward
        self.is_labelled = False
        self.name = ""  # legal and unique; given last
        self.weight = False  # a constant of the model that is stored once, whoever uses it
        self.is_parameter = False  # a weight that training may change
        self.is_frozen = False  # a parameter that is a fixed table, and is trained only on request

    def set_label(self, label: str) -> None:
        self.label, self.is_labelled = label, True


def _operator(op: str, *, reflected: bool = False) -> Callable[[Any, Any], Tensor]:
    def apply(self: Tensor, other: Any) -> Tensor:
        return current().add(op, (other, self) if reflected else (self, other), {}).outputs[0]

    return apply


class Tensor:
    """One output of a node. Python's operators add nodes, and a number takes the type of the tensor beside it."""

    __slots__ = ("constant", "dtype", "index", "node", "shape")
    __array_ufunc__ = None  # makes NumPy defer to the reflected operators

    def __init__(self, node: Primitive, index: int, dtype: DType, shape: Shape = None) -> None:
        self.node = node
        self.index = index
        self.dtype = dtype
        self.shape = shape
        self.constant: Constant | None = None

    @property
    def name(self) -> str:
        return f"{self.node.name}:{self.index}"

    @property
    def dims(self) -> tuple[Dim, ...]:
        """The shape, for a lowering that cannot do without the rank."""
        if self.shape is None:
            raise UnsupportedError("the rank of an operand is unknown; give the inputs' shapes with --input-shape")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    def known(self) -> Array | None:
        if self.constant is None:
            return None
        self.node.scope.budgets.read_bytes.spend(self.constant.size * self.dtype.numpy.itemsize)
        return self.constant.numpy()

    __add__ = _operator("AddV2")
    __radd__ = _operator("AddV2", reflected=True)
    __sub__ = _operator("Sub")
    __rsub__ = _operator("Sub", reflected=True)
    __mul__ = _operator("Mul")
    __rmul__ = _operator("Mul", reflected=True)
    __truediv__ = _operator("RealDiv")
    __rtruediv__ = _operator("RealDiv", reflected=True)
    __floordiv__ = _operator("FloorDiv")
    __rfloordiv__ = _operator("FloorDiv", reflected=True)
    __mod__ = _operator("FloorMod")
    __rmod__ = _operator("FloorMod", reflected=True)
    __lshift__ = _operator("LeftShift")
    __rlshift__ = _operator("LeftShift", reflected=True)
    __rshift__ = _operator("RightShift")
    __rrshift__ = _operator("RightShift", reflected=True)
    __lt__ = _operator("Less")
    __le__ = _operator("LessEqual")
    __gt__ = _operator("Greater")
    __ge__ = _operator("GreaterEqual")

    def __and__(self, other: Any) -> Tensor:
        return current().add("LogicalAnd" if self.dtype is DType.BOOL else "BitwiseAnd", (self, other), {}).outputs[0]

    def __or__(self, other: Any) -> Tensor:
        return current().add("LogicalOr" if self.dtype is DType.BOOL else "BitwiseOr", (self, other), {}).outputs[0]

    def __neg__(self) -> Tensor:
        return current().add("Neg", (self,), {}).outputs[0]

    def __invert__(self) -> Tensor:
        return current().add("LogicalNot" if self.dtype is DType.BOOL else "Invert", (self,), {}).outputs[0]


class Function(NamedTuple):
    name: str
    scope: Scope
    arguments: list[Tensor]
    results: list[Tensor]


class Budgets:
    """What building one graph, with its functions, may cost."""

    def __init__(self, file_bytes: int | None) -> None:
        self.nodes = TENSORFLOW_NODES.budget(file_bytes)
        self.literal_bytes = DATA_BYTES.budget(file_bytes)
        self.read_bytes = READ_BYTES.budget(file_bytes)


class Scope:
    """The top-level graph, or the body of a function inside it."""

    def __init__(self, parent: Scope | None = None, file_bytes: int | None = None) -> None:
        self.budgets: Budgets = parent.budgets if parent else Budgets(file_bytes)
        self.parent = parent
        self.root: Scope = parent.root if parent else self
        self.nodes: list[Primitive] = []
        self.label: str = parent.label if parent else ""
        self.captures: dict[Tensor, Tensor] = {}  # from an enclosing scope's tensor to the argument that brings it in
        self.functions: list[Function] = parent.functions if parent else []
        self.is_stateful = False
        self.assumed: list[tuple[Tensor, int]] = parent.assumed if parent else []  # sizes that were taken as numbers
        self.shared: dict[Any, Tensor] = {}  # nodes that are emitted once, however often they are asked for

    @contextmanager
    def entered(self) -> Iterator[Scope]:
        token = _CURRENT.set(self)
        try:
            yield self
        finally:
            _CURRENT.reset(token)

    def argument(self, dtype: DType, shape: Shape) -> Tensor:
        node = Primitive(self, "_Arg", [], {})
        node.outputs.append(Tensor(node, 0, dtype, shape))
        return node.outputs[0]

    def constant(self, constant: Constant) -> Tensor:
        """A new Const node."""
        dtype = BYTE_TYPES.get(constant.dtype, constant.dtype)
        node = Primitive(self, "Const", [], {"dtype": dtype, "value": constant})
        tensor = Tensor(node, 0, dtype, constant.shape)
        tensor.constant = constant
        node.outputs.append(tensor)
        self.nodes.append(node)
        return tensor

    def literal(self, data: Any, dtype: DType | None = None) -> Tensor:
        """A constant from numbers or an array. Python's numbers are int32 or float32 unless told otherwise."""
        if dtype is None and not isinstance(data, np.ndarray | np.generic):
            dtype = {"i": DType.INT32, "f": DType.FLOAT32}.get(np.asarray(data).dtype.kind)
        try:
            constant = Constant.of(data, dtype)
        except OverflowError as error:
            raise UnsupportedError(f"a size or a setting does not fit TensorFlow's {dtype}") from error
        if not constant.is_small or constant.dtype is DType.STRING:
            self.budgets.literal_bytes.spend(constant.numpy().nbytes)
            return self.constant(constant)
        key = (constant.dtype, constant.shape, constant.numpy().tobytes())
        if key not in self.shared:
            self.shared[key] = self.constant(constant)
        return self.shared[key]

    def local(self, tensor: Tensor) -> Tensor:
        """The tensor as this scope can use it."""
        if tensor.node.scope is self:
            return tensor
        if tensor.constant and tensor.constant.is_small and tensor.node.op == "Const" and not tensor.node.weight:
            return self.literal(tensor.constant.numpy())  # shape inference and XLA must see it as a constant
        if tensor not in self.captures:
            assert self.parent is not None, "a tensor has escaped from its function"
            self.captures[tensor] = self.argument(tensor.dtype, tensor.shape)
        return self.captures[tensor]

    def add(self, op: str, inputs: Sequence[Any], attrs: dict[str, Any]) -> Primitive:
        """Adds a node, with one entry of `inputs` for each argument of the op. Type and count attrs are inferred."""
        spec = op_spec(op)
        if len(inputs) != len(spec.inputs):
            raise TypeError(f"{op} takes {len(spec.inputs)} inputs, but got {len(inputs)}")
        groups = [
            given if arg.number_attr or arg.type_list_attr else (given,) for arg, given in zip(spec.inputs, inputs)
        ]
        for arg, group in zip(spec.inputs, groups):
            for given in group:
                if arg.type_attr and isinstance(given, Tensor):
                    attrs.setdefault(arg.type_attr, given.dtype)
        tensors = [tensor for arg, group in zip(spec.inputs, groups) for tensor in self._bind(spec, arg, group, attrs)]
        for attr, dtype in spec.default_types.items():
            attrs.setdefault(attr, dtype)
        _check_attrs(spec, attrs)
        node = Primitive(self, op, tensors, attrs)
        shape = default_shape(op, [tensor.shape for tensor in tensors])
        for arg in spec.outputs:
            node.outputs += [Tensor(node, len(node.outputs) + i, t, shape) for i, t in enumerate(arg_types(arg, attrs))]
        self.is_stateful |= spec.is_stateful
        self.budgets.nodes.spend(1)
        self.nodes.append(node)
        return node

    def _bind(self, spec: OpSpec, arg: ArgSpec, group: Sequence[Any], attrs: dict[str, Any]) -> list[Tensor]:
        tensors = []
        for given in group:
            wanted = arg.dtype or attrs.get(arg.type_attr)
            tensor = self.local(given) if isinstance(given, Tensor) else self.literal(given, wanted)
            if wanted is not None and tensor.dtype is not wanted:
                raise UnsupportedError(f"TensorFlow's {spec.name} needs {wanted} for {arg.name}, not {tensor.dtype}")
            if arg.type_attr:
                attrs[arg.type_attr] = tensor.dtype
            tensors.append(tensor)
        if arg.number_attr:
            attrs[arg.number_attr] = len(tensors)
        if arg.type_list_attr:
            attrs[arg.type_list_attr] = [tensor.dtype for tensor in tensors]
        return tensors


def arg_types(arg: ArgSpec, attrs: dict[str, Any]) -> list[DType]:
    if arg.type_list_attr:
        return list(attrs[arg.type_list_attr])
    count: int = attrs[arg.number_attr] if arg.number_attr else 1
    return [arg.dtype or attrs[arg.type_attr]] * count


def _check_attrs(spec: OpSpec, attrs: dict[str, Any]) -> None:
    if wrong := (spec.required_attrs - attrs.keys()) or (attrs.keys() - spec.attr_types.keys()):
        raise TypeError(f"{spec.name} has missing or unknown attrs: {sorted(wrong)}")
    for attr in spec.allowed_types:
        if attr in attrs and not spec.accepts(attr, attrs[attr]):
            raise UnsupportedError(f"TensorFlow's {spec.name} has no CPU kernel for {attrs[attr]}")


_CURRENT: ContextVar[Scope] = ContextVar("scope")


def current() -> Scope:
    return _CURRENT.get()
