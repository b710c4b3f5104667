"""Tells models and containers by their first bytes, whatever their names."""

import re
from enum import Enum

HEAD_BYTES = 4096  # enough to tell what a file is
MODEL_SUFFIXES = (".tflite", ".lite", ".tfl", ".task", ".litertlm")
SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".ino")
APP_SUFFIXES = (".apk", ".aab", ".xapk", ".ipa")  # which are signed
ARCHIVE_SUFFIXES = (".zip", ".aar", ".gz", ".tgz", ".tar", *APP_SUFFIXES)
PACKED_SUFFIXES = (".task", ".litertlm", *SOURCE_SUFFIXES)  # of the files that a .tflite is written into


class Kind(Enum):
    """Each has the pattern of a file's start. The first that matches counts."""

    MODEL = rb".{4}TFL3"
    ZIP = rb"\0{0,8}PK(\x03\x04|\x05\x06)"  # MediaPipe pads the start, to align the models
    LITERTLM = rb"LITERTLM"
    GZIP = rb"\x1f\x8b\x08"
    TAR = rb".{257}ustar[\0 ]"
    # A saved web page may show a C array too, but not whole. A text GraphDef can be huge, and holds none.
    TEXT = rb"(?!(\xef\xbb\xbf)?\s*(<|node \{))[^\0-\x08]+\Z"
    OTHER = rb""


def kind_of(head: bytes) -> Kind:
    return next(kind for kind in Kind if re.match(kind.value, head, re.DOTALL))
