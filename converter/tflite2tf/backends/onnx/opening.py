"""Knowing an ONNX export by its contents."""

from importlib.util import find_spec
from pathlib import Path

from tflite2tf.backends.onnx.formats import ONNX, require_extra
from tflite2tf.errors import UsageError
from tflite2tf.record.finding import find_record
from tflite2tf.record.format import RECORD_NAME
from tflite2tf.runtimes.export_file import ExportFile


def open_onnx(path: Path) -> ExportFile | None:
    if path.suffix.lower() != ONNX.suffix and find_spec("onnx") is None:
        return None
    require_extra()
    from tflite2tf.backends.onnx.files import read_model

    if (model := read_model(path)) is None:
        return None
    require_extra("onnxruntime")
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    record = find_record(metadata.get)
    if record is None:
        raise UsageError(f"the ONNX model has no {RECORD_NAME} in its metadata, so it is not an export of tflite2tf")
    results = frozenset(name for node in model.graph.node for name in node.output)
    return ExportFile.of(path, ONNX.name, record, results)._replace(has_unknown_layers=RECORD_NAME not in metadata)
