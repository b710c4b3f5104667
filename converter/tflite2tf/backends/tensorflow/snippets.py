"""The lines of Python that load an export and call it."""

import keyword

from tflite2tf.backends.interfaces import TensorInfo
from tflite2tf.backends.protocol import Format, Written
from tflite2tf.backends.tensorflow.formats import GRAPH_DEF_TEXT, SAVED_MODEL
from tflite2tf.text.name_runs import dict_source

_MOST_SPELLED_OUT = 16  # inputs or outputs


def snippet(format: Format, path_literal: str, written: Written) -> list[str]:
    if format is SAVED_MODEL:
        return _saved_model_lines(path_literal, written)
    inputs, outputs = next(iter(written.signatures.values()))
    imports = "import numpy as np, tensorflow as tf"
    read = f"tf.compat.v1.GraphDef.FromString(open({path_literal}, 'rb').read())"
    if format is GRAPH_DEF_TEXT:
        imports += "; from google.protobuf import text_format"
        read = f"text_format.Parse(open({path_literal}).read(), tf.compat.v1.GraphDef())"
    graph = f"tf.compat.v1.wrap_function(lambda: tf.import_graph_def({read}, name=''), []).graph"
    feeds = dict_source({info.tensor: _example(info, "np") for info in inputs.values()})
    tensors = [info.tensor for info in outputs.values()]
    fetches = dict_source(dict.fromkeys(tensors)) if len(tensors) > _MOST_SPELLED_OUT else repr(tensors)
    initialize = f"model.run({written.init_op!r}); " if written.init_op else ""
    return [
        imports,
        f"model = tf.compat.v1.Session(graph={graph})",
        f"{initialize}outputs = model.run({fetches}, {feeds})",
    ]


def _saved_model_lines(path_literal: str, written: Written) -> list[str]:
    key, (inputs, _) = next(iter(written.signatures.items()))
    are_keywords = all(name.isidentifier() and name.isascii() and not keyword.iskeyword(name) for name in inputs)
    if are_keywords and len(inputs) <= _MOST_SPELLED_OUT:
        arguments = ", ".join(f"{name}={_example(info, 'tf')}" for name, info in inputs.items())
    else:
        arguments = "**" + dict_source({name: _example(info, "tf") for name, info in inputs.items()})
    return [
        "import tensorflow as tf",
        f"model = tf.saved_model.load({path_literal})",
        f"outputs = model.signatures[{key!r}]({arguments})",
    ]


def _example(info: TensorInfo, library: str) -> str:
    shape = [1 if size is None else size for size in info.shape or ()]
    if info.dtype == "string":
        return f"tf.fill({shape}, 'text')" if library == "tf" else f"np.full({shape}, b'text')"
    return f"{library}.ones({shape}, {info.dtype!r})"
