"""An export in TensorFlow, and TFLiteConverter. This module runs in a worker."""

import ctypes
import gc
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tflite2tf.ir import Array
from tflite2tf.ir.constant import SMALL
from tflite2tf.record.format import RECORD_NAME

_v1 = tf.compat.v1
_PLAIN_FLOATS = (tf.float16, tf.float32, tf.float64)  # which Python's buffers know
_loaded: dict[str, Any] = {}
# By folder and name, the first values of a loaded SavedModel's variables. Its sessions share their memory.
_first_values: dict[str, dict[str, Array]] = {}


def _arrays(results: dict[str, Any]) -> dict[str, Array]:
    return {name: np.array(x, object) if isinstance(x, bytes) else np.asarray(x) for name, x in results.items()}


def load_saved_model(slot: str, folder: str) -> None:
    _first_values.pop(folder, None)
    loaded = _loaded[slot] = tf.saved_model.load(folder)
    numbers = (v for v in getattr(loaded, "variables", ()) if v.dtype.is_integer or v.dtype in _PLAIN_FLOATS)
    _first_values[folder] = {_name(variable): np.asarray(memoryview(variable.value())) for variable in numbers}


def call_signature(slot: str, key: str, feeds: dict[str, Array]) -> dict[str, Array]:
    """Calls a SavedModel in the way that users do."""
    results = _loaded[slot].signatures[key](**{name: tf.constant(data) for name, data in feeds.items()})
    return _arrays({name: tensor.numpy() for name, tensor in results.items()})


def load_session(slot: str, path: str, init_op: str | None, pinned: list[str], optimized: bool) -> None:
    """Opens a SavedModel or a GraphDef. What reads a `pinned` tensor reads a placeholder in its place."""
    meta_graph = _read_meta_graph(Path(path))
    graph = tf.Graph()
    with graph.as_default():
        stand_ins = _pin(meta_graph.graph_def, pinned)
        # In a session, Grappler distrusts the shape of a feed and spares a fetch. In a signature it does neither.
        is_like_signature = optimized and bool(pinned)
        if is_like_signature:
            _declare_shapes(meta_graph.graph_def)
        tf.import_graph_def(meta_graph.graph_def, name="")
    config = _v1.ConfigProto()
    # Grappler can fuse away a tensor that is fetched or fed.
    config.graph_options.rewrite_options.disable_meta_optimizer = not optimized
    session = _v1.Session(graph=graph, config=config)
    if (
        meta_graph.HasField("saver_def")
        and (prefix := Path(path, "variables", "variables")).with_suffix(".index").exists()
    ):
        shared = _restored_tensors(meta_graph.graph_def, _first_values.get(path, {}))
        saver = meta_graph.saver_def
        session.run(saver.restore_op_name, {saver.filename_tensor_name: str(prefix), **shared})
    if init_op:
        session.run(init_op)

    @cache
    def fetched(name: str) -> Any:
        with graph.as_default():
            return tf.identity(graph.get_tensor_by_name(name)) if is_like_signature else name

    _loaded[slot] = session, stand_ins, fetched


def _restored_tensors(graph_def: Any, values: dict[str, Array]) -> dict[str, Array]:
    """Returns the variables' values, by the tensors that would read them from the checkpoint."""
    readers = {node.name for node in graph_def.node if node.op == "RestoreV2"}
    feeds = {}
    for node in graph_def.node:
        if node.op == "AssignVariableOp" and node.input[0] in values:
            reader, _, index = node.input[1].partition(":")
            if reader in readers:
                feeds[f"{reader}:{index or 0}"] = values[node.input[0]]
    return feeds


def run_session(slot: str, feeds: dict[str, Array], pins: dict[str, Array], fetches: list[str]) -> dict[str, Array]:
    session, stand_ins, fetched = _loaded[slot]
    fed = feeds | {stand_ins[name]: data for name, data in pins.items()}
    return _arrays(session.run({name: fetched(name) for name in fetches}, fed))


def save_with_objects(graph_style: str, folder: str, record: str, frozen: list[str]) -> None:
    """Saves a graph-style SavedModel again with an object graph, which has `trainable_variables`."""
    loaded = tf.saved_model.load(graph_style)
    loaded.trainable_variables = [variable for variable in loaded.variables if variable.trainable]
    loaded.frozen_variables = [variable for variable in loaded.variables if _name(variable) in frozen]
    # When the user saves it again, TensorFlow drops what it does not know of the graph, but keeps an object's keys.
    setattr(loaded, RECORD_NAME, {record: tf.Module()})
    tf.saved_model.save(loaded, folder, signatures=dict(loaded.signatures))


def _name(variable: Any) -> str:
    return str(variable.name).removesuffix(":0")


def trained_variables(folder: str) -> tuple[dict[str, Array], dict[str, Array]]:
    """Returns its trainable variables, and the others."""
    loaded = tf.saved_model.load(folder)
    owners = (loaded, *loaded.signatures.values())
    trainable = {_name(v): v for owner in owners for v in getattr(owner, "trainable_variables", ())}
    every = {_name(v): v for owner in owners for v in getattr(owner, "variables", ())}
    return (
        {name: variable.numpy() for name, variable in trainable.items()},
        {name: v.numpy() for name, v in every.items() if name not in trainable and v.dtype == tf.float32},
    )


def weights(path: str, has_checkpoint: bool) -> dict[str, Array]:
    """Returns its variables, and the constants that are no shapes or lone numbers."""
    nodes = (node for node in _read_meta_graph(Path(path)).graph_def.node if node.op == "Const")
    constants = ((node.name, tf.make_ndarray(node.attr["value"].tensor)) for node in nodes)
    found = {name: x for name, x in constants if x.size > (1 if x.dtype.kind == "f" else SMALL) and x.dtype != object}
    if has_checkpoint:
        trainable, others = trained_variables(path)
        found |= trainable | others
    return found


def unload(kept: list[str] | None = None) -> None:
    """Frees all slots, or to make room for another model all but the `kept` ones."""
    dropped = _loaded.keys() - (kept or ())
    for slot in dropped:
        del _loaded[slot]
    if not kept:
        _first_values.clear()
    if dropped and kept is not None:
        gc.collect()  # TensorFlow's graphs are full of cycles
        tf.constant(0)  # it lets go of the arrays that it was fed only when it next takes one
        gc.collect()
        _return_free_memory()


def _return_free_memory() -> None:
    """glibc keeps what is freed between blocks that are still in use, as much of a large graph is."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _read_meta_graph(path: Path) -> Any:
    from tensorflow.core.protobuf import saved_model_pb2

    from tflite2tf.backends.tensorflow.graph_def import read_graph_def

    if path.is_dir():
        return saved_model_pb2.SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs[0]
    meta_graph = _v1.MetaGraphDef()
    read_graph_def(path, meta_graph.graph_def)
    return meta_graph


def _pin(graph_def: Any, pinned: list[str]) -> dict[str, str]:
    """Returns a stand-in for each tensor. That passes the real one on unless it is fed, so a call may pin only some."""
    if not pinned:
        return {}
    with tf.Graph().as_default() as typed:
        tf.import_graph_def(graph_def, name="")
    stand_ins = {name: f"tflite2tf_pinned/{index}" for index, name in enumerate(pinned)}
    _rewire(graph_def, stand_ins)
    for name, stand_in in stand_ins.items():
        node, tensor = (
            graph_def.node.add(name=stand_in, op="PlaceholderWithDefault", input=[name]),
            typed.get_tensor_by_name(name),
        )
        node.attr["dtype"].type = tensor.dtype.as_datatype_enum
        node.attr["shape"].shape.CopyFrom(tensor.shape.as_proto())
    return {name: f"{stand_in}:0" for name, stand_in in stand_ins.items()}


def _declare_shapes(graph_def: Any) -> None:
    fed = [n for n in graph_def.node if n.op.startswith("Placeholder") and not n.attr["shape"].shape.unknown_rank]
    _rewire(graph_def, {f"{node.name}:0": f"{node.name}/tflite2tf_shaped" for node in fed})
    for node in fed:
        attrs = {"T": node.attr["dtype"], "shape": node.attr["shape"]}
        graph_def.node.add(name=f"{node.name}/tflite2tf_shaped", op="EnsureShape", input=[node.name], attr=attrs)


def _rewire(graph_def: Any, replacements: dict[str, str]) -> None:
    for node in graph_def.node:
        node.input[:] = [replacements.get(name if ":" in name else f"{name}:0", name) for name in node.input]


def convert_to_tflite(folder: str, keys: list[str], quantize: bool) -> bytes:
    """Converts with builtin operators only. `quantize` asks for a quantized model from fake-quant nodes."""
    converter = tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=keys)
    if quantize:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    return bytes(converter.convert())
