"""A PyTorch export that the user has trained: a saved `state_dict`, or a source with its weights."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tflite2tf.backends.source.origins import were_written_with
from tflite2tf.backends.torch.formats import DEFAULT_OPTIONS, TORCH, UNTYING, weights_path
from tflite2tf.backends.torch.opening import is_source
from tflite2tf.backends.torch.session import PYTORCH
from tflite2tf.backends.torch.weights import as_stored, is_safetensors, read_arrays, record_in, write_arrays
from tflite2tf.errors import UnsupportedError, UsageError
from tflite2tf.files.archives import member_names
from tflite2tf.ir import Array, DType, Model
from tflite2tf.record.format import RECORD_NAME, Json, Record, reading_a_record
from tflite2tf.record.steps import checksum
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.tuning import ChangedArchitecture, Clamps, Original, Tuned, TunedReader, traced
from tflite2tf.runtimes.worker import RuntimeFailure, RuntimeUnavailable, exclusive_use
from tflite2tf.text.quoting import listed, printable, quoted

_OLDER_PT_START = bytes.fromhex("80028a0a6cfc9c46f9206aa85019")  # before PyTorch saved zip files
_BOUNDS = (".low", ".high")  # the buffers of a `Range`
_WRAPPERS = ("_orig_mod", "module")  # what `torch.compile` and `DistributedDataParallel` put into the keys


class TorchReader(TunedReader):
    untying = UNTYING

    def open(self, path: Path, original: Model) -> ExportFile | None:
        """The export's `contents` are its `state_dict`."""
        if is_source(path):
            weights = weights_path(path.resolve())
            if not is_safetensors(weights):
                raise UsageError(f"the weights of {printable(path.name)} are not in {printable(str(weights))}")
            saved = read_arrays(weights)
        elif is_safetensors(path):
            saved = read_arrays(path)
        elif _is_saved_by_pytorch(path):
            saved = _loaded_by_pytorch(path)
        else:
            return None
        state = _state_dict_in(saved, path)
        return ExportFile.of(path, TORCH.name, record_in(state) or Record(DEFAULT_OPTIONS), state)._replace(path=path)

    def read(self, export: ExportFile, original: Original, scratch: Path) -> Tuned:
        origins = original.origins_in(export)
        if origins is None and export.origins is not None and export.origins.get("structure"):
            raise ChangedArchitecture.of(export, "it was converted from a model with other operators")
        origins = origins or _fresh_origins(original)
        tuned = traced(export, origins, original, _weights_in(export, origins))._replace(clamps=_clamps(export))
        source = export.path if is_source(export.path) else export.path.with_suffix(TORCH.suffix)
        if not is_source(source):
            return tuned._replace(runnable=None)
        is_unedited = were_written_with(origins, source.read_bytes())
        if source != export.path and is_unedited:
            return tuned._replace(runnable=None)
        # The source may have been edited, and then the weights mean something else than they do in the original.
        runnable = source.resolve() if source == export.path else _with_weights(source, export.contents, scratch)
        return tuned._replace(runnable=export._replace(path=runnable, contents=None), is_vouched_for=is_unedited)


def _is_saved_by_pytorch(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        is_older = stream.read(len(_OLDER_PT_START)) == _OLDER_PT_START
    return is_older or any(name.endswith("/data.pkl") for name in member_names(path))


def _loaded_by_pytorch(path: Path) -> dict[str, Array]:
    try:
        with exclusive_use():
            return dict(PYTORCH.call("saved_tensors", str(path.resolve())))
    except (RuntimeFailure, RuntimeUnavailable) as error:
        raise UsageError(f"cannot read {printable(str(path))}: {printable(str(error))}") from error


def _state_dict_in(saved: Mapping[str, Array], path: Path) -> dict[str, Array]:
    """Returns the export's own tensors. In a checkpoint or a larger model, they have the record's prefix."""
    prefixes = [name.removesuffix(RECORD_NAME) for name in saved if name.rpartition(".")[2] == RECORD_NAME]
    if len(prefixes) > 1:
        names = listed(prefix.rstrip(".") for prefix in prefixes)
        raise UsageError(f"{printable(path.name)} holds several models, {names}; save the state_dict() of one")
    prefix = prefixes[0] if prefixes else ""
    own = {name.removeprefix(prefix): array for name, array in saved.items() if name.startswith(prefix)}
    while own and (outermost := {name.partition(".")[0] for name in own}) and outermost <= set(_WRAPPERS):
        own = {name.partition(".")[2]: array for name, array in own.items()}
    return {name.replace("._orig_mod.", "."): array for name, array in own.items()}


def _fresh_origins(original: Original) -> Json:
    """Converts again, for a `state_dict` that has lost its record."""
    from tflite2tf.backends.torch.network import network_of
    from tflite2tf.backends.torch.source import source_of
    from tflite2tf.backends.torch.writer import origins_for

    network = network_of(original.convert())
    return origins_for(network, source_of(network))


def _clamps(export: ExportFile) -> Clamps:
    """`build_model(ranges=False)` has made all bounds infinite."""
    bounds = [np.isinf(array).all() for name, array in export.contents.items() if name.endswith(_BOUNDS)]
    return Clamps.DROPPED if bounds and all(bounds) else Clamps.KEPT


def _weights_in(export: ExportFile, origins: Json) -> dict[str, Array]:
    """Returns the parameters in float32. Raises UnsupportedError if a buffer has changed."""
    with reading_a_record():
        tables = dict(origins["tables"])
        second_biases = [
            name for name, entry in origins["weights"].items() if ".bias_hh_l0" in name and "step" not in entry
        ]
    has_no_ranges = _clamps(export) is Clamps.DROPPED
    weights = {}
    for name, array in export.contents.items():
        if name in tables:
            was_narrowed = DType.of(array) in (DType.FLOAT16, DType.BFLOAT16)  # by `half()`, with the whole model
            if not was_narrowed and not (has_no_ranges and name.endswith(_BOUNDS)) and checksum(array) != tables[name]:
                raise UnsupportedError(f"{quoted(name)} is a buffer and no weight, and it has changed")
        elif name != RECORD_NAME:
            weights[name] = np.array(array, np.float32)
    for name in second_biases:  # a recurrent layer adds its two biases, and the file has one
        first = name.replace(".bias_hh_l0", ".bias_ih_l0")
        if name in weights and first in weights and weights[name].shape == weights[first].shape:
            weights[first] += weights[name]
            weights[name] = np.zeros_like(weights[name])
    return weights


def _with_weights(source: Path, state: Mapping[str, Array], scratch: Path) -> Path:
    """Returns a copy of the source that has these weights beside it."""
    copy = Path(shutil.copy(source, scratch / "tuned.py"))
    write_arrays(weights_path(copy), {name: as_stored(array) for name, array in state.items()})
    return copy
