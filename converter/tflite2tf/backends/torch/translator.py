"""Turns a graph of primitives into the statements of `forward`.

Images stay NCHW, because no transpose is written until something needs it. A convolution's result is `Held` in the
order that would make it NHWC. What works in any layout computes on it as it is, and is held in that order too:

    conv2d, to NHWC, relu, to NCHW, conv2d    is written as    conv2d, relu, conv2d
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.analyses.tensor_names import short_name, torch_scopes
from tflite2tf.backends.source import translator
from tflite2tf.backends.source.translator import length_of
from tflite2tf.backends.torch.members import ONE, buffer, parameter, parameter_label, rearranged
from tflite2tf.backends.torch.primitives.registry import TRANSLATIONS
from tflite2tf.backends.torch.reshapes import spelled_reshape
from tflite2tf.backends.torch.unsigned import computed_in_int64, lacks_kernel
from tflite2tf.backends.torch.vocabulary import attribute, cast, method, permute, torch, torch_type
from tflite2tf.codegen.expressions import Code, Variable, subscript
from tflite2tf.codegen.labels import Label
from tflite2tf.codegen.statements import Body
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, Constant, DType, Node, Shape
from tflite2tf.ir.axis_orders import (
    Operand,
    Order,
    channels_last_order,
    common_order,
    inverse,
    moves_only_unit_axes,
    permuted,
)
from tflite2tf.ir.dims import Dims
from tflite2tf.lowering.builder.scope import Primitive, Tensor


class Held(NamedTuple):
    """A tensor that is `code.permute(order)`."""

    code: Code
    order: tuple[int, ...]


class ZeroPadding(NamedTuple):
    """What a variable was padded from, so that a convolution can do that itself."""

    source: Code
    margins: list[tuple[Any, Any]]


class Translator(translator.Translator):
    library = "PyTorch"

    def __init__(self, body: Body) -> None:
        super().__init__(body)
        self.node = Node("", [], [])  # the operator that is being written
        self.operands: list[Tensor] = []  # those of its operands that are computed
        self.first_input: Code = Variable("")
        self.paddings: dict[Code, ZeroPadding] = {}
        self.from_control_flow: set[Code] = set()
        self._weights: dict[Constant, Code] = {}  # in the file's layout
        self._made: dict[Hashable, Variable] = {}  # permutes and tables
        self._reshaped_from: dict[Code, tuple[Code, Shape]] = {}

    def _translate(self, primitive: Primitive) -> Any:
        if lacks_kernel(primitive):
            return self._rewritten(primitive, computed_in_int64)
        function, attrs = TRANSLATIONS.resolve(primitive)
        if primitive.op in TRANSLATIONS:
            return function(self, primitive, *primitive.inputs, **attrs)
        return self._rewritten(primitive, lambda _: TRANSLATIONS.apply(primitive, primitive.inputs))

    def _rewritten(self, primitive: Primitive, rewrite: Callable[[Primitive], list[Tensor]]) -> tuple[Any, ...]:
        """Translates the primitives that `rewrite` makes in its place."""
        scope = primitive.scope
        nodes, shared = scope.nodes, scope.shared
        scope.nodes, scope.shared = [], {}  # what is shared may come later in the order
        try:
            with scope.entered():
                outputs = rewrite(primitive)
            self.run(scope.nodes)
        finally:
            scope.nodes, scope.shared = nodes, shared
        return tuple(map(self.result, outputs))

    # Layouts

    def __call__(self, tensor: Tensor) -> Code:
        """Returns the code for a tensor in its own order of axes."""
        code, order = self.as_held(tensor)
        return self._permuted(code, self.held_shape(tensor), order)

    def as_held(self, tensor: Tensor) -> Held:
        """Returns the tensor without a permute. Its order is empty if its rank is unknown."""
        result = self.result(tensor)
        if isinstance(result, Held):
            return result
        code = self._sizes_as_tensor(tensor) if isinstance(result, list) else result
        return Held(code, tuple(range(len(tensor.shape or ()))))

    def held_shape(self, tensor: Tensor) -> Shape:
        order = self.order_of(tensor)
        return permuted(tensor.shape, inverse(order)) if order else tensor.shape

    def order_of(self, tensor: Tensor) -> tuple[int, ...] | None:
        """Returns the transpose that has been put off, if there is one."""
        result = self.results.get(tensor)
        return result.order if isinstance(result, Held) else None

    def hold(self, code: Code, order: Order | None) -> Code | Held:
        """Returns the result that is `code.permute(order)`."""
        if not order or list(order) == sorted(order):
            return code
        return Held(self.let(code), tuple(order))

    def in_own_order(self, result: Code | Held) -> Code:
        return self.let(permute(*result)) if isinstance(result, Held) else result

    def common_order(self, tensors: Sequence[Tensor]) -> Order | None:
        """Returns the order to compute in, for an operator that works in any."""
        if any(x.shape is None for x in tensors):
            return None
        return common_order([Operand(x.dims, self.order_of(x), self._is_stored(x)) for x in tensors])

    def in_order(self, tensor: Tensor, order: Order | None, broadcasts: bool = False) -> Code:
        """Returns the code that would be held in this order. An operand that `broadcasts` may have fewer axes."""
        if not order or tensor.shape == () or list(order) == sorted(order):
            return self(tensor)
        added = len(order) - tensor.rank if broadcasts else 0
        if self._is_stored(tensor):
            return self._stored_in_order(tensor, added, inverse(order), broadcasts)
        if added:
            shape = (1,) * added + tensor.dims
            code = self.reshaped(self(tensor), tensor.shape, shape) or subscript(self(tensor), *[None] * added)
            return self._permuted(self.let(code), shape, inverse(order))
        code, own = self.as_held(tensor)
        steps = [own[axis] for axis in inverse(order)] if own else inverse(order)
        return self._permuted(code, self.held_shape(tensor), steps)

    def image(self, tensor: Tensor, rank: int) -> Code:
        """Returns a channels-last tensor with its channels first."""
        return self.in_order(tensor, channels_last_order(rank))

    def hold_image(self, code: Code, rank: int) -> Code | Held:
        return self.hold(code, channels_last_order(rank))

    def _permuted(self, code: Code, shape: Shape, order: Order) -> Code:
        if list(order) == sorted(order):
            return code
        key = (self.body, code, tuple(order))
        if key not in self._made:
            is_reshape = code in self._reshaped_from and moves_only_unit_axes(shape, order)
            reshaped = self.reshaped(code, shape, permuted(shape, order)) if is_reshape else None
            self._made[key] = self.let(reshaped or permute(code, order))
        return self._made[key]

    def reshaped(self, code: Code, before: Shape, after: Dims) -> Code | None:
        """Returns one reshape, also of a reshape. None if it would have to read sizes."""
        for source, shape in (self._reshaped_from.get(code, (code, before)), (code, before)):
            if spelled := spelled_reshape(source, shape, after):
                result = self.let(spelled)
                if result is not source:
                    self._reshaped_from[result] = source, shape
                return result
        return None

    # Parameters and tables

    def _is_stored(self, tensor: Tensor) -> bool:
        """Whether it is a constant, or a parameter whose layout is not yet settled."""
        if tensor in self.parameters:
            return self.parameters[tensor][0] not in self._weights
        return tensor.constant is not None

    def result(self, tensor: Tensor) -> Any:
        if tensor.constant is not None and tensor not in self.results:
            return self._stored(tensor)  # it is not kept, so that each operator has a small table of its own
        return super().result(tensor)

    def _stored(self, tensor: Tensor) -> Code:
        if self._is_stored(tensor):
            return self._stored_in_order(tensor, 0, range(tensor.rank), broadcasts=False)
        return self._weights[self.parameters[tensor][0]]

    def _stored_in_order(self, tensor: Tensor, added: int, steps: Order, broadcasts: bool) -> Code:
        """Stores the tensor with `added` first axes, and then permuted by `steps`."""
        constant, name = self.parameters.get(tensor) or (tensor.constant, tensor.node.label)
        assert constant is not None
        padded = (1,) * added + constant.shape
        full = shape = tuple(padded[axis] for axis in steps)
        while broadcasts and shape[:1] == (1,):
            shape = shape[1:]

        def arrange(array: Array) -> Array:
            return array.reshape(padded).transpose(steps).reshape(shape)

        if tensor not in self.parameters:
            arranged = Constant.derived(constant.dtype, shape, arrange, constant)
            if constant.is_small:
                return self.table(arranged, name)
            key = (self.body, constant, shape, tuple(steps))
            if key not in self._made:
                self._made[key] = self.table(arranged, name)
            return self._made[key]
        stored = self.let(parameter(parameter_label(self.node, constant), shape, rearranged(constant, arrange)))
        # A further reader gets it in the file's layout.
        is_in_order = moves_only_unit_axes(padded, steps)
        restored = stored if is_in_order else permute(method(stored, "view", *full), inverse(steps))
        spelled = spelled_reshape(restored, shape if is_in_order else padded, constant.shape)
        assert spelled is not None
        self._weights[constant] = self.let(spelled)
        return stored

    def table(self, constant: Constant, name: str = "") -> Variable:
        """Returns a new buffer, which is named after the tensor `name` if that tells something."""
        told = "" if constant.is_small or torch_scopes(self.node) or "." in name else short_name(name)
        label = Label(told, "constant" if constant.is_small else "table")
        if constant.dtype not in (DType.COMPLEX64, DType.COMPLEX128):
            return self.let(buffer(label, constant))
        data = constant.numpy()
        pairs = Constant.of(np.stack([data.real, data.imag], axis=-1))
        return self.let(torch("view_as_complex", buffer(label, pairs)))

    # Types and devices

    def like(self, is_float: bool = False) -> Code:
        """Returns a tensor on the model's device; if `is_float`, one of the type that the model computes in."""
        for tensor in self.operands:
            is_tensor = isinstance(self.results.get(tensor), Code | Held) and tensor.dtype is not DType.VARIANT
            if is_tensor and (tensor.dtype is DType.FLOAT32 or not is_float):
                return self.as_held(tensor).code
        return self.let(buffer(Label("", ONE), Constant.of(1, DType.FLOAT32)))

    def placement(self, dtype: DType) -> dict[str, Code]:
        """Returns the `dtype` and `device` for a function that makes a tensor."""
        like = self.like(dtype is DType.FLOAT32)
        kind = attribute(like, "dtype") if dtype is DType.FLOAT32 else torch_type(dtype)
        return {"dtype": kind, "device": attribute(like, "device")}

    def cast(self, code: Code, dtype: DType) -> Code:
        """Returns a cast, where float32 stands for the type that the model computes in."""
        return method(code, "type_as", self.like(is_float=True)) if dtype is DType.FLOAT32 else cast(code, dtype)

    def indices(self, tensor: Tensor) -> Code:
        """Returns an integer tensor in a type that PyTorch indexes with."""
        return self(tensor) if tensor.dtype in (DType.INT32, DType.INT64) else cast(self(tensor), DType.INT64)

    # Sizes

    def shape_argument(self, tensor: Tensor) -> Any:
        """Returns a vector of sizes or axes as one argument, also where its length is not fixed."""
        if self.sizes(tensor) is not None:
            return tuple(self.integers(tensor))
        self.needs_eager = True
        return self.let(method(self(tensor) if tensor.shape else method(self(tensor), "flatten"), "tolist"))

    def _sizes_as_tensor(self, tensor: Tensor) -> Code:
        entries = self.integers(tensor)
        placement = self.placement(tensor.dtype)
        if tensor.shape == ():
            return self.let(torch("full", (), entries[0], **placement))
        vector = self.let(torch("tensor", entries, **placement))
        return self.let(method(vector, "view", *tensor.dims)) if len(tensor.shape or ()) > 1 else vector

    def _integers_in_data(self, tensor: Tensor) -> Sequence[Code]:
        self.needs_eager = True
        if tensor.shape == ():
            return [self.body.assign(method(self(tensor), "item"), "size")]
        if tensor.shape is None:
            raise UnsupportedError("the length of a shape is not known until the model runs")
        flat = self(tensor) if tensor.rank == 1 else method(self(tensor), "flatten")
        count = length_of(tensor)
        return self.body.unpack(method(flat, "tolist"), ["size"] * count) if count else []

    def _size_at_run_time(self, tensor: Tensor, axis: int) -> Code:
        code, order = self.as_held(tensor)
        return self.body.assign(subscript(attribute(code, "shape"), order[axis]), "size" if axis else "batch")
