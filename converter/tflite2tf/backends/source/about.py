"""What the file's metadata says, at the top of a generated source."""

import textwrap

from tflite2tf.codegen.expressions import literal
from tflite2tf.codegen.layout import INDENT, WIDTH


def about_text(lines: list[str]) -> str:
    """Returns the metadata as string literals and not as comments, since the text is the model's."""
    wrapped = [part for line in lines for part in textwrap.wrap(line, WIDTH - 12, subsequent_indent="  ")]
    entries = [f"{INDENT}{literal(part)}," for part in wrapped]
    return "\n".join(["# What the file's metadata says.", "ABOUT = [", *entries, "]"])
