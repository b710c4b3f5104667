"""SavedModels and GraphDefs, of stock TensorFlow ops. The primitives are those ops already."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tflite2tf.backends.protocol import Backend, Format, Written
from tflite2tf.backends.tensorflow.formats import GRAPH_DEF, GRAPH_DEF_TEXT, SAVED_MODEL, is_export, is_own_entry
from tflite2tf.backends.tensorflow.snippets import snippet
from tflite2tf.ir import Model
from tflite2tf.options import Options
from tflite2tf.passes.pipeline import run_pass, simplify

if TYPE_CHECKING:
    from tflite2tf.runtimes.export_file import ExportFile, ReadTflite
    from tflite2tf.runtimes.export_session import ExportSession
    from tflite2tf.runtimes.tuning import TunedReader


class TensorFlowBackend(Backend):
    formats = (SAVED_MODEL, GRAPH_DEF, GRAPH_DEF_TEXT)

    def mark_weights(self, model: Model, options: Options) -> Model:
        if not options.trainable:
            return model
        from tflite2tf.passes.slots import mark_file_tensors
        from tflite2tf.record.file_tensors import Untying

        return mark_file_tensors(model, Untying())

    def restructure(self, model: Model, options: Options, format: Format) -> Model:
        """Turns variables that each call starts afresh into mere values, which can have any number of rows."""
        if options.batch != "dynamic" or options.state != "reset":
            return model
        from tflite2tf.passes.explicit_state import without_variables

        return without_variables(model)

    def prepare(self, model: Model, options: Options) -> Model:
        simplify(model)
        if options.trainable:
            from tflite2tf.passes.untying import untie_parameters

            run_pass(model, untie_parameters)
        return model

    def write(self, model: Model, options: Options, format: Format, path: Path) -> Written:
        from tflite2tf.backends.tensorflow.writer import write

        return write(model, options, format, path)

    def try_out(self, model: Model, options: Options, format: Format) -> None:
        from tflite2tf.backends.tensorflow.writer import program_for

        program_for(model, options, format)

    def wrote(self, path: Path, format: Format) -> bool:
        return is_export(path, format)

    def owns(self, export: Path, entry: Path) -> bool:
        return is_own_entry(export, entry)

    def snippet(self, format: Format, path: Path, written: Written) -> list[str]:
        return snippet(format, repr(str(path)), written)

    def open(self, path: Path, read_tflite: ReadTflite) -> ExportFile | None:
        from tflite2tf.backends.tensorflow.opening import open_tensorflow

        return open_tensorflow(path)

    def session_class(self) -> type[ExportSession]:
        from tflite2tf.backends.tensorflow.session import TensorFlowSession

        return TensorFlowSession

    def tuned_reader(self) -> TunedReader:
        from tflite2tf.backends.tensorflow.tuned import TrainedReader

        return TrainedReader()
