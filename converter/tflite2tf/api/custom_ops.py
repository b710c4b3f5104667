"""Users' own operators."""

from __future__ import annotations

import importlib
import os
import runpy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from tflite2tf.backends.tensorflow.protos import write_graph
from tflite2tf.errors import Tflite2tfError, UnsupportedError, UsageError
from tflite2tf.ir import DType, Node, Shape, Symbol, dims
from tflite2tf.ir.dims import format_shape
from tflite2tf.lowering.builder.op_specs import op_spec
from tflite2tf.lowering.builder.scope import Tensor, current
from tflite2tf.lowering.registry import PLAIN, QUANTIZED, Lowering
from tflite2tf.ops import DEFINITIONS, OpDef
from tflite2tf.ops.traits import UNKNOWN, Axes, Codes, NonFinite, Parameters, Traits, Values
from tflite2tf.text.quoting import quoted
from tflite2tf_schema.tensorflow import message

# The other kinds of axes need operands or options in the form that the builtins have them.
_PLUGIN_AXES = (
    Axes.ELEMENTWISE, Axes.BROADCASTING, Axes.ALIGNED, Axes.IMAGE, Axes.ROWS, Axes.LAST_AXIS, Axes.LAST_TWO_AXES,
    Axes.OPAQUE,
)  # fmt: skip
_PLUGIN_TRAITS: dict[str, Iterable[Enum]] = {
    "axes": _PLUGIN_AXES,
    "codes": Codes,
    "values": Values,
    "non_finite": NonFinite,
    "parameters": Parameters,
}


def register_custom_op(
    code: str,
    *,
    dtype: Callable[[Node], Any],
    shape: Callable[[Node], Any],
    lowering: Callable[..., Any],
    decode: Callable[[bytes], Any] | None = None,
    quantized: bool = False,
    axes: str | None = None,
    codes: str | None = None,
    values: str | None = None,
    non_finite: str | None = None,
    parameters: str | None = None,
    bounds: tuple[float, float] | None = None,
) -> None:
    """Teaches this process the custom op `code`, in place of any earlier meaning. Call it before loading a model.

    `dtype(node)` and `shape(node)` say what comes out, and `lowering(emit, node, *inputs)` computes it; for several
    outputs, each returns a list. `emit("MatMul", a, b, transpose_b=True)` adds a TensorFlow op, with the arguments
    and attrs of `tf.raw_ops`. Tensors have `dtype`, `shape` and Python's arithmetic operators.

    `node.options` is `decode(option_bytes)`, or the bytes. Quantized tensors are refused unless `quantized` is set;
    then the lowering gets and returns their integer codes.

    The other keywords say what kind of op it is, as `axes="elementwise"` does for --batch; see docs/custom-ops.md.
    """
    if not isinstance(code, str) or not code:
        raise TypeError("register_custom_op needs the op's custom code, as a string")
    for role, function in (("dtype", dtype), ("shape", shape), ("lowering", lowering), ("decode", decode or bytes)):
        if not callable(function):
            raise TypeError(f"register_custom_op({quoted(code)}): {role} must be a function")
    traits = _traits(code, bounds, axes=axes, codes=codes, values=values, non_finite=non_finite, parameters=parameters)
    key = f"CUSTOM:{code}"
    DEFINITIONS[key] = OpDef(
        key,
        ("inputs?*",),
        partial(_dtypes, dtype),
        partial(_shapes, shape),
        traits,
        outputs=None,
        has_effects=True,  # so that one without outputs is refused, and not dropped
        decode=decode and partial(_decoded, code, decode),
    )
    PLAIN[key] = QUANTIZED[key] = Lowering(partial(_lower, lowering, quantized), None, False)


def _traits(code: str, bounds: tuple[float, float] | None, **answers: str | None) -> Traits:
    given: dict[str, Any] = {}
    for question, answer in answers.items():
        choices = {choice.value: choice for choice in _PLUGIN_TRAITS[question]}
        if answer in choices:
            given[question] = choices[answer]
        elif answer is not None:
            raise ValueError(f"register_custom_op({quoted(code)}): {question} must be one of {list(choices)}")
    if bounds is not None:
        low, high = map(float, bounds)
        given["bounds"] = low, high
    return UNKNOWN._replace(images=(0,) if given.get("axes") is Axes.IMAGE else (), **given)


def load_plugin(name_or_path: str | os.PathLike[str]) -> None:
    """Runs a Python file, or imports a module, for the ops that it registers."""
    name = os.fspath(name_or_path)
    try:
        if name.endswith(".py") or os.sep in name or isinstance(name_or_path, os.PathLike):
            runpy.run_path(name, run_name="tflite2tf_plugin")
        else:
            importlib.import_module(name)
    except Exception as error:
        raise UsageError(f"cannot load the plugin {quoted(name)}: {type(error).__name__}: {error}") from error


@contextmanager
def _blaming(place: str, role: str) -> Iterator[None]:
    """This package's own errors pass, which is how a user's code refuses a node."""
    try:
        yield
    except Tflite2tfError:
        raise
    except Exception as error:
        raise UsageError(f"{place}: its registered {role} failed: {type(error).__name__}: {error}") from error


def _decoded(code: str, decode: Callable[[bytes], Any], data: bytes) -> Any:
    with _blaming(f"CUSTOM {quoted(code)}", "decode function"):
        return decode(data)


def _one_for_each(node: Node, returned: Any) -> list[Any]:
    results = returned if isinstance(returned, list) else [returned]
    if len(results) != len(node.outputs):
        raise ValueError(f"it gave {len(results)} results for {len(node.outputs)} outputs (a list is several results)")
    return results


def _dtype(given: Any) -> DType:
    return DType(given) if given is None or isinstance(given, str) else DType(np.dtype(given).name)


def _dtypes(rule: Callable[[Node], Any], node: Node) -> list[DType | None]:
    with _blaming(node.place, "dtype rule"):
        return [_dtype(dtype) for dtype in _one_for_each(node, rule(node))]


def _shape(given: Any) -> Shape:
    if given is None:
        return None
    if not isinstance(given, tuple) or not all(isinstance(size, int | np.integer | Symbol | None) for size in given):
        raise TypeError(f"a shape is a tuple of integers and Nones, or None, not {given!r}")
    return tuple(int(size) if isinstance(size, np.integer) else size for size in given)


def _shapes(rule: Callable[[Node], Any], node: Node, *operands: Any) -> list[Shape]:
    with _blaming(node.place, "shape rule"):
        return [_shape(shape) for shape in _one_for_each(node, rule(node))]


def _emit(name: str, /, *inputs: Any, **attrs: Any) -> Tensor | list[Tensor]:
    spec = op_spec(name)
    for attr, value in attrs.items():
        if spec.attr_types.get(attr) in ("type", "list(type)"):
            attrs[attr] = list(map(_dtype, value)) if isinstance(value, list | tuple) else _dtype(value)
    node = current().add(name, inputs, attrs)
    write_graph(message("GraphDef")(), [node], [])  # an attr of the wrong kind fails here, and not on export
    is_single = len(spec.outputs) == 1 and not (spec.outputs[0].number_attr or spec.outputs[0].type_list_attr)
    return node.outputs[0] if is_single else list(node.outputs)


def _lower(lowering: Callable[..., Any], takes_codes: bool, node: Node, *operands: Tensor | None) -> list[Tensor]:
    if not node.outputs:
        raise UnsupportedError("it has no outputs, so its effects would be lost")
    if not takes_codes and any(value.is_quantized for value in (*node.operands, *node.outputs)):
        raise UnsupportedError("it has quantized tensors, but was registered without quantized=True")
    with _blaming(node.place, "lowering"):
        results = _one_for_each(node, lowering(_emit, node, *operands))
        for value, result in zip(node.outputs, results):
            if not isinstance(result, Tensor):
                raise TypeError(f"it gave {type(result).__name__}, not a tensor from emit")
            if result.dtype is not value.dtype or not dims.compatible(result.shape, value.shape):
                given, promised = (f"{x.dtype}{format_shape(x.shape)}" for x in (result, value))
                raise TypeError(f"it gave {given}, but the rules say {promised}")
    return [_held_to(value.shape, result) for value, result in zip(node.outputs, results)]


def _held_to(shape: Shape, result: Tensor) -> Tensor:
    """Later ops are built on the rule's word, so TensorFlow checks whatever could not be checked here."""
    if shape is None or shape == result.shape:
        return result
    return current().add("EnsureShape", [result], {"shape": shape}).outputs[0]
