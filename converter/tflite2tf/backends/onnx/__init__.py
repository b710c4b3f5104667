"""ONNX models of the standard domain. Operators become primitives or native forms, and those become ONNX nodes."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tflite2tf.backends.onnx.formats import ONNX, require_extra
from tflite2tf.backends.protocol import Backend, Format, Written
from tflite2tf.ir import Model
from tflite2tf.options import Options
from tflite2tf.text.name_runs import dict_source

if TYPE_CHECKING:
    from tflite2tf.backends.interfaces import TensorInfo
    from tflite2tf.runtimes.export_file import ExportFile, ReadTflite
    from tflite2tf.runtimes.export_session import ExportSession


class OnnxBackend(Backend):
    formats = (ONNX,)
    raises_layers = True

    def restructure(self, model: Model, options: Options, format: Format) -> Model:
        from tflite2tf.backends.onnx.preparation import restructured

        return restructured(model, options)

    def prepare(self, model: Model, options: Options) -> Model:
        from tflite2tf.passes.pipeline import simplify

        return simplify(model)

    def write(self, model: Model, options: Options, format: Format, path: Path) -> Written:
        require_extra()
        from tflite2tf.backends.onnx.writer import write

        return write(model, options, path)

    def try_out(self, model: Model, options: Options, format: Format) -> None:
        require_extra()
        from tflite2tf.backends.onnx.writer import try_out

        try_out(model, options)

    def wrote(self, path: Path, format: Format) -> bool:
        require_extra()
        from tflite2tf.backends.onnx.files import is_export

        return is_export(path)

    def owns(self, export: Path, entry: Path) -> bool:
        from tflite2tf.backends.onnx.files import is_data_of

        return is_data_of(export, entry)

    def snippet(self, format: Format, path: Path, written: Written) -> list[str]:
        def example(name: str, x: TensorInfo) -> str:
            shape = [size or 1 for size in x.shape or ()]
            fill = "zeros" if name in written.state else "ones"
            return f"np.full({shape}, 'text', object)" if x.dtype == "string" else f"np.{fill}({shape}, {x.dtype!r})"

        inputs = next(iter(written.signatures.values())).inputs
        feeds = dict_source({x.tensor: example(name, x) for name, x in inputs.items()})
        return [
            "import numpy as np, onnxruntime",
            f"session = onnxruntime.InferenceSession({str(path)!r})",
            f"outputs = session.run(None, {feeds})",
        ]

    def open(self, path: Path, read_tflite: ReadTflite) -> ExportFile | None:
        from tflite2tf.backends.onnx.opening import open_onnx

        return open_onnx(path)

    def session_class(self) -> type[ExportSession]:
        from tflite2tf.backends.onnx.session import OnnxSession

        return OnnxSession
