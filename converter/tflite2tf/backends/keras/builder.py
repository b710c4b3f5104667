"""The statements of `build_model` while they are written: layers, their weights, and the code for each value.

A native form (see `forms`) writes an operator with `layer` and `apply`. Any other operator goes to `lower`.
"""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from string import ascii_lowercase
from typing import Any, NamedTuple

from tflite2tf.analyses.non_finite import NonFiniteValues
from tflite2tf.analyses.tensor_names import short_name, torch_scopes
from tflite2tf.backends.keras.layer_classes import LayerClasses, Task
from tflite2tf.backends.keras.layer_names import LayerNames
from tflite2tf.backends.keras.lowered import Lowered
from tflite2tf.backends.keras.primitives.translator import Translator
from tflite2tf.backends.keras.refusals import RUN_TIME_SIZE, NeedsClass
from tflite2tf.backends.keras.stored_arrays import StoredArrays
from tflite2tf.backends.keras.vocabulary import indexed, ops
from tflite2tf.backends.source.parameters import Parameters, Weight
from tflite2tf.backends.source.titles import title
from tflite2tf.codegen.expressions import Code, LateText, Variable, call
from tflite2tf.codegen.statements import Body
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, Model, Node, Value


class Layer(NamedTuple):
    code: Code  # the call that makes it; or, if it is applied several times, its variable
    name: LateText


class ModelBuilder:
    def __init__(self, model: Model, allows_classes: bool, is_flat: bool = False) -> None:
        (self.signature,) = model.signatures.values()
        self.allows_classes = allows_classes
        self.is_flat = is_flat
        self.ranges = Variable("ranges", keeps_name=True)  # the argument that turns on calibrated clamps
        self.body = Body()
        self.arrays = StoredArrays()
        self.names = LayerNames(model, is_flat)
        self.parameters = Parameters(model)
        new_function = partial(Lowered, model, NonFiniteValues(model, state_is_fed=True), self.parameters.values)
        self.classes = LayerClasses(self.arrays, new_function)
        self._translator = Translator(self.body, self.arrays, self._lone_weight, self.names)
        self.values = new_function(self._translator)
        self.inputs: list[Variable] = []
        self.made_by: dict[Code, LateText] = {}  # the name of the layer that each result of `apply` comes from
        self.inner_names: dict[LateText, LateText] = {}  # of the layer in each wrapper
        self.fused_activations: set[Node] = set()  # those that became an argument of the layer before them
        self._shared_layers: dict[Hashable, Layer] = {}
        self._lone_weights: dict[Constant, Code] = {}
        self._one_variable: Variable | None = None
        self.node: Node | None = None  # the one that is being written

    def begin(self, node: Node | None) -> None:
        """Says which operator is written next."""
        self.node = node
        if not self.is_flat:  # what an earlier operator made for its own needs would tie the two together
            self._translator.ones.clear()

    def read(self, value: Value) -> Code:
        """Returns the value as a tensor of the functional model, which is all that a layer can be called on."""
        code = self.operand(value)
        if self.values.is_symbolic(value):
            return code
        return self.body.assign(ops("where", ops("all", self._one()), code, code))  # it now depends on an input

    def operand(self, value: Value) -> Code:
        """Returns the value for a function of `keras.ops`, which also takes an array beside a tensor."""
        if value.producer and self._is_put_off(value):
            self.lower(value.producer)
        elif value.producer and isinstance(self.values.result(value), list):
            self._in_class(value.producer, [value], RUN_TIME_SIZE)
        return self._translator(self.values.tensor(value))

    def bind(self, value: Value, code: Code) -> None:
        """Gives the code that computes a value from the model's inputs."""
        self.values.bind(value, self._translator.let(code))

    def is_computed(self, value: Value) -> bool:
        """Whether the value is computed from the model's inputs."""
        return value.constant is None and self.values.is_symbolic(value)

    def is_read(self, value: Value) -> bool:
        return bool(value.readers) or value in self.signature.graph.outputs

    def only_reader(self, value: Value) -> Node | None:
        """Returns the one node that reads the value, unless the model gives the value too."""
        return None if value in self.signature.graph.outputs else value.only_reader

    def layer(
        self,
        node: Node,
        kind: str,
        /,
        *arguments: Any,
        weights: Mapping[str, Weight] = {},
        wrapper: str = "",
        is_helper: bool = False,
        role: str = "",
        **settings: Any,
    ) -> Layer:
        """Returns a layer of this class, such as `layers.Dense`. Operators that share their weights get the same one.

        `weights` go by their paths inside the layer. `wrapper` is the ending that it will get from `wrapped`.
        A helper only prepares for the operator's own layer, and is not named after it. `role` is for `LayerNames.of`.
        """
        is_shared = bool(weights) and self.parameters.is_shared(node)
        key = (self.parameters.layer_key(node), kind) if is_shared else None
        if key in self._shared_layers:
            return self._shared_layers[key]
        name = self.names.of(None if is_helper else node, kind.removeprefix("layers."), bool(weights), role)
        for path, (value, arrange, is_idle) in weights.items():
            assert value.constant is not None
            self.arrays.add_weight(name, path, value.constant, arrange, wrapper, is_idle)
        settings |= self.parameters.freezing(name, [weight.value.constant for weight in weights.values()])
        layer = Layer(call(kind, *arguments, **settings, name=name), name)
        return self._shared(key, layer) if is_shared else layer

    def wrapped(self, layer: Layer, kind: str, ending: str, *arguments: Any, **settings: Any) -> Layer:
        """Returns a layer around another, which names itself after that one, with this `ending`."""
        wrapper = Layer(call(kind, layer.code, *arguments, **settings), layer.name.followed_by(ending))
        self.inner_names[wrapper.name] = layer.name
        if not isinstance(layer.code, Variable):
            return wrapper
        return self._shared_layers.get(layer) or self._shared(layer, wrapper)

    def _shared(self, key: Hashable, layer: Layer) -> Layer:
        variable = self.body.assign(layer.code, layer.name.followed_by("_layer"), keeps_name=True)
        self._shared_layers[key] = Layer(variable, layer.name)
        return self._shared_layers[key]

    def apply(self, layer: Layer, /, *arguments: Any, **keywords: Any) -> Variable:
        result = self.body.assign(call(layer.code, *arguments, **keywords), layer.name)
        self.made_by[result] = layer.name
        return result

    def apply_for_several(
        self, layer: Layer, hints: Sequence[str | LateText], /, *arguments: Any, **keywords: Any
    ) -> list[Variable]:
        """Applies a layer that gives a list, and returns a variable for each hint."""
        results = self.body.unpack(call(layer.code, *arguments, **keywords), hints)
        self.made_by.update(dict.fromkeys(results, layer.name))
        return results

    def lower(self, node: Node) -> None:
        """Writes an operator in `keras.ops`: in the functional model if that can express it, and else in a class."""
        for value in node.operands:
            if value.producer and self._is_put_off(value):
                self.lower(value.producer)
        first = len(self.body.statements)
        self.values.run(node)
        results = map(self.values.result, node.outputs)
        failure = next((result for result in results if isinstance(result, Exception)), None)
        if isinstance(failure, UnsupportedError):
            raise failure
        if failure:
            self._in_class(node, node.outputs, str(failure))
        else:
            self.body.group(first, title(node))

    def _is_put_off(self, value: Value) -> bool:
        """Whether its operator has not been written, as the rounding of a weight is not until something reads it."""
        return value.constant is None and self.values.result(value) is None

    def _in_class(self, node: Node, outputs: Sequence[Value], why: str) -> None:
        """Writes an operator as a layer of a class of its own."""
        if not self.allows_classes:
            raise NeedsClass(why)
        task = self._task(node, outputs, why)
        name = self.names.of(node, title(node))
        has_narrow_floats = any(value.dtype and value.dtype.is_float and value.dtype.bits < 32 for value in task.inputs)
        settings = {"autocast": False} if has_narrow_floats else {}
        layer = call(self.classes.define(task, name), **settings, name=name)
        arguments = [self.read(value) for value in task.inputs] or [self._one()]
        if len(outputs) == 1:
            results = [self.body.assign(call(layer, *arguments), name)]
        else:
            results = self.body.unpack(call(layer, *arguments), [name] * len(outputs))
        for value, result in zip(outputs, results):
            self.bind(value, result)

    def _task(self, node: Node, outputs: Sequence[Value], why: str) -> Task:
        """Gathers the operator, and those before it whose results are no tensors of the model, such as sizes."""
        nodes = [node]
        inputs: dict[Value, None] = {}
        for member in nodes:
            for value in member.operands:
                is_tensor = isinstance(self.values.result(value), Code) and self.is_computed(value)
                if is_tensor or value in self.parameters.values:
                    inputs[value] = None
                elif value.producer and value.constant is None and value.producer not in nodes:
                    nodes.append(value.producer)
        in_order = [each for each in self.signature.graph.nodes if each in nodes]
        return Task(in_order, list(inputs), outputs, why)

    def _one(self) -> Code:
        """Returns a tensor `[1.0]` that Keras takes to be computed from an input."""
        if self._one_variable is None:
            one = ops("reshape", ops("ones_like", ops("sum", self.inputs[0]), "float32"), (1,))
            heading = "Only what is computed from an input belongs to the model."
            self._one_variable = self.body.assign(one, "one", keeps_name=True, heading=heading)
            self.body.statements[-1].is_shared = True
        return self._one_variable

    def _lone_weight(self, constant: Constant, tensor_name: str) -> Code:
        """Returns a weight that no stock layer has a place for."""
        if constant not in self._lone_weights:
            if self.node and torch_scopes(self.node) and not self.is_flat:
                name = self.names.of(self.node, "Weight", has_weights=True)
            else:
                name = self.names.like(short_name(tensor_name), "weight", has_weights=True)
            write = self._in_own_layer if self.allows_classes and not self.is_flat else self._as_kernel
            self._lone_weights[constant] = write(constant, name)
        return self._lone_weights[constant]

    def _in_own_layer(self, constant: Constant, name: LateText) -> Code:
        """Returns the weight of a `Weight`. That is called on a tensor at hand, only to be a part of the model."""
        self.arrays.add_weight(name, "kernel", constant)
        layer = call("Weight", constant.shape, **self.parameters.freezing(name, [constant]), name=name)
        operands = self.node.operands if self.node and self.parameters.has_one_reader(constant) else []
        results = (
            self.values.result(value) for value in operands if value.constant is None and self.is_computed(value)
        )
        at_hand = next((result for result in results if isinstance(result, Variable)), None)
        result = self.body.assign(call(layer, at_hand or self.inputs[0]), name, keeps_name=True)
        result.shape = "x".join(map(str, constant.shape))
        self.body.statements[-1].is_shared = at_hand is None
        return result

    def _as_kernel(self, constant: Constant, name: LateText) -> Code:
        """Returns the weight as the kernel of a stock layer that multiplies it by one."""
        shape: tuple[int, ...]  # of the kernel, which needs an axis. The result has a further first axis, of size 1.
        if not constant.shape:
            shape, index = (1,), [0, 0]
        elif len(constant.shape) > 1 and constant.shape[0] == 1:
            shape, index = constant.shape[1:], []
        else:
            shape, index = constant.shape, [0]
        self.arrays.add_weight(name, "kernel", constant, lambda array: array.reshape(shape))
        axes = ascii_lowercase[1 : len(shape) + 1]
        freezing = self.parameters.freezing(name, [constant])
        layer = call("layers.EinsumDense", f"a,{axes}->a{axes}", shape, **freezing, name=name)
        result = self.body.assign(call(layer, self._one()), name, keeps_name=True)
        return self._translator.let(indexed(result, index))
