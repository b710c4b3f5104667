"""A trainable SavedModel that the user has trained and saved again."""

from pathlib import Path

from tflite2tf.backends.tensorflow.opening import open_saved_model
from tflite2tf.backends.tensorflow.program import build_program
from tflite2tf.backends.tensorflow.recording import variable_origins
from tflite2tf.backends.tensorflow.worker import TENSORFLOW
from tflite2tf.errors import UsageError
from tflite2tf.ir import Model
from tflite2tf.record.format import reading_a_record
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.tuning import Original, Tuned, TunedReader, traced
from tflite2tf.text.quoting import printable


class TrainedReader(TunedReader):
    def open(self, path: Path, original: Model) -> ExportFile | None:
        folder = path.parent if path.name == "saved_model.pb" else path
        if not (folder / "saved_model.pb").is_file():
            return None
        self._trainable, self._others = TENSORFLOW.call("trained_variables", str(folder.resolve()))
        export = open_saved_model(folder)
        if not self._trainable and not export.options.trainable:
            raise UsageError(f"{printable(str(folder))} has no trainable variables; convert with --trainable")
        options = export.options._replace(trainable=True)
        is_quantized = any(value.is_quantized for graph in original.graphs for value in graph.values())
        if is_quantized and options.quantization == "exact":  # it has lost its record
            options = options._replace(quantization="float")
        return export._replace(options=options)

    def read(self, export: ExportFile, original: Original, scratch: Path) -> Tuned:
        origins = original.origins_in(export)
        if origins is None:
            model = original.convert()
            origins = variable_origins(build_program(model, export.options), model)
        # Whether a variable is frozen does not matter here: the user may have trained it all the same.
        with reading_a_record():
            frozen = {name: data for name, data in self._others.items() if name in origins["weights"]}
        return traced(export, origins, original, self._trainable | frozen)
