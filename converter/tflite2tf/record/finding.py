"""Finds the record, of whatever version, in an export that stores things by name."""

from collections.abc import Mapping

from tflite2tf.ir import Constant, DType
from tflite2tf.options import Options
from tflite2tf.record.format import RECORD_NAME, Lookup, Record, parse_record
from tflite2tf.record.older import OPTIONS_NAME, older_record


def find_record(stored: Lookup) -> Record | None:
    text = stored(RECORD_NAME)
    return older_record(stored) if text is None else parse_record(text)


def record_in_metadata(metadata: Mapping[str, Constant]) -> Record:
    """Returns that of a .tflite file. One without a record has the default options."""
    found = find_record(lambda name: metadata[name].numpy().tobytes() if name in metadata else None)
    return found or Record(Options())


def with_record(metadata: Mapping[str, Constant], options: Options) -> dict[str, Constant]:
    """Returns the metadata of a .tflite export. It is its own card, and a plain copy stays as it was."""
    if not options.changed():
        return dict(metadata)
    others = {name: blob for name, blob in metadata.items() if name not in (RECORD_NAME, OPTIONS_NAME)}
    return others | {RECORD_NAME: Constant.of(list(Record(options).to_json().encode()), DType.UINT8)}
