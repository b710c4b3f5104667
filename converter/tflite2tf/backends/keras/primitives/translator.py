"""Turns a graph of primitives into statements, of the functional model or of a layer's `call`.

The translations call the translator `t`. `t(x)` is the code for the tensor `x`, and `t.let` makes a variable.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tflite2tf.backends.keras.layer_names import LayerNames
from tflite2tf.backends.keras.primitives.flex_settings import read_flex_settings
from tflite2tf.backends.keras.primitives.registry import SIZE_TRANSLATIONS, TRANSLATIONS
from tflite2tf.backends.keras.refusals import RUN_TIME_SIZE, SIZE_FROM_DATA, NeedsClass
from tflite2tf.backends.keras.stored_arrays import StoredArrays, keras_type, narrowed
from tflite2tf.backends.keras.vocabulary import indexed, ops
from tflite2tf.codegen.expressions import Code, Variable, literal, subscript
from tflite2tf.codegen.statements import Body
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, Dim, Symbol, dims
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_NEED_ELEMENTS = ("Max", "Min", "RFFT", "RFFT2D", "SparseToDense", "TensorScatterUpdate")


class Size(NamedTuple):
    """An integer that follows from shapes. In a layer it is a Python number, so JAX can compile what depends on it."""

    dim: Dim
    code: Code | None = None  # for one that is not a fixed number; a functional model has none


class Complex(NamedTuple):
    real: Code
    imaginary: Code


class Axis(NamedTuple):
    """One axis of a tensor of the generated function."""

    tensor: Code
    position: int
    rank: int


# A tensor, the entries of a vector or scalar of sizes, or a failure that matters only if something reads it.
Result: TypeAlias = Code | list[Size] | Complex | NeedsClass | UnsupportedError


class Translator:
    def __init__(
        self, body: Body, arrays: StoredArrays, make_weight: Callable[[Constant, str], Code], names: LayerNames | None
    ) -> None:
        """`make_weight` makes a trainable tensor of a parameter, given its name. A layer's `call` has no `names`."""
        self.body = body
        self.arrays = arrays
        self.make_weight = make_weight
        self.names = names
        self.is_in_layer = names is None
        self.results: dict[Tensor, Result] = {}
        self.symbolic: set[Tensor] = set()  # computed from the inputs; the rest is evaluated as the model is built
        self.parameters: dict[Tensor, tuple[Constant, str]] = {}  # each becomes a weight once it is read
        self.axes: dict[Symbol, Axis] = {}  # one that has each size
        self.ones: dict[tuple[Symbol, str], Code] = {}  # a vector of that length and type
        self.needs_eager = False  # some shape depends on the data, so the function cannot be compiled

    def run(self, primitives: Sequence[Primitive]) -> None:
        for primitive in primitives:
            if primitive.outputs and all(tensor.constant for tensor in primitive.outputs):
                continue
            results = self._results_or_failures(primitive)
            if any(map(self._depends_on_inputs, primitive.inputs)):
                self.symbolic.update(primitive.outputs)
            for tensor, result in zip(primitive.outputs, results, strict=True):
                self.results[tensor] = self.let(result) if isinstance(result, Code) else result

    def _results_or_failures(self, primitive: Primitive) -> Sequence[Result]:
        try:
            found = self._translate(primitive)
        except NeedsClass as failure:
            return [failure] * len(primitive.outputs)
        except UnsupportedError as failure:
            earlier = (self.results.get(tensor) for tensor in primitive.inputs)
            cause = next((result for result in earlier if isinstance(result, UnsupportedError)), failure)
            return [cause] * len(primitive.outputs)
        return found if type(found) is tuple else [found]  # a `Complex` is one result

    def _depends_on_inputs(self, tensor: Tensor) -> bool:
        result = self.results.get(tensor)
        if isinstance(result, list):
            return not dims.is_static([size.dim for size in result])
        return tensor in self.symbolic

    def _translate(self, primitive: Primitive) -> Any:
        read_flex_settings(primitive)
        inputs = primitive.inputs
        on_sizes = SIZE_TRANSLATIONS.get(primitive.op) if self._are_sizes(inputs) else None
        if on_sizes and (sizes := on_sizes(self, primitive, *inputs)):
            return sizes
        translation = TRANSLATIONS.get(primitive.op)
        if translation is None:
            raise UnsupportedError(f"keras.ops has nothing for TensorFlow's {primitive.op}")
        if primitive.op in _NEED_ELEMENTS and 0 in (inputs[0].shape or ()):
            raise UnsupportedError(f"on PyTorch, Keras has no {primitive.op} of an empty tensor")
        return translation(self, primitive, *inputs)

    def _are_sizes(self, tensors: Sequence[Tensor]) -> bool:
        """Whether some are sizes, and all the others small integer constants."""
        others = [tensor for tensor in tensors if not isinstance(self.results.get(tensor), list)]
        are_small = all(tensor.constant and tensor.constant.is_small and tensor.dtype.is_integer for tensor in others)
        return are_small and len(others) < len(tensors)

    def let(self, code: Code) -> Variable:
        """Returns a variable for the result, so that it is computed once, however often it is read."""
        return code if isinstance(code, Variable) else self.body.assign(code)

    def result(self, tensor: Tensor) -> Code | list[Size] | Complex:
        """Returns what the tensor was translated to, or raises its failure."""
        if tensor not in self.results:
            self.results[tensor] = self.let(self._stored(tensor))
        result = self.results[tensor]
        if isinstance(result, Exception):
            raise result
        return result

    def _stored(self, tensor: Tensor) -> Code:
        if tensor in self.parameters:
            return self.make_weight(*self.parameters[tensor])
        assert tensor.constant is not None
        if tensor.constant.size == 0 and tensor.rank > 1:
            self.require_layer("an empty table, whose shape a .keras file would lose")
        return self.arrays.constant(tensor.constant, tensor.node.label)

    def __call__(self, tensor: Tensor) -> Code:
        """Returns the code for a tensor, which for a constant is a NumPy array."""
        result = self.result(tensor)
        if isinstance(result, Complex):
            raise UnsupportedError("keras.ops has few operations on complex numbers, and not this one")
        if isinstance(result, Code):
            return result
        entries = [ops("cast", entry, "int32") for entry in self.integers(tensor)]
        return self.let(entries[0] if tensor.shape == () else ops("stack", entries))

    def as_tensor(self, tensor: Tensor) -> Code:
        """Returns the code for a tensor, and never for a NumPy array."""
        return ops("convert_to_tensor", self(tensor)) if tensor.constant else self(tensor)

    def number(self, tensor: Tensor) -> Code:
        """Returns the code for an operand beside a tensor, where a constant scalar can be a plain number."""
        if tensor.constant is not None and tensor.shape == ():
            return literal(narrowed(tensor.constant.numpy()))
        return self(tensor)

    def sizes(self, tensor: Tensor) -> list[Size] | None:
        """Returns the entries of an integer scalar or vector, unless they depend on the data."""
        if tensor.constant is not None:
            return [Size(int(entry)) for entry in tensor.constant.numpy().flat]
        result = self.result(tensor)
        return result if isinstance(result, list) else None

    def integers(self, tensor: Tensor) -> list[Any]:
        """Returns each entry as a number or as code, for an argument that is no tensor."""
        sizes = self.sizes(tensor)
        if sizes is not None:
            return [self.integer(size) for size in sizes]
        self.require_eager(SIZE_FROM_DATA)
        count = length_of(tensor)
        flat = self.let(ops("ravel", self(tensor)))
        return [self.body.assign(Code("int({})", [indexed(flat, [index])]), "size") for index in range(count)]

    def integer(self, size: Size) -> Any:
        """Returns a size as a number or as code."""
        if isinstance(size.dim, int):
            return size.dim
        if size.code is None:
            raise NeedsClass(RUN_TIME_SIZE)
        return size.code

    def constants(self, tensor: Tensor) -> list[int]:
        """Returns the entries as numbers, for axes and the like, on which the rank of a result depends."""
        sizes = self.sizes(tensor)
        numbers = [size.dim for size in sizes or () if isinstance(size.dim, int)]
        if sizes is None or len(numbers) < len(sizes):
            raise UnsupportedError("keras.ops needs its axes and settings to be constants")
        return numbers

    def size_of(self, tensor: Tensor, axis: int) -> Any:
        """Returns the size of an axis as a number or as code."""
        size = tensor.dims[axis]
        if isinstance(size, int):
            return size
        self.require_layer(RUN_TIME_SIZE)
        return self.body.assign(subscript(ops("shape", self(tensor)), axis), "size")

    def sizes_of(self, tensor: Tensor, start: int, stop: int) -> list[Any]:
        """Returns the sizes of a range of axes, each as a number or as code."""
        return [self.size_of(tensor, axis) for axis in range(start, stop)]

    def require_layer(self, why: str) -> None:
        if not self.is_in_layer:
            raise NeedsClass(why)

    def require_eager(self, why: str) -> None:
        self.require_layer(why)
        self.needs_eager = True

    def cast(self, code: Code, like: Tensor) -> Code:
        return ops("cast", code, keras_type(like.dtype))


def length_of(tensor: Tensor) -> int:
    count = dims.product(tensor.dims)
    if not isinstance(count, int):
        raise UnsupportedError("the length of a shape is not known until the model runs")
    return count


def vector_shape(axis: int, rank: int) -> tuple[int, ...]:
    """Returns the shape that lays a vector along one axis of a tensor, for broadcasting: `(1, -1, 1)`."""
    return tuple(-1 if other == axis else 1 for other in range(rank))
