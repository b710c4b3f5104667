"""Which function lowers which operator."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from tflite2tf.analyses.float_forms import why_no_float_form
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.ops.accelerators import compiled_for
from tflite2tf.ops.families import Registry
from tflite2tf.ops.flex_policy import PREFIX, flex_refusal
from tflite2tf.ops.registry import COMMON_FAMILIES, registry_key
from tflite2tf.ops.unsupported import UNSUPPORTED

# Gets the node and a tensor for each operand, None for an absent one. Returns the outputs, then the new
# values of the operands that the operator updates.
LoweringFunction: TypeAlias = Callable[..., Tensor | Sequence[Tensor]]
_Function = TypeVar("_Function", bound=LoweringFunction)

FLOAT32 = frozenset({DType.FLOAT32})
FLOATS = frozenset({DType.FLOAT32, DType.FLOAT16, DType.BFLOAT16, DType.FLOAT64})
NARROW_INTEGERS = frozenset({DType.INT8, DType.UINT8, DType.INT16})
WIDE_INTEGERS = frozenset({DType.INT32, DType.INT64})


class Lowering(NamedTuple):
    function: LoweringFunction
    types: Collection[DType] | None  # what the first output may be; None is anything that TensorFlow takes
    with_lowerer: bool  # the function takes the `Lowerer` first: for subgraphs, state, analyses or the back end's steps


_PACKAGES = [f"tflite2tf.lowering.{package}" for package in ("plain", "quantized", "recurrent")]
_COMMON_PLAIN = [f"tflite2tf.lowering.plain.{family}" for family in COMMON_FAMILIES]
_COMMON_QUANTIZED = [
    f"tflite2tf.lowering.quantized.{family}"
    for family in (
        "convolution",
        "fully_connected",
        "conversion",
        "placement",
        "pooling",
        "normalization",
        "arithmetic",
        "activation",
        "reduction",
        "functions",
        "resize",
    )
]
PLAIN = Registry[Lowering](_COMMON_PLAIN, _PACKAGES)
QUANTIZED = Registry[Lowering](_COMMON_QUANTIZED + _COMMON_PLAIN, _PACKAGES)


def lowers(
    names: str, types: Collection[DType] | None = None, *, moves_codes: bool = False, with_lowerer: bool = False
) -> Callable[[_Function], _Function]:
    """Registers a lowering for unquantized operands; with `moves_codes`, also for quantized ones, as they are."""
    return _register([PLAIN, QUANTIZED] if moves_codes else [PLAIN], names, types, with_lowerer)


def lowers_quantized(
    names: str, types: Collection[DType] | None = None, *, with_lowerer: bool = False
) -> Callable[[_Function], _Function]:
    """Registers the exact lowering for nodes that have a quantized operand or output."""
    return _register([QUANTIZED], names, types, with_lowerer)


def _register(
    tables: list[Registry[Lowering]], names: str, types: Collection[DType] | None, with_lowerer: bool
) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        for table in tables:
            for name in names.split():
                table.add(name, Lowering(function, types, with_lowerer))
        return function

    return register


class NoExactLowering(UnsupportedError):
    """The integer kernel is not reproduced, though the operator may have a float form."""


def no_exact_lowering(what: str) -> NoExactLowering:
    return NoExactLowering(f"no exact lowering for {what}")


def refusal_line(node: Node, error: UnsupportedError) -> str:
    has_way_out = isinstance(error, NoExactLowering) and why_no_float_form(node) is None
    return f"{node.place}: {error}; try --quantization float" if has_way_out else f"{node.place}: {error}"


def refusals(nodes: Iterable[Node]) -> list[str]:
    """Returns a line for each operator that has no lowering for its types."""
    lines = []
    for node in nodes:
        if node.op == "Const":
            continue
        try:
            lowering_of(node)
        except UnsupportedError as error:
            lines.append(refusal_line(node, error))
    return lines


def _why_unknown(node: Node) -> str:
    if target := compiled_for(node):
        return f"it was compiled for {target}, and the operators in it are gone; use the file from before compilation"
    if node.custom_code.startswith(PREFIX):
        return f"no lowering: {flex_refusal(node.custom_code.removeprefix(PREFIX))}"
    if node.op in UNSUPPORTED:
        return f"no lowering: {UNSUPPORTED[node.op]}"
    return "no lowering; supply one with register_custom_op and --plugin" if node.op == "CUSTOM" else "no lowering"


def lowering_of(node: Node) -> Lowering:
    key = registry_key(node) or ""
    values = (*node.operands, *node.outputs)
    quantized = [value for value in values if value.is_quantized]
    lowering = (QUANTIZED if quantized else PLAIN).get(key)
    if lowering is None and key not in PLAIN and key not in QUANTIZED:
        raise UnsupportedError(_why_unknown(node))
    for value in quantized:
        if value.quantization is not None and value.quantization.unreadable:
            raise UnsupportedError(f"{value.quantization.unreadable} is not supported")
    if lowering is None or (lowering.types is not None and node.output.dtype not in lowering.types):
        types = ", ".join(dict.fromkeys(str(value.dtype) for value in quantized or node.outputs))
        raise no_exact_lowering(f"quantized {types}") if quantized else UnsupportedError(f"no lowering for {types}")
    return lowering
