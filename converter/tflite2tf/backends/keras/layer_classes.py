"""Layer classes of the generated module, for operators that a functional model cannot express."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

from tflite2tf.analyses.tensor_names import short_name
from tflite2tf.backends.keras.exact_numbers import keep_numbers_exact
from tflite2tf.backends.keras.lowered import Lowered
from tflite2tf.backends.keras.primitives.translator import Translator
from tflite2tf.backends.keras.stored_arrays import StoredArrays, keras_shape, keras_type
from tflite2tf.backends.keras.vocabulary import ops, variable_stem
from tflite2tf.backends.source.titles import title
from tflite2tf.codegen.expressions import Code, LateText, Variable, call, one_or_list
from tflite2tf.codegen.layout import INDENT, body_lines, expression_lines, function_lines
from tflite2tf.codegen.names import name_variables
from tflite2tf.codegen.statements import Body
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, Node, Value

_IN_METHOD = 2 * INDENT


class Task(NamedTuple):
    """What one layer does. The last node is what it is for; those before it work out sizes."""

    nodes: Sequence[Node]
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    why: str  # the message of a `NeedsClass`


class LayerClasses:
    def __init__(self, arrays: StoredArrays, new_function: Callable[[Translator], Lowered]) -> None:
        self.needed_names: set[str] = set()
        self.needs_eager = False
        self._arrays = arrays
        self._new_function = new_function
        self._names: dict[str, str] = {}  # by the text inside the class
        self._owners: dict[Constant, LateText] = {}  # the name of the layer that has each weight

    @property
    def texts(self) -> list[str]:
        decorator = "@keras.saving.register_keras_serializable()"
        return [f"{decorator}\nclass {name}(layers.Layer):\n{text}" for text, name in self._names.items()]

    def define(self, task: Task, layer_name: LateText) -> str:
        """Returns the name of the class, which other layers may have too. Raises UnsupportedError."""
        body = Body([Variable(short_name(value.name)) for value in task.inputs] or [Variable("unused")])
        weights: dict[Constant, str] = {}
        translator = Translator(body, self._arrays, partial(self._own, weights, layer_name), names=None)
        function = self._new_function(translator)
        for value, parameter in zip(task.inputs, body.parameters):
            function.bind(value, parameter)
        for node in task.nodes:
            function.run(node)
        body.returns(one_or_list([translator.as_tensor(function.tensor(value)) for value in task.outputs]))
        keep_numbers_exact(body, is_saved=False)
        body.tidy()
        name_variables(body, variable_stem)
        self.needed_names |= {"keras", "layers", *body.needed_names()}
        self.needs_eager |= translator.needs_eager

        text = _class_text(task, body, _build_lines(weights, translator.needs_eager))
        if text not in self._names:
            names = (f"{title(task.nodes[-1])}Layer{number or ''}" for number in count())
            self._names[text] = next(name for name in names if name not in self._names.values())
        return self._names[text]

    def _own(self, weights: dict[Constant, str], layer_name: LateText, constant: Constant, name: str) -> Code:
        """Makes a parameter one of the layer's `weights`, and returns the code that reads it."""
        if self._owners.setdefault(constant, layer_name) is not layer_name:
            raise UnsupportedError("a weight that the subgraphs of several operators share")
        if constant not in weights:
            weights[constant] = f"weight_{len(weights)}"
            self._arrays.add_weight(layer_name, weights[constant], constant)
        return ops("convert_to_tensor", Code(f"self.{weights[constant]}"))


def _class_text(task: Task, call_body: Body, build_lines: list[str]) -> str:
    specs = [call("keras.KerasTensor", keras_shape(value), keras_type(value.dtype)) for value in task.outputs]
    spec_lines = expression_lines(one_or_list(specs), f"{_IN_METHOD}return ")
    parts = [f'{INDENT}"""Stock layers cannot say {task.why}."""']
    if build_lines:
        parts.append(_method("build", [Code("input_shape")], build_lines))
    parts.append(_method("call", call_body.parameters, body_lines(call_body, _IN_METHOD)))
    parts.append(_method("compute_output_spec", [Code("*inputs")], spec_lines))
    return "\n\n".join(parts)


def _build_lines(weights: dict[Constant, str], needs_eager: bool) -> list[str]:
    lines = [f"{_IN_METHOD}self.supports_jit = False"] if needs_eager else []
    for constant, name in weights.items():
        lines += expression_lines(call("self.add_weight", constant.shape, name=name), f"{_IN_METHOD}self.{name} = ")
    return lines


def _method(name: str, parameters: Sequence[Code], lines: list[str]) -> str:
    return "\n".join(function_lines(name, [Code("self"), *parameters], lines, INDENT))
