"""Keras 3 models: as source with its weights beside it, and as the `.keras` file that this source builds."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tflite2tf.backends.keras.formats import KERAS, PYTHON, UNTYING, weights_path
from tflite2tf.backends.protocol import Backend, Format, Written
from tflite2tf.ir import Model
from tflite2tf.options import Options

if TYPE_CHECKING:
    from tflite2tf.runtimes.export_file import ExportFile, ReadTflite
    from tflite2tf.runtimes.export_session import ExportSession
    from tflite2tf.runtimes.tuning import TunedReader


_MOST_SPELLED_OUT = 8  # inputs


class KerasBackend(Backend):
    formats = (KERAS, PYTHON)
    raises_layers = True

    def mark_weights(self, model: Model, options: Options) -> Model:
        from tflite2tf.passes.slots import mark_file_tensors

        return mark_file_tensors(model, UNTYING)

    def restructure(self, model: Model, options: Options, format: Format) -> Model:
        from tflite2tf.backends.keras.walk import stock_layers_suffice
        from tflite2tf.backends.source.preparation import as_layers

        return as_layers(model, options, None if format is PYTHON else stock_layers_suffice)

    def prepare(self, model: Model, options: Options) -> Model:
        from tflite2tf.backends.source.preparation import finished, with_blocks

        return finished(model) if options.flat else with_blocks(finished(model))

    def write(self, model: Model, options: Options, format: Format, path: Path) -> Written:
        from tflite2tf.backends.keras.writer import write

        return write(model, options, path, as_source=format is PYTHON)

    def try_out(self, model: Model, options: Options, format: Format) -> None:
        from tflite2tf.backends.keras.writer import try_out

        try_out(model, options, as_source=format is PYTHON)

    def wrote(self, path: Path, format: Format) -> bool:
        from tflite2tf.backends.keras.archives import is_unedited_keras_file, is_unedited_source

        return is_unedited_source(path, weights_path(path)) if format is PYTHON else is_unedited_keras_file(path)

    def owns(self, export: Path, entry: Path) -> bool:
        from tflite2tf.backends.keras.archives import is_unedited_source

        return is_unedited_source(export, entry)

    def snippet(self, format: Format, path: Path, written: Written) -> list[str]:
        inputs = next(iter(written.signatures.values())).inputs.values()
        examples = [f"np.ones({[size or 1 for size in info.shape or ()]}, {info.dtype!r})" for info in inputs]
        loading = ["import keras, numpy as np", f"model = keras.saving.load_model({str(path)!r})"]
        if format is PYTHON:
            loading = ["import runpy, numpy as np", f"model = runpy.run_path({str(path)!r})['build_model']()"]
        if len(examples) > _MOST_SPELLED_OUT:
            examples = ["np.ones([size or 1 for size in x.shape], x.dtype) for x in model.inputs"]
        feeds = examples[0] if len(inputs) == 1 else f"[{', '.join(examples)}]"
        return [*loading, f"outputs = model({feeds})"]

    def open(self, path: Path, read_tflite: ReadTflite) -> ExportFile | None:
        from tflite2tf.backends.keras.opening import open_keras

        return open_keras(path)

    def session_class(self) -> type[ExportSession]:
        from tflite2tf.backends.keras.session import KerasSession

        return KerasSession

    def tuned_reader(self) -> TunedReader:
        from tflite2tf.backends.keras.tuned import KerasReader

        return KerasReader()
