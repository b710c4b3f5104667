"""Walks the op graph, and writes its inputs, operators and outputs as the statements of a functional model."""

from collections.abc import Sequence

from tflite2tf.analyses.operands import unrounded
from tflite2tf.backends.keras.builder import ModelBuilder
from tflite2tf.backends.keras.forms.registry import FORMS
from tflite2tf.backends.keras.refusals import NeedsClass, refusal_lines, require_keras_types
from tflite2tf.backends.keras.stored_arrays import keras_shape, keras_type
from tflite2tf.backends.keras.vocabulary import ops
from tflite2tf.backends.source.hints import (
    hint_for_end,
    hint_for_result,
    is_same_thing,
    is_shortcut,
    range_comment,
    shape_comment,
)
from tflite2tf.codegen.expressions import Code, LateText, Variable, call, unless_default
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Model, Node, Value, dims


def stock_layers_suffice(model: Model) -> bool:
    """Whether a functional model can express it without a class of its own.

    That depends on the sizes that each lowering reads, which only a walk shows.
    """
    try:
        Walk(ModelBuilder(model, allows_classes=False)).run()
    except UnsupportedError:
        return False
    return True


class Walk:
    def __init__(self, builder: ModelBuilder) -> None:
        self.outputs: list[Code] = []
        self.input_names: list[LateText] = []
        self.output_names: list[str | LateText] = []
        self._builder = builder
        self._signature = builder.signature
        self._problems: list[str] = []

    def run(self) -> None:
        """Raises UnsupportedError with the problems of every operator."""
        signature = self._signature
        require_keras_types(signature)
        for name, value in (signature.inputs | signature.state_inputs).items():
            self._add_input(name, value)
        for node in signature.graph.nodes:
            first = len(self._builder.body.statements)
            self._builder.begin(node)
            self._add_node(node)
            self._builder.body.place(first, node.use)
        self._builder.begin(None)
        for name, value in (signature.outputs | signature.state_outputs).items():
            self._add_output(name, value)
        if self._problems:
            raise UnsupportedError(list(dict.fromkeys(self._problems)))

    def _add_input(self, name: str, value: Value) -> None:
        builder = self._builder
        shape = keras_shape(value)
        layer_name = builder.names.like(name, "input")
        settings = unless_default(dtype=(keras_type(value.dtype), "float32"))
        if shape and shape[0] is None:
            made = call("keras.Input", shape[1:], **settings, name=layer_name)
        else:
            made = call("keras.Input", batch_shape=shape, **settings, name=layer_name)
        is_state = name not in self._signature.inputs
        comment = "" if is_state else range_comment(value)
        hint = hint_for_end(self._signature, name, "input")
        is_checked = bool(shape) and dims.is_static(shape) and not is_state
        variable = builder.body.assign(made, f"{hint}_in" if is_checked else hint, comment)
        builder.inputs.append(variable)
        self.input_names.append(layer_name)
        if is_checked:
            variable = builder.body.assign(ops("reshape", variable, shape), hint, "fails for any other batch")
        builder.bind(value, variable)

    def _add_node(self, node: Node) -> None:
        rounds_weight = node.op == "FakeQuantize" and unrounded(node.output) in self._builder.parameters.values
        if node.op == "Const" or rounds_weight:  # either waits for a layer to own it
            return
        try:
            results = self._native_results(node)
            if results is None:
                self._builder.lower(node)
            else:
                for value, code in zip(node.outputs, results):
                    self._builder.bind(value, code)
        except (NeedsClass, UnsupportedError) as error:
            self._refuse(node, error)
        for value in node.outputs:
            self._describe(node, value)

    def _native_results(self, node: Node) -> Sequence[Code] | None:
        """Returns the results of the operator's native form, or None if it has none or that declines."""
        if node in self._builder.fused_activations:
            return [self._builder.read(node.input(0))]
        form = FORMS.get(node.kind)
        if form is None or any(value.dtype is not DType.FLOAT32 for value in node.outputs):
            return None
        found = form(self._builder, node)
        return [found] if isinstance(found, Code) else found

    def _refuse(self, node: Node, error: NeedsClass | UnsupportedError) -> None:
        self._problems += refusal_lines(node, error)
        for value in node.outputs:  # so that the walk can go on to the other problems
            self._builder.bind(value, Variable("refused"))

    def _describe(self, node: Node, value: Value) -> None:
        """Gives the value's variable a hint for its name, and its shape for a comment."""
        result_of = self._builder.values.result
        variable = result_of(value)
        if not isinstance(variable, Variable) or any(variable is result_of(operand) for operand in node.operands):
            return
        before = result_of(node.input(0)) if is_same_thing(node) else None
        if is_shortcut(value):
            variable.hint = "shortcut"
        elif isinstance(before, Variable) and not before.keeps_name:
            variable.hint = before.hint
        elif variable.is_temporary:
            variable.hint = hint_for_result(node, value, self._builder.names.scopes.model_name)
        variable.shape = shape_comment(value.shape) or variable.shape

    def _add_output(self, name: str, value: Value) -> None:
        builder = self._builder
        try:
            variable = builder.read(value)
        except (NeedsClass, UnsupportedError) as error:
            self._refuse(value.producer or Node("the output", [], []), error)
            return
        assert isinstance(variable, Variable)
        if variable in builder.inputs:
            identity = call("layers.Identity", autocast=False, name=builder.names.like(name, "output"))
            variable = builder.body.assign(call(identity, variable))
        variable.hint = hint_for_end(self._signature, name, "output")
        variable.is_temporary = False
        variable.keeps_name = True
        self.outputs.append(variable)
        self.output_names.append(builder.made_by.get(variable, name))
