"""Walks the op graph, and writes it as one flat `forward`."""

from typing import NamedTuple

from tflite2tf.analyses.tensor_names import Scopes
from tflite2tf.backends.source.detection import DETECTIONS
from tflite2tf.backends.source.hints import hint_for_end, hint_for_result, is_same_thing, is_shortcut, shape_comment
from tflite2tf.backends.source.titles import title
from tflite2tf.backends.torch.builder import ModuleBuilder
from tflite2tf.backends.torch.forms.registry import FORMS
from tflite2tf.backends.torch.members import Member, buffer
from tflite2tf.backends.torch.translator import Held
from tflite2tf.backends.torch.vocabulary import attribute, method, one_or_tuple, torch, torch_type
from tflite2tf.codegen.expressions import Code, Name, Variable, literal, operation, subscript
from tflite2tf.codegen.labels import Label
from tflite2tf.codegen.statements import Body
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType, Model, Node, Signature, Value, dims
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes
from tflite2tf.text.quoting import quoted

_COLOUR_CHANNELS = (3, 4)


class Network(NamedTuple):
    model: Model
    signature: Signature
    name: str  # the original's, as far as the tensors tell
    body: Body
    initial_state: Body | None  # the body of `initial_state`, if there is state
    needs_eager: bool  # a loop or a size depends on the data
    held: dict[Value, Held]  # the variable that holds each value which the outputs need


def network_of(model: Model) -> Network:
    """Raises UnsupportedError with the problems of every operator."""
    [signature] = model.signatures.values()
    _require_types(signature)
    walk = _Walk(model)
    walk.run()
    builder = walk.builder
    builder.body.drop_unread()
    alive = {target for statement in builder.body.statements for target in statement.targets}
    held = {value: result for value, result in walk.held.items() if result.code in alive}
    needs_eager = builder.translator.needs_eager
    return Network(model, signature, walk.name, builder.body, _initial_state(signature), needs_eager, held)


def _require_types(signature: Signature) -> None:
    def lacks(value: Value) -> bool:
        return value.dtype in (None, DType.STRING, DType.RESOURCE)

    problems = [
        f"signature {quoted(signature.key)}: {quoted(name)} is {value.dtype}, which PyTorch has no tensors of"
        for name, value in (signature.inputs | signature.outputs).items()
        if lacks(value) or value.dtype is DType.VARIANT
    ]
    for node in (node for graph in signature.graph.reachable() for node in graph.nodes if node.op != "Const"):
        if lacking := next(filter(lacks, (*node.operands, *node.outputs)), None):
            problems.append(f"{node.place}: it computes with {lacking.dtype}, which PyTorch has no tensors of")
    if problems:
        raise UnsupportedError(problems)


class _Walk:
    def __init__(self, model: Model) -> None:
        self.builder = ModuleBuilder(model)
        self.name = Scopes(model).model_name
        self.held: dict[Value, Held] = {}
        self._signature = self.builder.signature
        self._body = self.builder.body
        self._taken: set[Code] = set()  # the variables that hold a value
        self._from_layers: set[Value] = set()  # the results of layers, and of their activations
        self._problems: list[str] = []

    def run(self) -> None:
        signature = self._signature
        inputs = signature.inputs | signature.state_inputs
        self._body.parameters = [Variable(hint_for_end(signature, name, "input"), keeps_name=True) for name in inputs]
        self._require_fixed_batch()
        for value, variable in zip(inputs.values(), self._body.parameters):
            self.builder.bind(value, self._in_quick_memory_format(value, variable))
        self._taken.update(self._body.parameters)
        if inputs:
            self.builder.translator.first_input = self._body.parameters[0]
        for node in signature.graph.nodes:
            if node.op != "Const":
                self._add_node(node)
        outputs = [self._output(name, value) for name, value in (signature.outputs | signature.state_outputs).items()]
        if self._problems:
            raise UnsupportedError(list(dict.fromkeys(self._problems)))
        self._body.returns(literal(one_or_tuple(outputs)))

    def _in_quick_memory_format(self, value: Value, variable: Variable) -> Code:
        """Has an NCHW photo keep its channels together in memory. Convolutions hand that on, and are quicker in it."""
        shape = value.shape or ()
        is_photo = len(shape) == 4 and shape[1] in _COLOUR_CHANNELS and shape[3] not in _COLOUR_CHANNELS
        is_convolved = any(node.op == "CONV_2D" for node in self._signature.graph.nodes) if is_photo else False
        if not is_convolved or value.dtype is not DType.FLOAT32 or value not in self._signature.inputs.values():
            return variable
        packed = method(variable, "contiguous", memory_format=Name("torch.channels_last"))
        result = self._body.assign(packed, "image")
        self._taken.add(result)
        return result

    def _require_fixed_batch(self) -> None:
        """A model whose batch could not be freed might otherwise mix the rows of a larger one, and not fail."""
        for value, variable in zip(self._signature.inputs.values(), self._body.parameters):
            if value.shape and dims.is_static(value.shape):
                test = operation("{} == {}", subscript(attribute(variable, "shape"), 0), value.shape[0])
                self._body.add(torch("_assert", test, "its sizes are fixed"))
                return

    def _add_node(self, node: Node) -> None:
        builder = self.builder
        translator = builder.translator
        first = len(self._body.statements)
        translator.node = node
        translator.operands = [builder.values.tensor(value) for value in node.operands if value.constant is None]
        try:
            if not self._write_form(node):
                self._lower(node)
                self._body.group(first, title(node))
        except UnsupportedError as error:
            self._refuse(node, error)
        self._body.place(first, node.use)
        codes = (code for statement in self._body.statements[first:] for code in statement.walk())
        layer = next((code for code in codes if isinstance(code, Member) and set(code.weights) - {""}), None)
        for value in node.outputs:
            self._describe(node, value, layer if value is node.output else None)

    def _write_form(self, node: Node) -> bool:
        """Writes the operator's native form, unless it has none or that declines."""
        form = FORMS.get(node.kind)
        if form is None or any(value.dtype is not DType.FLOAT32 for value in node.outputs):
            return False
        found = form(self.builder, node)
        if found is None:
            return False
        for value, result in zip(node.outputs, found if isinstance(found, list) else [found], strict=True):
            self.builder.bind(value, result)
        return True

    def _lower(self, node: Node) -> None:
        self.builder.values.run(node)
        for value in filter(self.builder.is_read, node.outputs):
            if isinstance(failure := self.builder.values.result(value), UnsupportedError):
                raise failure

    def _refuse(self, node: Node, error: UnsupportedError) -> None:
        places = ("subgraph", node.place)
        self._problems += [line if line.startswith(places) else f"{node.place}: {line}" for line in error.problems]
        for value in node.outputs:  # so that the walk can go on to the other problems
            self.builder.bind(value, Variable("refused"))

    def _describe(self, node: Node, value: Value, layer: Member | None) -> None:
        """Gives the value's variable a hint for its name, and its shape for a comment."""
        builder = self.builder
        if not isinstance(builder.values.result(value), Code | Held) or value.dtype is DType.VARIANT:
            return
        held = builder.as_held(value)
        variable = held.code
        if not isinstance(variable, Variable) or variable in self._taken:
            return
        self._taken.add(variable)
        if variable not in builder.translator.from_control_flow:
            self.held[value] = held
        if is_shortcut(value):
            variable.hint = "shortcut"
        elif layer:
            variable.hint = layer.label
            self._from_layers.add(value)
        elif before := self._variable_before(node):
            variable.hint = before.hint
        elif variable.is_temporary:
            variable.hint = hint_for_result(node, value, self.name)
        variable.shape = shape_comment(builder.translator.held_shape(builder.values.tensor(value)))

    def _variable_before(self, node: Node) -> Variable | None:
        """Returns the operand's variable, if the result is still that to a reader, as after an activation."""
        is_activation = traits_of(node).axes is Axes.ELEMENTWISE and node.input(0) in self._from_layers
        held = self.held.get(node.input(0)) if is_activation or is_same_thing(node) else None
        if is_activation:
            self._from_layers.add(node.output)
        return held.code if held and isinstance(held.code, Variable) and not held.code.keeps_name else None

    def _output(self, name: str, value: Value) -> Code:
        self.builder.translator.operands = []
        try:
            variable = self.builder.read(value)
        except UnsupportedError as error:
            self._refuse(value.producer or Node("the output", [], []), error)
            return Variable("refused")
        assert isinstance(variable, Variable)
        if len(self._signature.graph.outputs) > 1 and variable not in self._body.parameters:
            if variable.hint not in DETECTIONS:
                variable.hint = hint_for_end(self._signature, name, "output")
            variable.is_temporary = False
            variable.keeps_name = True
        return variable


def _initial_state(signature: Signature) -> Body | None:
    if not signature.state:
        return None
    body = Body()
    zero = buffer(Label("", "zero"), Constant.of(0, DType.FLOAT32))
    pairs = zip(signature.state, signature.state_inputs.values())
    body.returns(literal([_first_value(state.initial, value, zero) for state, value in pairs]))
    return body


def _first_value(initial: Constant, value: Value, zero: Member) -> Code:
    """Returns one state's first value. If the file has it for one row, it is repeated for the model's batch."""
    sizes: list[object] = list(initial.shape)
    is_repeated = bool(value.shape) and initial.shape[0] == 1 and value.shape is not None and value.shape[0] != 1
    if value.shape and is_repeated:
        sizes[0] = value.shape[0] if isinstance(value.shape[0], int) else Name("batch_size")
    if not initial.numpy().any():
        settings = {} if initial.dtype is DType.FLOAT32 else {"dtype": torch_type(initial.dtype)}
        return method(zero, "new_zeros", *sizes or [()], **settings)
    member = buffer(Label("", "initial"), initial)
    return method(member, "repeat_interleave", sizes[0], dim=0) if is_repeated else method(member, "clone")
