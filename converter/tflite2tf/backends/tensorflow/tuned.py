"""A trainable SavedModel that the user has trained and saved again."""

from pathlib import Path

import numpy as np

from tflite2tf.backends.tensorflow.formats import SAVED_MODEL
from tflite2tf.backends.tensorflow.opening import open_saved_model
from tflite2tf.backends.tensorflow.program import build_program
from tflite2tf.backends.tensorflow.worker import TENSORFLOW
from tflite2tf.errors import UsageError
from tflite2tf.ir import Model
from tflite2tf.ir.constant import Derivation
from tflite2tf.options import Options
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.tuning import Tuned, TunedReader, paired
from tflite2tf.text.quoting import printable
from tflite2tf_schema.tensorflow import message


class TrainedReader(TunedReader):
    def open(self, path: Path, original: Model) -> ExportFile | None:
        folder = path.parent if path.name == "saved_model.pb" else path
        if not (folder / "saved_model.pb").is_file():
            return None
        *_, self._trainable, self._others = TENSORFLOW.call("trained_variables", str(folder.resolve()))
        objects = message("SavedModel").FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]
        objects = objects.object_graph_def.nodes
        holders = [c for root in objects[:1] for c in root.children if c.local_name.startswith("tflite2tf_")]
        recorded = "".join(key.local_name for holder in holders for key in objects[holder.node_id].children)
        if not self._trainable and not (recorded and Options.from_json(recorded).trainable):
            raise UsageError(f"{printable(str(folder))} has no trainable variables; convert with --trainable")
        export = open_saved_model(folder)
        options = Options.from_json(recorded) if recorded else export.options
        is_quantized = any(value.is_quantized for graph in original.graphs for value in graph.values())
        quantization = "float" if is_quantized and options.quantization == "exact" else options.quantization
        return export._replace(
            format=SAVED_MODEL.name, options=options._replace(trainable=True, quantization=quantization)
        )

    def read(self, export: ExportFile, model: Model, scratch: Path) -> Tuned:
        weights = build_program(model, export.options).parameters
        exported = {weight.name: Derivation(np.asarray, (weight.constant,)) for weight in weights}
        # Whether a variable is frozen does not matter here: the user may have trained it all the same.
        frozen = {name: data for name, data in self._others.items() if name in exported}
        return Tuned(paired(export, exported, self._trainable | frozen), export)
