"""The SavedModel format, in its graph style: signatures and collections, without an object graph."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from keyword import iskeyword
from pathlib import Path
from typing import Any

from tflite2tf.backends.tensorflow.formats import packed_file_entry
from tflite2tf.backends.tensorflow.program import Program
from tflite2tf.backends.tensorflow.protos import graph_parts, write_shape
from tflite2tf.backends.tensorflow.streaming import write_parts
from tflite2tf.backends.tensorflow.variables import Variable
from tflite2tf.errors import UnsupportedError
from tflite2tf.files.archives import contained_paths
from tflite2tf.ir import Constant
from tflite2tf.lowering.builder.op_specs import dtype_codes
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.text.quoting import quoted
from tflite2tf_schema.tensorflow import message
from tflite2tf_schema.wire import field


def write_saved_model(program: Program, packed_files: Mapping[str, Constant], folder: Path) -> None:
    _check_input_names(program)
    listing = []
    for name, path in contained_paths(packed_files).items():
        data = packed_files[name].numpy().tobytes()
        file = folder / "assets.extra" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        listing.append(packed_file_entry(f"assets.extra/{path}", data))
    (_write_object_style if program.is_trainable else write_graph_style)(program, folder, listing)


def _list_packed_files(meta_graph: Any, packed_files: Sequence[bytes]) -> None:
    if packed_files:
        meta_graph.collection_def["tflite2tf_packed_files"].bytes_list.value.extend(packed_files)


def _save(program: Program, rest: Any, path: Path) -> None:
    """Writes saved_model.pb. `rest` is a MetaGraphDef of the fields that follow the graph."""
    saved_model = message("SavedModel")(saved_model_schema_version=1)
    start = message("MetaGraphDef")(meta_info_def={"tags": ["serve"], "stripped_default_attrs": True})
    graph = field(start.GRAPH_DEF_FIELD_NUMBER, graph_parts(program.nodes, program.functions))
    meta_graph = [start.SerializeToString(), *graph, rest.SerializeToString(deterministic=True)]
    write_parts([saved_model.SerializeToString(), *field(saved_model.META_GRAPHS_FIELD_NUMBER, meta_graph)], path)


def write_graph_style(program: Program, folder: Path, packed_files: Sequence[bytes] = ()) -> None:
    meta_graph = message("MetaGraphDef")()
    for key, ends in program.signatures.items():
        signature = meta_graph.signature_def[key]
        signature.method_name = "tensorflow/serving/predict"
        _describe(signature.inputs, ends.inputs)
        _describe(signature.outputs, ends.outputs)
    collections = meta_graph.collection_def
    if program.init_op:
        # As a signature, which is the newer way, the init op would show among the loaded model's signatures.
        collections["saved_model_main_op"].node_list.value.append(program.init_op.name)
    for slot, variable in program.state.variables.items():
        definition = _variable_def(variable, program.state.initializers[slot], trainable=False)
        collections["local_variables"].bytes_list.value.append(definition)
    (folder / "variables").mkdir(parents=True)
    if checkpoint := program.checkpoint:
        saver = meta_graph.saver_def
        saver.filename_tensor_name = checkpoint.prefix.name
        saver.restore_op_name = checkpoint.restore.name
        saver.save_tensor_name = checkpoint.save.name
        saver.version = saver.V2
        for weight, restore in zip(checkpoint.weights, checkpoint.restore.control):
            definition = _variable_def(weight.variable, restore, weight.is_trainable)
            collections["variables"].bytes_list.value.append(definition)
            if weight.is_trainable:
                collections["trainable_variables"].bytes_list.value.append(definition)
        checkpoint.write(folder / "variables" / "variables")
    _list_packed_files(meta_graph, packed_files)
    _save(program, meta_graph, folder / "saved_model.pb")


def _write_object_style(program: Program, folder: Path, packed_files: Sequence[bytes]) -> None:
    """Has TensorFlow save the model again with an object graph, since only that gives `trainable_variables`."""
    from tflite2tf.backends.tensorflow.worker import save_with_objects

    originals = {key: _plain_names(ends.inputs) for key, ends in program.signatures.items()}
    renamed = {
        key: ends._replace(inputs={plain: ends.inputs[name] for plain, name in originals[key].items()})
        for key, ends in program.signatures.items()
    }
    graph_style = folder.with_name(folder.name + "_graph_style")
    write_graph_style(program._replace(signatures=renamed), graph_style)
    frozen = [weight.name for weight in program.parameters if weight.is_frozen]
    save_with_objects(graph_style, folder, program.record, frozen)
    saved_model = message("SavedModel").FromString((folder / "saved_model.pb").read_bytes())
    _restore_names(saved_model.meta_graphs[0], originals)
    _list_packed_files(saved_model.meta_graphs[0], packed_files)
    (folder / "saved_model.pb").write_bytes(saved_model.SerializeToString(deterministic=True))
    (folder / "fingerprint.pb").unlink(missing_ok=True)  # it is of the file before that last edit


def _plain_names(names: Iterable[str]) -> dict[str, str]:
    """Returns the names, by stand-ins that TensorFlow can save: ASCII identifiers that differ in more than case."""
    originals: dict[str, str] = {}
    for name in names:
        plain = _parameter_name(name.encode("ascii", "replace").decode())
        while plain.lower() in map(str.lower, originals):
            plain += "_"
        originals[plain] = name
    return originals


def _restore_names(meta_graph: Any, originals: dict[str, dict[str, str]]) -> None:
    objects = meta_graph.object_graph_def.nodes
    signatures = next(objects[child.node_id] for child in objects[0].children if child.local_name == "signatures")
    for child in signatures.children:
        names = originals[child.local_name]
        inputs = meta_graph.signature_def[child.local_name].inputs
        function = objects[child.node_id].bare_concrete_function
        function.argument_keywords[:] = [names[keyword] for keyword in function.argument_keywords]
        function.allowed_positional_arguments = min(len(names), 1)  # TFSMLayer passes its first input by position
        infos = {name: copy(inputs[plain]) for plain, name in names.items()}
        inputs.clear()
        for name, info in infos.items():
            inputs[name].CopyFrom(info)


def _parameter_name(name: str) -> str:
    """Returns what `tf.saved_model.load` calls an input in Python."""
    word = "".join(letter if letter.isalnum() else "_" for letter in name)
    return word if word[:1].isalpha() else "arg_" + word


def _check_input_names(program: Program) -> None:
    """Refuses the names that would make `tf.saved_model.load` fail."""
    problems = []
    for key, ends in program.signatures.items():
        seen: dict[str, str] = {}
        for name in ends.inputs:
            parameter = _parameter_name(name)
            if iskeyword(parameter) or not parameter.isidentifier():
                problems.append(f"signature {quoted(key)}: Python does not allow the input name {quoted(name)}")
            elif seen.setdefault(parameter, name) != name:
                both = f"{quoted(seen[parameter])} and {quoted(name)}"
                problems.append(f"signature {quoted(key)}: the inputs {both} are one name in Python")
    if problems:
        raise UnsupportedError([f"{line}, so a SavedModel would not load; write a GraphDef" for line in problems])


def signature_tensors(folder: Path) -> Any:
    """Returns the SignatureDefs of a written SavedModel."""
    return message("SavedModel").FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0].signature_def


def _describe(infos: Any, tensors: dict[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        infos[name].name = tensor.name
        infos[name].dtype = dtype_codes()[tensor.dtype]
        write_shape(infos[name].tensor_shape, tensor.shape)


def _variable_def(variable: Variable, initializer: Primitive, trainable: bool) -> bytes:
    definition = message("VariableDef")(
        variable_name=variable.handle.name,
        initializer_name=initializer.name,
        snapshot_name=variable.snapshot.name,
        is_resource=True,
        trainable=trainable,
    )
    return bytes(definition.SerializeToString(deterministic=True))
