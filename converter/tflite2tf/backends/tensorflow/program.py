"""A whole model as one TensorFlow graph, which holds all of its signatures."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from tflite2tf.analyses.assumed_sizes import sizes_to_check
from tflite2tf.analyses.non_finite import NonFiniteValues
from tflite2tf.analyses.parameters import parameters
from tflite2tf.backends.tensorflow.empty_batches import EmptyBatch
from tflite2tf.backends.tensorflow.names import assign_names
from tflite2tf.backends.tensorflow.optimizer_guards import KEEP_ATTR, guard
from tflite2tf.backends.tensorflow.size_checks import insert_size_checks
from tflite2tf.backends.tensorflow.state import Endpoints, State, placeholder
from tflite2tf.backends.tensorflow.target import TensorFlowTarget
from tflite2tf.backends.tensorflow.weights import (
    MOST_CONSTANT_BYTES,
    MOST_GRAPH_BYTES,
    check_expansion,
    constant_bytes,
    constants_of,
    fold_layouts,
    narrow_parameters,
)
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Model, Signature
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.liveness import called_functions, prune
from tflite2tf.lowering.builder.scope import Function, Primitive, Scope, Tensor, current
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.options import Options

if TYPE_CHECKING:
    from tflite2tf.backends.tensorflow.checkpoint import Checkpoint, StoredWeight


class Program(NamedTuple):
    nodes: list[Primitive]
    functions: list[Function]
    signatures: dict[str, Endpoints]
    init_op: Primitive | None
    state: State
    checkpoint: Checkpoint | None  # the weights that are not in the graph
    is_trainable: bool
    left_wide: list[str]  # the parameters that `weights_dtype` cannot hold
    record: str = ""  # as JSON, once the writer has added it

    @property
    def parameters(self) -> list[StoredWeight]:
        """The variables of a trainable export that hold the model's weights, frozen or not."""
        return [weight for weight in self.checkpoint.weights if weight.is_parameter] if self.checkpoint else []


def build_program(model: Model, options: Options, *, frozen: bool = False) -> Program:
    """Raises UnsupportedError, with every problem of the model, if any operator cannot be converted.

    The weights of a large model become variables, unless the program is to be `frozen`.
    """
    with Scope(file_bytes=model.file_bytes).entered() as scope:
        non_finite = NonFiniteValues(model, state_is_fed=options.state == "explicit")
        trained = parameters(model) if options.trainable or options.weights_dtype != "float32" else ()
        lowerer = Lowerer(TensorFlowTarget(needs_gradients=options.trainable), non_finite, trained)
        state = State(model, options.state, lowerer)
        signatures = {
            key: _lower_signature(signature, lowerer, state, options) for key, signature in model.signatures.items()
        }
        if lowerer.problems:
            raise UnsupportedError(lowerer.problems)
        state.add_signatures(signatures)
        init_op = _group("init", lowerer.initializers) if lowerer.initializers else None
        roots = [t.node for ends in signatures.values() for t in (*ends.inputs.values(), *ends.outputs.values())]
        if init_op:
            roots.append(init_op)
        roots += [variable.snapshot.node for variable in state.variables.values()]
        prune(scope, roots)
        if options.trainable:
            _freeze_tables(scope, model)
        is_large = not frozen and constant_bytes(scope) > MOST_CONSTANT_BYTES
        if is_large and not options.trainable:
            _slim(scope, {*roots, *(tensor.node for ends in signatures.values() for tensor in ends.inner.values())})
            prune(scope, roots)
        fold_layouts(scope)
        prune(scope, roots)
        check_expansion(scope, model)
        left_wide = [] if options.weights_dtype == "float32" else narrow_parameters(scope, DType(options.weights_dtype))
        functions = called_functions(scope)
        for each in (scope, *(function.scope for function in functions)):
            guard(each)
        checkpoint = _checkpoint(scope, options.trainable, is_large) if options.trainable or is_large else None
    # Those steps add nodes after their readers, and TensorFlow's tools expect the sources first.
    nodes = sorted(scope.nodes, key=lambda node: node.op not in ("Placeholder", "Const", "VarHandleOp"))
    assign_names(nodes)
    if (size := constant_bytes(scope)) > MOST_GRAPH_BYTES:
        raise too_big(size, frozen=frozen)
    return Program(nodes, functions, signatures, init_op, state, checkpoint, options.trainable, left_wide)


def too_big(size: int, *, frozen: bool) -> UnsupportedError:
    if frozen:
        return UnsupportedError(
            f"its weights take {size / 2**30:.1f} GiB, and a GraphDef ends at 2; write a SavedModel"
        )
    return UnsupportedError(f"its strings and small constants take {size / 2**30:.1f} GiB, and a graph ends at 2")


def _freeze_tables(scope: Scope, model: Model) -> None:
    from tflite2tf.analyses.fixed_tables import fixed_tables

    tables = fixed_tables(model)
    for node, constant in constants_of(scope):
        node.is_frozen = constant in tables


def _slim(scope: Scope, named: set[Primitive]) -> None:
    from tflite2tf.backends.tensorflow.duplicates import merge_duplicates
    from tflite2tf.backends.tensorflow.large_weights import multiply_in_strips

    merge_duplicates(scope, named)
    multiply_in_strips(scope)


def _checkpoint(scope: Scope, trainable: bool, is_large: bool) -> Checkpoint | None:
    from tflite2tf.backends.tensorflow.checkpoint import Checkpoint, move_to_checkpoint
    from tflite2tf.backends.tensorflow.large_weights import delay_decoding

    stored = move_to_checkpoint(scope, trainable=trainable, is_large=is_large)
    delay_decoding(scope, {weight.read for weight in stored if not weight.is_parameter})
    return Checkpoint(stored) if stored else None


def _group(label: str, nodes: list[Primitive]) -> Primitive:
    group = emit.node("NoOp")
    group.control = nodes
    group.set_label(label)
    return group


def _lower_signature(signature: Signature, lowerer: Lowerer, state: State, options: Options) -> Endpoints:
    graph = signature.graph
    names = {value: name for name, value in signature.inputs.items()}
    fed = {value: placeholder(value, value.name or names[value]) for value in graph.inputs}
    ends = Endpoints({name: fed[value] for name, value in signature.inputs.items()}, {}, {})
    state.enter(graph, ends)
    first = len(current().nodes)
    # A trainable export is meant to go back through TFLiteConverter, which would keep the padding as operators.
    empty_batch = EmptyBatch(graph, options.batch == "dynamic" and not options.trainable)
    ends.inner.update(lowerer.lower(graph, list(empty_batch.padded(fed).values())))
    checks = {} if lowerer.problems else sizes_to_check(graph, lowerer.assumed_axes)
    unread = insert_size_checks(current(), first, {ends.inner[value]: shape for value, shape in checks.items()})
    for check in unread:
        check.attrs[KEEP_ATTR] = True
    outputs = dict.fromkeys(signature.outputs.values())
    results = {value: empty_batch.cut(value, lowerer.read(value, ends.inner), ends.inner) for value in outputs}
    effects = [*state.leave(graph, ends), *unread]
    earlier = set(ends.outputs.values())
    for name, value in signature.outputs.items():
        ends.outputs[name] = _output(results[value], value.name or name, effects, earlier)
        earlier.add(ends.outputs[name])
    if effects and not ends.outputs:
        ends.outputs["done"] = _output(emit.constant(True), f"{signature.key}/done", effects, set())
    return ends


def _output(tensor: Tensor, label: str, effects: list[Primitive], earlier: set[Tensor]) -> Tensor:
    """Returns a node of the output's own name, which runs only after the state is stored."""
    node = tensor.node
    # Grappler fuses a Sigmoid with the product that reads it, and then cannot find it to fetch it.
    may_vanish = node.op == "Sigmoid" and any(tensor in reader.inputs for reader in current().nodes)
    is_own_node = len(node.outputs) == 1 and node.op not in ("Placeholder", "Const") and tensor not in earlier
    if is_own_node and not effects and not may_vanish:
        return tensor
    if node.label == label and node.op != "Placeholder" and tensor not in earlier:
        node.is_labelled = False  # the name goes to the node that callers fetch
    result = emit.op("Identity", tensor)
    result.node.control = effects
    result.node.set_label(label)
    return result
