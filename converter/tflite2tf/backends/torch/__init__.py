"""PyTorch modules, as source with its weights beside it. Only the child process imports PyTorch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tflite2tf.backends.protocol import Backend, Format, Written
from tflite2tf.backends.torch.formats import TORCH, UNTYING, weights_path
from tflite2tf.ir import Model
from tflite2tf.options import Options

if TYPE_CHECKING:
    from tflite2tf.runtimes.export_file import ExportFile, ReadTflite
    from tflite2tf.runtimes.export_session import ExportSession
    from tflite2tf.runtimes.tuning import TunedReader


class TorchBackend(Backend):
    formats = (TORCH,)
    raises_layers = True

    def mark_weights(self, model: Model, options: Options) -> Model:
        from tflite2tf.passes.slots import mark_file_tensors

        return mark_file_tensors(model, UNTYING)

    def restructure(self, model: Model, options: Options, format: Format) -> Model:
        from tflite2tf.backends.source.preparation import as_layers

        return as_layers(model, options)

    def prepare(self, model: Model, options: Options) -> Model:
        from tflite2tf.backends.source.preparation import finished, with_blocks

        return with_blocks(finished(model))

    def write(self, model: Model, options: Options, format: Format, path: Path) -> Written:
        from tflite2tf.backends.torch.writer import write

        return write(model, options, path)

    def try_out(self, model: Model, options: Options, format: Format) -> None:
        from tflite2tf.backends.torch.network import network_of

        network_of(model)

    def wrote(self, path: Path, format: Format) -> bool:
        return self.owns(path, weights_path(path))

    def owns(self, export: Path, entry: Path) -> bool:
        from tflite2tf.backends.torch.weights import are_unedited

        return are_unedited(export, entry)

    def snippet(self, format: Format, path: Path, written: Written) -> list[str]:
        from tflite2tf.backends.torch.writer import snippet

        return snippet(path, written)

    def open(self, path: Path, read_tflite: ReadTflite) -> ExportFile | None:
        from tflite2tf.backends.torch.opening import open_torch

        return open_torch(path)

    def session_class(self) -> type[ExportSession]:
        from tflite2tf.backends.torch.session import TorchSession

        return TorchSession

    def tuned_reader(self) -> TunedReader:
        from tflite2tf.backends.torch.tuned import TorchReader

        return TorchReader()
