"""A model's name ends in the options that it was converted with, as in `mobilenet--outputs-logits--state-reset`.

Keras keeps nothing else of ours when the user trains a model and saves it, and `update` needs to know them.
"""

import re
import zlib
from collections.abc import Iterator
from typing import Any

from tflite2tf.ir import Model
from tflite2tf.options import CHOICES, Options

DEFAULTS = Options(quantization="float", state="explicit")
_NAME_LISTS = ("signature", "inputs", "outputs")


def _word(name: str) -> str:
    """A long or unusual name becomes a checksum, by which it is found again among the original's."""
    is_plain = re.fullmatch(r"[A-Za-z0-9_-]{1,24}", name)
    return name.replace("-", "_") if is_plain else f"x{zlib.crc32(name.encode()):08x}"


def _words(option: str, value: Any) -> list[str]:
    if option == "input_shape":
        return [word for name, shape in value for word in (_word(name), "x".join(str(n or "N") for n in shape) or "0")]
    return [] if value is True else [_word(str(item)) for item in (value if option in _NAME_LISTS else [value])]


def suffix_for(options: Options) -> str:
    pairs = zip(Options._fields, options._replace(trainable=False), DEFAULTS)
    return "".join("--" + "-".join([name, *_words(name, value)]) for name, value, usual in pairs if value != usual)


def _spellings(original: Model) -> Iterator[str]:
    yield from (choice for choices in CHOICES.values() for choice in choices)
    for key, signature in original.signatures.items():
        yield from (key, *signature.inputs, *signature.outputs)
        for number, value in enumerate(signature.graph.values()):
            yield from (f"%{number}", value.name)


def options_in(model_name: str, original: Model) -> Options:
    spellings, given = {_word(name): name for name in _spellings(original)}, dict[str, Any]()
    for option, *words in (part.split("-") for part in model_name.split("--")[1:]):
        values = [spellings.get(word, word) for word in words]
        if option == "input_shape":
            shapes = ([None if n == "N" else int(n) for n in re.findall(r"N|[1-9]\d*", word)] for word in words[1::2])
            given[option] = dict(zip(values[::2], shapes))
        elif option == "batch" and words:
            given[option] = int(words[0]) if words[0].isdecimal() else words[0]
        elif option in Options._fields:
            given[option] = values if option in _NAME_LISTS else values[0] if values else True
    return Options.checked(DEFAULTS.changed() | given)
