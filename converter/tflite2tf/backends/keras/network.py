"""Walks the op graph, and writes the statements of `build_model`: a native form for each operator that has one."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from string import ascii_lowercase
from typing import Any

from tflite2tf.analyses.meanings import metadata_lines
from tflite2tf.analyses.model_card import card_of
from tflite2tf.analyses.non_finite import NonFiniteValues
from tflite2tf.analyses.ranges import real_range
from tflite2tf.backends.keras.body import Body
from tflite2tf.backends.keras.code import Code, Variable, call, indexed, ops, unless_default
from tflite2tf.backends.keras.exact_numbers import keep_numbers_exact
from tflite2tf.backends.keras.forms import native_form
from tflite2tf.backends.keras.layer_classes import LayerClasses, Task, title
from tflite2tf.backends.keras.layer_names import LayerNames, Reserved, short_name
from tflite2tf.backends.keras.lowered import Lowered
from tflite2tf.backends.keras.model_name import suffix_for
from tflite2tf.backends.keras.parameters import Parameters, Weight, unrounded
from tflite2tf.backends.keras.primitives.translator import NeedsClass, Translator
from tflite2tf.backends.keras.refusals import needs_class, require_keras_types
from tflite2tf.backends.keras.stored_arrays import StoredArrays, keras_shape, keras_type
from tflite2tf.backends.keras.versions import faults_of_older_releases
from tflite2tf.backends.keras.waypoints import needs_waypoints, through_waypoints
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType, Model, Node, Value, dims
from tflite2tf.options import Options


def network_of(model: Model, options: Options, allows_classes: bool, taps: Sequence[Value] = ()) -> "Network":
    """Raises UnsupportedError with every problem. The model gets an attribute that lists the `taps`."""
    network = Network(model, options, allows_classes, taps, Reserved())
    conflicts = network.names.conflicts(network.body.operation_names())
    return Network(model, options, allows_classes, taps, conflicts) if any(conflicts) else network


class Network:
    def __init__(
        self, model: Model, options: Options, allows_classes: bool, taps: Sequence[Value], reserved: Reserved
    ) -> None:
        (self.signature,) = model.signatures.values()
        self.card = card_of(model)
        self.allows_classes, self._graph = allows_classes, self.signature.graph
        require_keras_types(self.signature)
        self.body, self.arrays, self.names = Body(), StoredArrays(), LayerNames(model, reserved)
        self.parameters, self.readers = Parameters(model), self._graph.consumers()
        self.fused_activations: set[Node] = set()  # those that became an argument of the layer before them
        new_function = partial(Lowered, model, NonFiniteValues(model, state_is_fed=True), self.parameters.values)
        self.classes = LayerClasses(self.arrays, new_function)
        self._translator = Translator(self.body, self.arrays, self._lone_weight, self.names)
        self._values = new_function(self._translator)
        self._shared: dict[Hashable, Code] = {}
        self._problems: dict[str, None] = {}

        self.faults = faults_of_older_releases(self._graph)
        for fault in self.faults:
            self.body.add(call("require_keras", fault.fixed_in, fault.backend, fault.effect))
        self.about = metadata_lines(model)
        self.input_names: list[str] = []
        self.output_names: list[str] = []
        self._inputs = [self._input(*end) for end in (self.signature.inputs | self.signature.state_inputs).items()]
        for node in self._graph.nodes:
            self._add(node)
        outputs = [self._output(*end) for end in (self.signature.outputs | self.signature.state_outputs).items()]
        if self._problems:
            raise UnsupportedError(list(self._problems))
        self._finish(outputs, taps, self.names.model + suffix_for(options))

    def read(self, value: Value) -> Code:
        """As a tensor of the functional model, which is all that a layer can be called on."""
        result = self._values.result(value)
        if result is None and value.producer and value.constant is None:  # its operator was put off
            self._lower(value.producer)
        elif isinstance(result, list) and value.producer:
            self._in_class(value.producer, [value], "a size that is known only at run time")
        tensor = self._values.tensor(value)
        code = self._translator(tensor)
        if self._values.is_symbolic(value):
            return code
        return self.body.assign(ops("where", ops("all", self._one()), code, code))

    def is_computed(self, value: Value) -> bool:
        """From the model's inputs."""
        return value.constant is None and self._values.is_symbolic(value)

    def is_read(self, value: Value) -> bool:
        return value in self.readers or value in self._graph.outputs

    def sole_reader(self, value: Value) -> Node | None:
        readers = self.readers.get(value, [])
        return readers[0] if len(readers) == 1 and value not in self._graph.outputs else None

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
    ) -> Code:
        """A layer of this class, such as `layers.Dense`, to be called. `weights` go by their paths inside it.

        `wrapper` is what a layer around it adds to its name. A helper only prepares for the operator's own layer.
        """
        key = (self.parameters.identity(node), kind) if weights and self.parameters.is_shared(node) else None
        if key not in self._shared:
            name = self.names.of(None if is_helper else node, kind.removeprefix("layers."), bool(weights), role)
            scope = f"{name}{wrapper}/{name}" if wrapper else name
            for path, (value, arrange) in weights.items():
                assert value.constant is not None
                self.arrays.weight(f"{scope}/{path}", value.constant, arrange)
            settings |= self.parameters.freezing(name, [weight.value.constant for weight in weights.values()])
            made = call(kind, *arguments, **settings, name=name)
            made.layer_name = name
            if key is None:
                return made
            self._shared[key] = self.body.assign(made, f"{name}_layer", keeps_name=True)
            self._shared[key].layer_name = name
        return self._shared[key]

    def apply(self, layer: Code, /, *arguments: Any, **keywords: Any) -> Variable:
        name = layer.layer_name
        if not isinstance(layer, Variable) and any(part.layer_name for part in layer.variables()):
            if name not in self._shared:  # the wrapper of a shared layer is shared too
                self._shared[name] = self.body.assign(layer, f"{name}_layer", keeps_name=True)
                self._shared[name].layer_name = name
            layer = self._shared[name]
        return self.body.assign(call(layer, *arguments, **keywords), name)

    def _input(self, name: str, value: Value) -> Variable:
        shape = keras_shape(value)
        self.input_names.append(self.names.exactly(name, "input"))
        settings = unless_default(dtype=(keras_type(value.dtype), "float32")) | {"name": self.input_names[-1]}
        if shape and shape[0] is None:
            made = call("keras.Input", shape[1:], **settings)
        else:
            made = call("keras.Input", batch_shape=shape, **settings)
        low, high, step = real_range(value)
        expected = f"from {low:.4g} to {high:.4g}" if step and name in self.signature.inputs else ""
        checked = variable = self.body.assign(made, self._end_hint(name, "input"), expected)
        if shape and dims.is_static(shape) and name in self.signature.inputs:
            checked = self.body.assign(ops("reshape", variable, shape), "checked", "fails for any other batch")
        self._values.bind(value, checked)
        return variable

    def _end_hint(self, name: str, side: str) -> str:
        if name in self.signature.state_inputs:
            return "state" if side == "input" else "next_state"
        hint = short_name(name)
        return f"{side}s" if hint.lower() in ("", side) else hint

    def _add(self, node: Node) -> None:
        is_weight = node.op == "FakeQuantize" and unrounded(node.output) in self.parameters.values
        if node.op == "Const" or is_weight:  # either waits for a layer to own it
            return
        try:
            results = self._native_results(node)
            if results is None:
                self._lower(node)
            for value, code in zip(node.outputs, results or ()):
                self._values.bind(value, self._translator.let(code))
        except (NeedsClass, UnsupportedError) as error:
            self._refuse(node, error)
        for value in node.outputs:
            self._describe(node, value)

    def _native_results(self, node: Node) -> Sequence[Code] | None:
        if node in self.fused_activations:
            return [self.read(node.input(0))]
        form = native_form(node)
        found = form(self, node) if form and all(value.dtype is DType.FLOAT32 for value in node.outputs) else None
        return [found] if isinstance(found, Code) else found

    def _refuse(self, node: Node, error: NeedsClass | UnsupportedError) -> None:
        lines = [needs_class(node, str(error))] if isinstance(error, NeedsClass) else error.problems
        self._problems.update(
            (line if line.startswith(("subgraph", node.place)) else f"{node.place}: {line}", None) for line in lines
        )
        for value in node.outputs:  # so that the walk can go on to the other problems
            self._values.bind(value, Variable("refused"))

    def _lower(self, node: Node) -> None:
        for value in node.operands:
            if value.producer and value.constant is None and self._values.result(value) is None:
                self._lower(value.producer)
        first = len(self.body.statements)
        self._values.run(node)
        failures = [result for value in node.outputs if isinstance(result := self._values.result(value), Exception)]
        if failures and isinstance(failures[0], UnsupportedError):
            raise failures[0]
        if failures:
            self._in_class(node, node.outputs, str(failures[0]))
        else:
            self.body.group(first, title(node))

    def _in_class(self, node: Node, outputs: Sequence[Value], why: str) -> None:
        """With the operators before it whose results are not tensors here, such as sizes."""
        if not self.allows_classes:
            raise NeedsClass(why)
        nodes, inputs = [node], dict[Value, None]()
        for member in nodes:
            for value in member.operands:
                if value in self.parameters.values or (
                    isinstance(self._values.result(value), Code) and self.is_computed(value)
                ):
                    inputs[value] = None
                elif value.producer and value.constant is None and value.producer not in nodes:
                    nodes.append(value.producer)
        name = self.names.of(node, title(node))
        task = Task([each for each in self._graph.nodes if each in nodes], list(inputs), outputs, why)
        has_narrow_floats = any(value.dtype and value.dtype.is_float and value.dtype.bits < 32 for value in inputs)
        layer = call(
            self.classes.define(task, name), **unless_default(autocast=(not has_narrow_floats, True)), name=name
        )
        called = call(layer, *([self.read(value) for value in inputs] or [self._one()]))
        results = (
            self.body.unpack(called, [name] * len(outputs)) if len(outputs) > 1 else [self.body.assign(called, name)]
        )
        for value, result in zip(outputs, results):
            self._values.bind(value, result)

    def _one(self) -> Code:
        if "one" not in self._shared:
            ones = ops("ones_like", ops("sum", self._inputs[0]), "float32")
            self._shared["one"] = self.body.assign(ops("reshape", ones, (1,)), "one", keeps_name=True)
            self.body.statements[-1].heading = "Only what is computed from an input belongs to the model."
        return self._shared["one"]

    def _lone_weight(self, constant: Constant, name: str) -> Code:
        """A weight that no stock layer has a place for is the kernel of a layer that multiplies it by one."""
        if constant not in self._shared:
            has_batch_axis = constant.shape[:1] == (1,) and len(constant.shape) > 1
            shape, layer_name = constant.shape[has_batch_axis:] or (1,), self.names.exactly(short_name(name), "weight")
            axes = ascii_lowercase[1 : len(shape) + 1]
            self.arrays.weight(f"{layer_name}/kernel", constant, lambda array: array.reshape(shape))
            freezing = self.parameters.freezing(layer_name, [constant])
            layer = call("layers.EinsumDense", f"a,{axes}->a{axes}", shape, **freezing, name=layer_name)
            weight = self.body.assign(call(layer, self._one()), layer_name, keeps_name=True)
            whole = indexed(weight, [] if has_batch_axis else [0] * (1 + (not constant.shape)))
            self._shared[constant] = self._translator.let(whole)
        return self._shared[constant]

    def _describe(self, node: Node, value: Value) -> None:
        """Gives its variable a name, and its shape in a comment."""
        variable, readers = self._values.result(value), self.readers.get(value, ())
        if not isinstance(variable, Variable) or any(variable is self._values.result(v) for v in node.operands):
            return
        if len(readers) > 1 and any(map(self._leads_to_sum, readers)):
            variable.hint = "shortcut"
        elif variable.is_temporary:
            variable.hint = name if (name := short_name(value.name)) not in ("", self.names.model) else title(node)
        if value.shape and len(value.shape) > 1:
            variable.shape = "x".join(str(size) if isinstance(size, int) else "?" for size in value.shape[1:])

    def _leads_to_sum(self, node: Node) -> bool:
        """Directly, or through a projection or the like."""
        after = self.sole_reader(node.outputs[0]) if sum(v.constant is None for v in node.operands) == 1 else node
        return after is not None and after.op == "ADD" and all(value.constant is None for value in after.operands)

    def _output(self, name: str, value: Value) -> Code:
        try:
            code = self.read(value)
        except (NeedsClass, UnsupportedError) as error:
            self._refuse(value.producer or Node("the output", [], []), error)
            code = Variable("refused")
        assert isinstance(code, Variable)
        if code in self._inputs:
            code = self.apply(call("layers.Identity", autocast=False, name=self.names.exactly(name, "output")), code)
        code.is_temporary = False
        code.hint, code.keeps_name = self._end_hint(name, "output"), True
        self.output_names.append(self.body.layer_name_of(code) or name)
        return code

    def _finish(self, outputs: list[Code], taps: Sequence[Value], name: str) -> None:
        if needs_waypoints(self.body, self._inputs, outputs):
            self.output_names[0] = self.names.exactly("outputs", "output")
            outputs[0] = through_waypoints(self.body, self._inputs, outputs, self.output_names[0])
        ends = (items[0] if len(items) == 1 else items for items in (self._inputs, outputs))
        model = self.body.assign(call("keras.Model", *ends, name=name), "model", keeps_name=True)
        self.body.statements[-1].heading = ""
        if taps:
            found = [self._values.result(value) if self.is_computed(value) else None for value in taps]
            tapped = [result if isinstance(result, Code) else None for result in found]
            self.body.add(call("object.__setattr__", model, "taps", tapped))
        loading = Body()
        loading.add(call("load_weights", model, Code("weights"), Code("partial")))
        self.body.add(Code("if weights is not None"), loading)
        self.body.returns(model)
        self.body.drop_unread()
        keep_numbers_exact(self.body, is_saved=not self.allows_classes)
        self.arrays.keep_weights_of(self.body.layer_names())
