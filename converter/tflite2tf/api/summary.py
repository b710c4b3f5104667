"""What a user needs to be told about an export in any format."""

from tflite2tf.backends import DEFAULT_FORMAT
from tflite2tf.backends.protocol import Format
from tflite2tf.ir import Model
from tflite2tf.options import Options
from tflite2tf.text.quoting import quoted


def notes(model: Model, options: Options, format: Format) -> list[str]:
    found = list(model.notes)
    inputs = {name: value for signature in model.signatures.values() for name, value in signature.inputs.items()}
    ends = [*inputs.items(), *(item for signature in model.signatures.values() for item in signature.outputs.items())]
    if state := [carried.name for signature in model.signatures.values() for carried in signature.state]:
        found.append(
            f"Its state is added as the last {len(state)} of its inputs and of its outputs: feed each call what the one"
            " before gave. With --state reset, every call starts afresh."
        )
    if options.channels_first:
        moved = [name for name, value in ends if value.origin and value.origin.permutation]
        if moved:
            found.append(f"Now NCHW: {', '.join(map(quoted, moved))}.")
        elif "channels_first" not in format.choices:  # so the user has asked for it
            found.append("No input or output was an NHWC image.")
    if model.packed_files and not format.keeps_packed_files:
        names = ", ".join(map(quoted, model.packed_files))
        found.append(f"The packed files {names} are left out; a {DEFAULT_FORMAT.title} keeps them.")
    return found
