"""Which of a container's other files belong with a model. An app has thousands that do not."""

import posixpath
import re
from collections.abc import Collection, Iterable

from tflite2tf.limits import MOST_COMPANIONS
from tflite2tf.text.names import unused_file_name

_TELLING_NAME = re.compile(
    r"label|vocab|tokeniz|tokens|merges|sentencepiece|spiece|synset|class(es|_?map|_?names|_?index)|^metadata$"
)
_DATA_SUFFIXES = (
    ".txt",
    ".csv",
    ".tsv",
    ".json",
    ".names",
    ".labels",
    ".vocab",
    ".model",
    ".spm",
    ".spiece",
    ".binarypb",
)
_VAGUE_SUFFIXES = ("", ".pbtxt", ".yaml", ".yml")  # count only with a telling name


def may_be_companion(path: str) -> bool:
    return _has_telling_name(path) or path.lower().endswith(_DATA_SUFFIXES)


def companions_of(model: str, models: Collection[str], files: Iterable[str]) -> dict[str, str]:
    """The path of each companion, by the name that it gets. An inner bundle counts as a folder.

    They are the data files in the model's folder, and from elsewhere those that are named like labels or tokenizers,
    unless they lie beside another model and not above this one.
    """
    home, homes = posixpath.dirname(model), set(map(posixpath.dirname, models))
    beside, elsewhere = [], []
    for path in files:
        folder = posixpath.dirname(path)
        is_above = not folder or home.startswith(folder + "/")
        if folder == home:
            beside.append(path)
        elif _has_telling_name(path) and (is_above or _nearest_home(folder, homes) in (home, None)):
            elsewhere.append(path)
    paths = [*beside, *elsewhere]
    if len(paths) > MOST_COMPANIONS:  # a data set, most likely
        paths = list(filter(_has_telling_name, paths))[:MOST_COMPANIONS]
    taken: set[str] = set()
    return {unused_file_name(posixpath.basename(path), taken): path for path in paths}


def _nearest_home(folder: str, homes: Collection[str]) -> str | None:
    """The innermost folder with a model that holds this folder, short of the top."""
    while folder and folder not in homes:
        folder = folder.rpartition("/")[0]
    return folder or None


def _has_telling_name(path: str) -> bool:
    stem, suffix = posixpath.splitext(posixpath.basename(path).lower())
    return suffix in (*_DATA_SUFFIXES, *_VAGUE_SUFFIXES) and bool(_TELLING_NAME.search(stem))
