"""Turns a graph of primitives into statements: in the functional model if it can, and else in a layer's `call`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias, TypeVar

from tflite2tf.backends.keras.body import Body
from tflite2tf.backends.keras.code import Code, Variable, indexed, literal, ops
from tflite2tf.backends.keras.layer_names import LayerNames
from tflite2tf.backends.keras.primitives.flex_settings import read_flex_settings
from tflite2tf.backends.keras.stored_arrays import StoredArrays, keras_type, narrowed
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, Dim, Symbol, dims
from tflite2tf.lowering.builder.scope import Primitive, Tensor


class NeedsClass(Exception):
    """A functional model cannot say it. The message completes "it needs a layer class of its own, for ..."."""


class Size(NamedTuple):
    """An integer that follows from shapes. In a layer it is a Python number, so JAX can compile what depends on it."""

    dim: Dim
    code: Code | None = None  # for one that is not a fixed number; a functional model has none


class Complex(NamedTuple):
    real: Code
    imaginary: Code


# A tensor, the entries of a vector or scalar of sizes, or a failure that matters only if something reads it.
Result: TypeAlias = Code | list[Size] | Complex | NeedsClass | UnsupportedError
_Entry = TypeVar("_Entry", bound=Callable[..., Any])
# Each entry gets the translator, the primitive and its inputs. One for several outputs returns a tuple.
_TABLE: dict[str, Callable[..., Any]] = {}
_ON_SIZES: dict[str, Callable[..., list[Size] | None]] = {}  # tried first, where every input is sizes or constant
_NEED_ELEMENTS = ("Max", "Min", "RFFT", "RFFT2D", "SparseToDense", "TensorScatterUpdate")
_FAMILIES = ("elementwise", "sizes", "shapes", "slices", "indexing", "reductions", "windows", "resizing", "loops")


def translates(names: str, *, sizes: bool = False) -> Callable[[_Entry], _Entry]:
    def register(function: _Entry) -> _Entry:
        (_ON_SIZES if sizes else _TABLE).update(dict.fromkeys(names.split(), function))
        return function

    return register


class Translator:
    def __init__(
        self, body: Body, arrays: StoredArrays, weight: Callable[[Constant, str], Code], names: LayerNames | None
    ) -> None:
        """`weight` makes a trainable tensor of a parameter, given its name. Inside a layer there are no `names`."""
        for family in _FAMILIES:
            import_module(f"{__package__}.{family}")
        self.body, self.arrays, self.weight, self.names = body, arrays, weight, names
        self.is_in_layer = names is None
        self.symbolic: set[Tensor] = set()  # computed from the inputs; the rest is evaluated as the model is built
        self.results: dict[Tensor, Result] = {}
        self.parameters: dict[Tensor, tuple[Constant, str]] = {}  # each becomes a weight once it is read
        self.axes: dict[Symbol, tuple[Code, int, int]] = {}  # a tensor that has each size, with the axis and its rank
        self.ones: dict[tuple[Symbol, str], Code] = {}  # a vector of that length and type
        self.needs_eager = False  # some shape depends on the data, so it cannot be compiled

    def run(self, primitives: Sequence[Primitive]) -> None:
        for primitive in primitives:
            if primitive.outputs and all(tensor.constant for tensor in primitive.outputs):
                continue
            try:
                found = self._translate(primitive)
            except NeedsClass as failure:
                found = (failure,) * len(primitive.outputs)
            except UnsupportedError as failure:
                earlier = (self.results.get(tensor) for tensor in primitive.inputs)
                cause = next((result for result in earlier if isinstance(result, UnsupportedError)), failure)
                found = (cause,) * len(primitive.outputs)
            results = found if type(found) is tuple else (found,)
            if any(map(self._is_or_makes_symbolic, primitive.inputs)):
                self.symbolic.update(primitive.outputs)
            for tensor, result in zip(primitive.outputs, results, strict=True):
                self.results[tensor] = self.let(result) if isinstance(result, Code) else result

    def _is_or_makes_symbolic(self, tensor: Tensor) -> bool:
        result = self.results.get(tensor)
        return (
            not dims.is_static([size.dim for size in result]) if isinstance(result, list) else tensor in self.symbolic
        )

    def _translate(self, primitive: Primitive) -> Any:
        read_flex_settings(primitive)
        inputs = primitive.inputs
        are_sizes = [isinstance(self.results.get(tensor), list) for tensor in inputs]
        is_arithmetic = any(are_sizes) and all(is_size or _is_small(t) for is_size, t in zip(are_sizes, inputs))
        if is_arithmetic and primitive.op in _ON_SIZES and (found := _ON_SIZES[primitive.op](self, primitive, *inputs)):
            return found
        if primitive.op not in _TABLE:
            raise UnsupportedError(f"keras.ops has nothing for TensorFlow's {primitive.op}")
        if primitive.op in _NEED_ELEMENTS and 0 in (inputs[0].shape or ()):
            raise UnsupportedError(f"on PyTorch, Keras has no {primitive.op} of an empty tensor")
        return _TABLE[primitive.op](self, primitive, *inputs)

    def let(self, code: Code) -> Variable:
        """So that it is computed once, however often it is read."""
        return code if isinstance(code, Variable) else self.body.assign(code)

    def result(self, tensor: Tensor) -> Code | list[Size] | Complex:
        if tensor not in self.results and tensor in self.parameters:
            self.results[tensor] = self.let(self.weight(*self.parameters[tensor]))
        elif tensor not in self.results:
            assert tensor.constant is not None
            if tensor.constant.size == 0 and tensor.rank > 1:
                self.require_layer("an empty table, whose shape a .keras file would lose")
            self.results[tensor] = self.let(self.arrays.constant(tensor.constant, tensor.node.label))
        result = self.results[tensor]
        if isinstance(result, Exception):
            raise result
        return result

    def __call__(self, tensor: Tensor) -> Code:
        """As a tensor or an array."""
        result = self.result(tensor)
        if isinstance(result, Complex):
            raise UnsupportedError("keras.ops has few operations on complex numbers, and not this one")
        if isinstance(result, Code):
            return result
        entries = [ops("cast", entry, "int32") for entry in self.integers(tensor)]
        return self.let(ops("stack", entries) if tensor.shape != () else entries[0])

    def as_tensor(self, tensor: Tensor) -> Code:
        return ops("convert_to_tensor", self(tensor)) if tensor.constant else self(tensor)

    def number(self, tensor: Tensor) -> Code:
        """The same, but a constant scalar as a plain number, for use beside a tensor."""
        if tensor.constant is not None and tensor.shape == ():
            return literal(narrowed(tensor.constant.numpy()))
        return self(tensor)

    def sizes(self, tensor: Tensor) -> list[Size] | None:
        """The entries of an integer scalar or vector, unless they depend on the data."""
        if tensor.constant is not None:
            return [Size(int(entry)) for entry in tensor.constant.numpy().flat]
        result = self.result(tensor)
        return result if isinstance(result, list) else None

    def integers(self, tensor: Tensor) -> list[Any]:
        """Each entry as a number or as code, for an argument that is no tensor."""
        sizes = self.sizes(tensor)
        if sizes is not None:
            return [self.spelled(size) for size in sizes]
        self.require_eager("a size that depends on the data")
        count = length_of(tensor)
        flat = self.let(ops("ravel", self(tensor)))
        return [self.body.assign(Code("int({})", [indexed(flat, [index])]), "size") for index in range(count)]

    def spelled(self, size: Size) -> Any:
        if not isinstance(size.dim, int) and size.code is None:
            raise NeedsClass("a size that is known only at run time")
        return size.dim if isinstance(size.dim, int) else size.code

    def constants(self, tensor: Tensor) -> list[int]:
        """For axes and the like, on which the rank of a result depends."""
        entries = [size.dim for size in self.sizes(tensor) or ()]
        if self.sizes(tensor) is None or not all(isinstance(entry, int) for entry in entries):
            raise UnsupportedError("keras.ops needs its axes and settings to be constants")
        return [entry for entry in entries if isinstance(entry, int)]

    def size_of(self, tensor: Tensor, axis: int) -> Any:
        """As a number or as code."""
        if isinstance(size := tensor.dims[axis], int):
            return size
        self.require_layer("a size that is known only at run time")
        return self.body.assign(Code(f"{{}}[{axis}]", [ops("shape", self(tensor))]), "size")

    def require_layer(self, why: str) -> None:
        if not self.is_in_layer:
            raise NeedsClass(why)

    def require_eager(self, why: str) -> None:
        self.require_layer(why)
        self.needs_eager = True

    def cast(self, code: Code, like: Tensor) -> Code:
        return ops("cast", code, keras_type(like.dtype))


def _is_small(tensor: Tensor) -> bool:
    return tensor.constant is not None and tensor.constant.is_small and tensor.dtype.is_integer


def length_of(tensor: Tensor) -> int:
    count = dims.product(tensor.dims)
    if not isinstance(count, int):
        raise UnsupportedError("the length of a shape is not known until the model runs")
    return count
