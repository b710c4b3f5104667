"""Layer classes of the generated module, for operators that a functional model cannot say."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

from tflite2tf.backends.keras.body import Body
from tflite2tf.backends.keras.code import INDENT, Code, Variable, call, literal, ops
from tflite2tf.backends.keras.exact_numbers import keep_numbers_exact
from tflite2tf.backends.keras.layer_names import short_name
from tflite2tf.backends.keras.lowered import Lowered
from tflite2tf.backends.keras.primitives.translator import Translator
from tflite2tf.backends.keras.stored_arrays import StoredArrays, keras_shape, keras_type
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, Node, Value

_LONGEST_TITLE = 32


class Task(NamedTuple):
    """What one layer does. The last node is what it is for; those before it work out sizes."""

    nodes: Sequence[Node]
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    why: str  # completes "it needs a layer class of its own, for ..."


def title(node: Node) -> str:
    """`RESIZE_BILINEAR` is `ResizeBilinear`."""
    words = re.findall(r"[A-Za-z0-9]+", (node.custom_code or node.op)[:_LONGEST_TITLE])
    joined = "".join(word.title() if word.isupper() else word[:1].upper() + word[1:] for word in words)
    return joined if joined[:1].isalpha() else f"Custom{joined}"


class LayerClasses:
    def __init__(self, arrays: StoredArrays, new_function: Callable[[Translator], Lowered]) -> None:
        self._arrays, self._new_function = arrays, new_function
        self._names: dict[str, str] = {}  # by the text inside the class
        self._owners: dict[Constant, str] = {}
        self.needs_eager = False

    @property
    def texts(self) -> list[str]:
        decorator = "@keras.saving.register_keras_serializable()"
        return [f"{decorator}\nclass {name}(layers.Layer):\n{text}" for text, name in self._names.items()]

    def define(self, task: Task, layer_name: str) -> str:
        """Returns the name of the class, which other layers may have too. Raises UnsupportedError."""
        parameters = [Variable(short_name(value.name)) for value in task.inputs] or [Variable("unused")]
        body = Body(parameters)
        weights: dict[Constant, str] = {}
        translator = Translator(body, self._arrays, partial(self._own, weights, layer_name), names=None)
        function = self._new_function(translator)
        for value, parameter in zip(task.inputs, parameters):
            function.bind(value, parameter)
        for node in task.nodes:
            function.run(node)
        results = [translator.as_tensor(function.tensor(value)) for value in task.outputs]
        body.returns(_one_or_list(results))
        keep_numbers_exact(body, is_saved=False)
        body.tidy()
        body.name_variables()
        self.needs_eager |= translator.needs_eager

        specs = [call("keras.KerasTensor", keras_shape(value), keras_type(value.dtype)) for value in task.outputs]
        methods = [
            [f'{INDENT}"""Stock layers cannot say {task.why}."""'],
            _method("build", [Code("input_shape")], _setup(weights, translator.needs_eager)),
            _method("call", parameters, body.lines(2 * INDENT)),
            _method("compute_output_spec", [Code("*inputs")], _one_or_list(specs).lines(2 * INDENT + "return ")),
        ]
        text = "\n\n".join("\n".join(lines) for lines in methods if lines)
        names = (f"{title(task.nodes[-1])}Layer{number or ''}" for number in count())
        return self._names.setdefault(text, next(name for name in names if name not in self._names.values()))

    def _own(self, weights: dict[Constant, str], layer_name: str, constant: Constant, name: str) -> Code:
        if self._owners.setdefault(constant, layer_name) != layer_name:
            raise UnsupportedError("a weight that the subgraphs of several operators share")
        if constant not in weights:
            weights[constant] = f"weight_{len(weights)}"
            self._arrays.weight(f"{layer_name}/{weights[constant]}", constant)
        return ops("convert_to_tensor", Code(f"self.{weights[constant]}"))


def _one_or_list(items: Sequence[Code]) -> Code:
    return items[0] if len(items) == 1 else literal(list(items))


def _setup(weights: dict[Constant, str], needs_eager: bool) -> list[str]:
    lines = [2 * INDENT + "self.supports_jit = False"] * needs_eager
    for constant, name in weights.items():
        lines += call("self.add_weight", constant.shape, name=name).lines(f"{2 * INDENT}self.{name} = ")
    return lines


def _method(name: str, parameters: Sequence[Code], lines: list[str]) -> list[str]:
    return lines and [*call(f"def {name}", Code("self"), *parameters).lines(INDENT, ":"), *lines]
