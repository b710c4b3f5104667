"""The archive's comment, which has its record. Every member is a weight, since users loop over them."""

import zipfile
from pathlib import Path

from tflite2tf.files.archives import is_unedited_archive
from tflite2tf.options import Options
from tflite2tf.record.format import Record, record_in_names

_PLAIN_COMMENT = b"tflite2tf"  # of format versions 1 and 2


def comment_for(options: Options) -> bytes:
    """Returns the comment. Options too long for one are left out, and `update` has to be given them."""
    name, *overflow = Record(options).as_names()
    return _PLAIN_COMMENT if overflow else name.encode()


def recorded_options(path: Path) -> Options:
    """Returns the options in the comment, or the defaults. NumPy drops the comment when it saves."""
    record = record_in_names([_comment_before_the_seal(path).decode(errors="replace")])
    return record.options if record else Options()


def is_export(path: Path) -> bool:
    comment = _comment_before_the_seal(path)
    return comment.startswith(_PLAIN_COMMENT) and is_unedited_archive(path, comment)


def _comment_before_the_seal(path: Path) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment.partition(b";")[0]
    except (zipfile.BadZipFile, IsADirectoryError):
        return b""
