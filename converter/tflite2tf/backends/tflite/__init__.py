"""A .tflite file again, for a model that is edited and stays in its app."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tflite2tf.backends.interfaces import model_signatures
from tflite2tf.backends.protocol import Backend, Format, Written
from tflite2tf.backends.tflite.formats import TFLITE
from tflite2tf.files.contents import mapped, starts_with
from tflite2tf.ir import Model
from tflite2tf.options import Options
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import run_pass
from tflite2tf_schema.metadata import NAME as METADATA_NAME

if TYPE_CHECKING:
    from tflite2tf.runtimes.export_file import ExportFile, ReadTflite
    from tflite2tf.runtimes.export_session import ExportSession


class TfliteBackend(Backend):
    formats = (TFLITE,)
    keeps_operators = True

    def prepare(self, model: Model, options: Options) -> Model:
        if options.quantization == "float":
            from tflite2tf.passes.half_weights import expand_half_weights

            run_pass(run_pass(model, expand_half_weights), remove_dead_nodes)
        if options.builtins_only:
            from tflite2tf.backends.tflite.builtins import to_builtins

            to_builtins(model)
        return model

    def write(self, model: Model, options: Options, format: Format, path: Path) -> Written:
        from tflite2tf.backends.tflite.writer import TfliteWriter
        from tflite2tf.record.finding import with_record

        if METADATA_NAME in model.metadata:
            from tflite2tf.backends.tflite.metadata.following import follow_conversion

            follow_conversion(model, options)
        model.metadata = with_record(model.metadata, options)
        writer = TfliteWriter(model, drops_unused_codes=options.builtins_only)
        writer.write(path)
        notes = [
            f"{name} is left out, as it indexes the original's tensors or operators."
            for name in writer.dropped_metadata
        ]
        notes += writer.repair_notes
        return Written(model_signatures(model), notes=notes)

    def try_out(self, model: Model, options: Options, format: Format) -> None:
        from tflite2tf.backends.tflite.writer import TfliteWriter

        TfliteWriter(model)

    def wrote(self, path: Path, format: Format) -> bool:
        from tflite2tf.backends.tflite.flatbuffer import is_laid_out_by_us

        return starts_with(path, rb".{4}TFL3") and is_laid_out_by_us(mapped(path))

    def snippet(self, format: Format, path: Path, written: Written) -> list[str]:
        return [
            "from ai_edge_litert.interpreter import Interpreter",
            f"model = Interpreter({str(path)!r}); model.allocate_tensors()",
            "model.invoke(); outputs = [model.get_tensor(output['index']) for output in model.get_output_details()]",
        ]

    def open(self, path: Path, read_tflite: ReadTflite) -> ExportFile | None:
        from tflite2tf.backends.tflite.opening import open_tflite

        return open_tflite(path, read_tflite)

    def session_class(self) -> type[ExportSession]:
        from tflite2tf.backends.tflite.session import TfliteSession

        return TfliteSession
