"""C arrays: compiled, taken out of the program, and run in TFLite Micro."""

from pathlib import Path

import numpy as np

import tflite2tf
from clients.setting import Setting, accuracy, output_of, require
from tflite2tf.inputs import read_calls

_MOST_STEPS_OFF = 1  # its FULLY_CONNECTED rounds in another way than LiteRT's
_OWN_SOURCE = """// The model of our camera.
extern const unsigned char g_model[];
extern const int g_model_len;

alignas(16) const unsigned char g_model[] = {{
{lines}
}};
const int g_model_len = {length};
"""
_PROGRAM = """#include <stdint.h>
#include <stdio.h>
#include "{source}"
int main(void) {{
  if ((uintptr_t)g_model % 16 || sizeof g_model != (size_t)g_model_len) return 1;
  return fwrite(g_model, g_model_len, 1, stdout) != 1;
}}
"""


def _compiled(source: Path, compiler: str, suffix: str) -> Path:
    """Returns the bytes that a program finds in the array, as a file."""
    program = source.with_name(f"main{suffix}")
    program.write_text(_PROGRAM.format(source=source.name))
    output_of(compiler, "-Wall", "-Werror", program, "-o", program.with_suffix(".exe"))
    model = source.with_name(f"{compiler}.tflite")
    model.write_bytes(output_of(program.with_suffix(".exe")))
    return model


def _classifies_photos(setting: Setting, model: Path, least_accuracy: float) -> str:
    photos = setting.new_photos
    (calls,) = read_calls(photos, tflite2tf.load(model)).calls.values()
    inputs = np.array([array for call in calls for array in call.values()])
    require(inputs.dtype == np.int8, f"its input is {inputs.dtype}")
    theirs = setting.in_micro(model, inputs)
    (ours,) = tflite2tf.run(model, inputs, kernels="reference").outputs.values()
    steps = np.abs(theirs - ours.reshape(theirs.shape)).max()
    agreement = require(steps <= _MOST_STEPS_OFF, f"at most {steps} steps from LiteRT's reference kernels")
    labels = sorted({photo.parent.name for photo in photos})
    return f"{accuracy([labels[best] for best in theirs.argmax(1)], photos, least_accuracy)}; {agreement}"


def retrained_own_source(setting: Setting) -> str:
    """The model sees 96x96 grey pixels and was made to find people, so little accuracy is asked of it."""
    data = setting.model("person_detect_int8.tflite").read_bytes()
    rows = (data[start : start + 12] for start in range(0, len(data), 12))
    lines = ",\n".join("  " + ", ".join(f"0x{byte:02x}" for byte in row) for row in rows)
    source = setting.scratch / "model.cc"
    source.write_text(_OWN_SOURCE.format(lines=lines, length=len(data)))
    rewritten = tflite2tf.retrain(source, setting.training, setting.scratch / "retrained.cc").destination
    require(rewritten.read_text().startswith(_OWN_SOURCE.partition("{")[0]), "the source around the array has changed")
    return _classifies_photos(setting, _compiled(rewritten, "c++", ".cc"), least_accuracy=0.6)


def quantized_new_array(setting: Setting) -> str:
    header = setting.scratch / "model.h"
    tflite2tf.quantize(setting.retrained_floats(), header, data=setting.training, io_type="int8")
    in_c, in_cpp = _compiled(header, "cc", ".c"), _compiled(header, "c++", ".cc")
    require(in_c.read_bytes() == in_cpp.read_bytes(), "C and C++ find different bytes in the array")
    return _classifies_photos(setting, in_c, least_accuracy=0.8)


CASES = (retrained_own_source, quantized_new_array)
