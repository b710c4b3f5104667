"""A model of one signature as a graph of ONNX nodes."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from tflite2tf.analyses.non_finite import NonFiniteValues
from tflite2tf.analyses.state_slots import initializers
from tflite2tf.backends.onnx.graph.build import onnx
from tflite2tf.backends.onnx.graph.complex_numbers import COMPONENTS
from tflite2tf.backends.onnx.graph.nodes import own_results
from tflite2tf.backends.onnx.native.registry import FormFunction, native_form
from tflite2tf.backends.onnx.target import OnnxTarget
from tflite2tf.backends.onnx.translation import OnnxScope, deferred, needed
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Model, Node, Signature, Value
from tflite2tf.lowering.builder.scope import Primitive, Scope, Tensor, current
from tflite2tf.lowering.lowerer import Lowerer, primitive_type
from tflite2tf.lowering.registry import Lowering
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes
from tflite2tf.options import Options
from tflite2tf.text.quoting import quoted

_FORMS_AFTER_FORMAT_2 = ("DYNAMIC_UPDATE_SLICE", "GATHER")


class Program(NamedTuple):
    scope: Scope
    inputs: dict[str, Tensor]  # by their names in the signature, with the state last
    outputs: dict[str, Tensor]
    inner: dict[Value, Tensor]  # not all of which the outputs need


def _emit_form(form: FormFunction, node: Node, *operands: Tensor | None) -> list[Tensor]:
    return deferred(partial(form, node), operands, [(primitive_type(value), value.shape) for value in node.outputs])


class _OnnxLowerer(Lowerer):
    def __init__(self, model: Model, options: Options, as_in_format_2: bool) -> None:
        super().__init__(OnnxTarget(), NonFiniteValues(model, state_is_fed=False), ())
        self._without_forms = _FORMS_AFTER_FORMAT_2 if as_in_format_2 else ()
        self.operators: dict[Primitive, Node] = {}
        self._hands_on_state = any(signature.state for signature in model.signatures.values())
        self._qdq_forms: dict[Node, FormFunction] = {}
        if options.quantization == "qdq" and any(node.op in ("QUANTIZE", "DEQUANTIZE") for node in model.nodes()):
            from tflite2tf.backends.onnx.native.quantization import qdq_forms

            self._qdq_forms = qdq_forms(next(iter(model.signatures.values())).graph, as_in_format_2)

    def lowering_for(self, node: Node) -> Lowering:
        form = None if node.op in self._without_forms else self._qdq_forms.get(node) or native_form(node)
        return Lowering(partial(_emit_form, form), None, False) if form else super().lowering_for(node)

    def _lower_node(self, node: Node, tensors: dict[Value, Tensor]) -> list[Tensor]:
        scope = current()
        first, first_function = len(scope.nodes), len(scope.functions)
        results = super()._lower_node(node, tensors)
        if self._hands_on_state and traits_of(node).axes is Axes.RECURRENT:
            # The result may be the state too. A node of its own lets the validator replace the one and not the other.
            (results[0],) = deferred(partial(onnx, "Identity"), results[:1], [(results[0].dtype, results[0].shape)])
        for nodes in (scope.nodes[first:], *(function.scope.nodes for function in scope.functions[first_function:])):
            for primitive in nodes:
                self.operators.setdefault(primitive, node)
        return results


def build_program(model: Model, options: Options, as_in_format_2: bool = False) -> Program:
    """Raises UnsupportedError, with every problem of the model, if any operator cannot be converted.

    Tensors of one name are numbered, so those of an older export are found only by building its very nodes.
    """
    (signature,) = model.signatures.values()
    inputs, outputs = signature.inputs | signature.state_inputs, signature.outputs | signature.state_outputs
    lowerer = _OnnxLowerer(model, options, as_in_format_2)
    lowerer.problems.update(dict.fromkeys(_problems_at_the_ends(signature, inputs, outputs)))
    with Scope(file_bytes=model.file_bytes).entered() as primitives:
        for setup in initializers(model)[0]:
            lowerer.call(setup, [])
        for filling in lowerer.initializers:  # ONNX has no tables, so each is made of its keys and values
            table, *contents = filling.inputs
            table.node.attrs["contents"] = [x.constant for x in contents]
        arguments = {value: primitives.argument(primitive_type(value), value.shape) for value in signature.graph.inputs}
        lowered = lowerer.lower(signature.graph, list(arguments.values()))
        results = [lowerer.read(value, lowered) for value in outputs.values()]
    if lowerer.problems:
        raise UnsupportedError(lowerer.problems)
    scope = OnnxScope(file_bytes=model.file_bytes)
    scope.operators.update(lowerer.operators)
    with scope.entered():
        tensors = {x: scope.argument(x.dtype, x.shape) for x in arguments.values()}
        scope.translate(needed(primitives, results), tensors)
        if scope.problems:
            raise UnsupportedError(scope.problems)
        ends = own_results([tensors[x] for x in results])
    fed = {name: tensors[arguments[value]] for name, value in inputs.items()}
    inner = {value: tensors[x] for value, x in lowered.items() if x in tensors}
    return Program(scope, fed, dict(zip(outputs, ends)), inner)


def _problems_at_the_ends(signature: Signature, inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> list[str]:
    problems = []
    for name, value in (*inputs.items(), *outputs.items()):
        if value.dtype in COMPONENTS or (value.dtype and value.dtype.is_handle):
            problems.append(f"{quoted(name)} is {value.dtype}, which ONNX Runtime has no tensors of")
    if not outputs:
        problems.append("it has no output, which an ONNX model needs; with --state explicit, its state is one")
    return [f"signature {quoted(signature.key)}: {problem}" for problem in problems]
