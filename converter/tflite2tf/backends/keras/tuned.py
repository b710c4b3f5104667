"""A Keras export that the user has trained: a saved `.keras` file, a source with its weights, or those alone."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from tflite2tf.backends.keras.archives import holds_a_record, record_in
from tflite2tf.backends.keras.formats import PYTHON, UNTYING, weights_path
from tflite2tf.backends.keras.network import network_of
from tflite2tf.backends.keras.opening import is_source, loadable_path, open_keras
from tflite2tf.backends.keras.session import KerasSession
from tflite2tf.backends.keras.workers import WORKERS
from tflite2tf.backends.keras.writer import write_source
from tflite2tf.backends.source.origins import were_written_with
from tflite2tf.backends.source.preparation import with_blocks
from tflite2tf.errors import UnsupportedError, UsageError, ValidationError
from tflite2tf.files.archives import member_names
from tflite2tf.files.arrays import read_arrays
from tflite2tf.ir import Array, Model
from tflite2tf.options import KERAS_BACKENDS, Options
from tflite2tf.record.format import Json, Record, reading_a_record
from tflite2tf.record.older import options_in_keras_names
from tflite2tf.record.steps import checksum
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.tuning import ChangedArchitecture, Clamps, Converted, Original, Tuned, TunedReader, traced
from tflite2tf.text.quoting import printable, quoted


class KerasReader(TunedReader):
    untying = UNTYING

    def open(self, path: Path, original: Model) -> ExportFile | None:
        """Weights that come alone are the export's `contents`."""
        if path.name.endswith(".weights.h5"):
            raise UsageError(f"{printable(str(path))} does not say what model it is of; save it as a .keras file")
        export = open_keras(path)
        if export is None and any(name.endswith(".npy") for name in member_names(path)):
            export = ExportFile.of(path, PYTHON.name, record_in(path) or Record(Options()), _arrays_in(path))
            export = export._replace(path=path)  # its source lies beside the name that was given
        if export is None or export.card:  # which every record has
            return export
        return export._replace(options=options_in_keras_names(path, original))

    def read(self, export: ExportFile, original: Original, scratch: Path) -> Tuned:
        """An export that has lost its record may have had blocks, or be of format version 2, which had none."""
        if export.card or not export.options.flat:
            return self._read(export, original, scratch)
        in_blocks = export._replace(options=export.options._replace(flat=False))
        try:
            return self._read(in_blocks, original._replace(convert=lambda: with_blocks(original.convert())), scratch)
        except (ChangedArchitecture, ValidationError):
            with suppress(ChangedArchitecture, ValidationError):
                return self._read(export, original, scratch)
            raise

    def _read(self, export: ExportFile, original: Original, scratch: Path) -> Tuned:
        recorded = original.origins_in(export)
        if export.contents is None:
            try:
                fresh = _Fresh(export, original.convert, scratch)
            except UnsupportedError as error:
                if recorded is not None:
                    raise
                raise ChangedArchitecture.of(export, "the whole original has no Keras export") from error
            return _from_model(export, original, recorded, fresh)
        source = _source_beside(export.path)
        if recorded is not None and (source is None or were_written_with(recorded, source.read_bytes())):
            return _from_arrays(export, original, recorded)
        if source is None and export.origins is not None and export.origins.get("structure"):
            raise ChangedArchitecture.of(export, "it was converted from a model with other operators")
        fresh = _Fresh(export, original.convert, scratch)
        if source is None or (recorded is None and source.read_bytes() == fresh.path.read_bytes()):
            return _from_arrays(export, original, fresh.origins)
        # The source may have been edited, and then the weights mean something else than they do in the original.
        with_source = export._replace(path=source.resolve(), contents=None, keras_backend=KERAS_BACKENDS[0])
        try:
            return _from_model(with_source, original, recorded, fresh)
        except ChangedArchitecture as error:
            raise ValidationError(
                f"the new file would not follow the model that {printable(export.path.name)} belongs to, so nothing"
                f" was written: {error}"
            ) from error

    def can_convert(self, export: ExportFile) -> bool:
        return export.contents is None

    def convert(
        self, export: ExportFile, fresh: Callable[[], Model], shapes: list[tuple[int | None, ...]], scratch: Path
    ) -> Converted:
        classes = None
        if export.format == PYTHON.name and not is_source(export.path):
            with suppress(UnsupportedError):
                classes = str(_Fresh(export, fresh, scratch).path)
        worker = WORKERS["tensorflow"]
        path = scratch / "converted.tflite"
        inputs, outputs = worker.call("to_tflite", str(loadable_path(export.path, scratch)), classes, shapes, path)
        return Converted(path, inputs, outputs, partial(worker.call, "call_converted"))


class _Fresh:
    """The source that a conversion writes today. It may have other layers than the one that was tuned."""

    def __init__(self, export: ExportFile, convert: Callable[[], Model], scratch: Path) -> None:
        network = network_of(convert(), export.options, allows_classes=export.format == PYTHON.name)
        self.inputs = network.signature.inputs
        self.path = scratch / "fresh.py"
        self.origins = write_source(network, export.options, self.path).origins or {}


def _arrays_in(archive: Path) -> dict[str, Array]:
    return {name: array for name, array in read_arrays(archive).items() if not holds_a_record(name)}


def _source_beside(weights: Path) -> Path | None:
    source = weights.with_name(weights.name.removesuffix(".weights.npz") + PYTHON.suffix)
    return source if weights_path(source) == weights and source.is_file() else None


def _from_model(export: ExportFile, original: Original, recorded: Json | None, fresh: _Fresh) -> Tuned:
    """Loads the model. If today's source is the one that it began as, the two must have the same layers."""
    worker = KerasSession.worker_for(export)
    loadable = loadable_path(export.path, fresh.path.parent)
    difference, has_ranges, found = worker.call("tuned_weights", str(loadable), str(fresh.path))
    began_as_fresh = recorded is None or were_written_with(recorded, fresh.path.read_bytes())
    if difference and (began_as_fresh or not found):
        raise ChangedArchitecture.of(export, difference)
    is_unedited = False
    if recorded is not None and is_source(export.path):
        _require_same_tables(recorded, _arrays_in(weights_path(export.path)))
        is_unedited = were_written_with(recorded, export.path.read_bytes())
    if difference:
        export = export._replace(has_unknown_layers=True, options=_options_to_run_with(export, fresh))
    tuned = traced(export, recorded or fresh.origins, original, found)
    return tuned._replace(
        is_vouched_for=began_as_fresh or is_unedited, clamps=Clamps.KEPT if has_ranges else Clamps.DROPPED
    )


def _options_to_run_with(export: ExportFile, fresh: _Fresh) -> Options:
    """Returns its options, held to the file's input shapes if only today's generator would free its batch."""
    shapes = [port.shape or () for ports in export.card.values() for port in ports.inputs.values()]
    has_free_batch = any(shape[:1] == (None,) for shape in shapes)
    is_free_today = any(value.shape and not isinstance(value.shape[0], int) for value in fresh.inputs.values())
    if has_free_batch or not is_free_today:
        return export.options
    fixed = {name: value.origin.default_shape for name, value in fresh.inputs.items() if value.origin}
    return export.options._replace(input_shape=tuple((fixed | dict(export.options.input_shape)).items()))


def _from_arrays(export: ExportFile, original: Original, origins: Json) -> Tuned:
    _require_same_tables(origins, export.contents)
    found = {name: array for name, array in export.contents.items() if "/" in name or not origins["tables"]}
    return traced(export, origins, original, found)._replace(runnable=None)


def _require_same_tables(origins: Json, arrays: dict[str, Array]) -> None:
    with reading_a_record():
        checksums = set(origins["tables"])
    tables = (name for name in arrays if "/" not in name)
    if checksums and (changed := [name for name in tables if checksum(arrays[name]) not in checksums]):
        raise UnsupportedError(f"{quoted(changed[0])} is a table and no weight, and it has changed")
