"""An op graph as the body of `build_model`, with its arrays and the classes that it needs."""

from collections.abc import Sequence
from typing import NamedTuple

from tflite2tf.analyses.meanings import metadata_lines
from tflite2tf.analyses.model_card import card_of
from tflite2tf.backends.keras.builder import ModelBuilder
from tflite2tf.backends.keras.exact_numbers import keep_numbers_exact
from tflite2tf.backends.keras.layer_classes import LayerClasses
from tflite2tf.backends.keras.signatures import dialect
from tflite2tf.backends.keras.stored_arrays import StoredArrays, keras_type
from tflite2tf.backends.keras.versions import Fault, faults_of_older_releases
from tflite2tf.backends.keras.vocabulary import operation_names
from tflite2tf.backends.keras.walk import Walk
from tflite2tf.backends.keras.waypoints import needs_waypoints, through_waypoints
from tflite2tf.backends.source.parameters import Parameters
from tflite2tf.cards import Card
from tflite2tf.codegen.definitions import Definition, Folded
from tflite2tf.codegen.expressions import Code, Name, Variable, call, literal, one_or_list, text_of
from tflite2tf.codegen.folding import fold
from tflite2tf.codegen.statements import Body, Statement
from tflite2tf.ir import Model, Node, Signature, Value
from tflite2tf.ir.graph import CarriedState
from tflite2tf.options import Options


class Network(NamedTuple):
    signature: Signature
    body: Body
    blocks: list[Definition]
    initial_state: Body | None  # the body of `initial_state`, if there is state
    arrays: StoredArrays
    classes: LayerClasses
    parameters: Parameters
    input_names: list[str]
    output_names: list[str]  # of the layers that give the outputs; an operation's output has the signature's name
    fused_activations: set[Node]  # those that became an argument of the layer before them
    faults: list[Fault]
    about: list[str]  # what the file's metadata says
    card: Card


def network_of(model: Model, options: Options, allows_classes: bool, taps: Sequence[Value] = ()) -> Network:
    """Raises UnsupportedError with every problem.

    With `taps`, the Keras model gets an attribute that lists them. Its source then has no blocks, but the same names.
    """
    builder = ModelBuilder(model, allows_classes, options.flat)
    body = builder.body
    faults = faults_of_older_releases(builder.signature.graph)
    for fault in faults:
        body.add(call("require_keras", fault.fixed_in, fault.backend, fault.effect))
    walk = Walk(builder)
    walk.run()
    if needs_waypoints(body, builder.inputs, walk.outputs):
        walk.output_names[0] = name = builder.names.like("outputs", "output")
        walk.outputs[0] = through_waypoints(body, builder.inputs, walk.outputs, name)
    keras_model = _return_model(builder, walk.outputs, builder.names.scopes.model_name)
    keep_numbers_exact(body, is_saved=not allows_classes)
    every_statement = body.statements
    body.drop_unread()
    operations = operation_names(body)
    blocks, folded, taken = Folded([], body, set()) if options.flat else fold(body, dialect(operations))
    if taps:
        listing = call("object.__setattr__", keras_model, "taps", [_tensor_or_none(builder, value) for value in taps])
        body.statements = [*every_statement[:-1], Statement((), listing), every_statement[-1]]
        body.drop_unread()
        blocks, folded = [], body
    codes = set(body.walk())
    folded.parameters = [builder.ranges] if builder.ranges in codes else []
    initial_state = _initial_state(builder.signature, builder.arrays)

    builder.names.decide(operations | operation_names(body), taken)
    builder.arrays.finish(codes, taken)
    return Network(
        signature=builder.signature,
        body=folded,
        blocks=blocks,
        initial_state=initial_state,
        arrays=builder.arrays,
        classes=builder.classes,
        parameters=builder.parameters,
        input_names=[name.text for name in walk.input_names],
        output_names=[text_of(name) for name in walk.output_names],
        fused_activations=builder.fused_activations,
        faults=faults,
        about=metadata_lines(model),
        card=card_of(model),
    )


def _return_model(builder: ModelBuilder, outputs: Sequence[Code], name: str) -> Variable:
    """Writes the last statements, which make the model, load its weights and return it."""
    body = builder.body
    made = call("keras.Model", one_or_list(builder.inputs), one_or_list(outputs), name=name)
    model = body.assign(made, "model", keeps_name=True, heading="")
    loading = Body()
    loading.add(call("load_weights", model, Name("weights"), Name("partial")))
    body.add(Code("if {} is not None", [Name("weights")]), loading)
    body.returns(model)
    return model


def _tensor_or_none(builder: ModelBuilder, value: Value) -> Code | None:
    result = builder.values.result(value)
    return result if isinstance(result, Code) and builder.is_computed(value) else None


def _initial_state(signature: Signature, arrays: StoredArrays) -> Body | None:
    if not signature.state:
        return None
    body = Body()
    pairs = zip(signature.state, signature.state_inputs.values())
    body.returns(literal([_initial_array(state, value, arrays) for state, value in pairs]))
    return body


def _initial_array(state: CarriedState, value: Value, arrays: StoredArrays) -> Code:
    """Returns one state's first value. If the file has it for one row, it is repeated for the model's batch."""
    initial = state.initial
    array = arrays.constant(initial, state.name)
    if not value.shape or initial.shape[0] != 1 or value.shape[0] == 1:
        return array
    rows = value.shape[0] if isinstance(value.shape[0], int) else Name("batch_size")
    if initial.numpy().any():
        return call("np.repeat", array, rows, axis=0)
    return call("np.zeros", (rows, *initial.shape[1:]), keras_type(initial.dtype))
