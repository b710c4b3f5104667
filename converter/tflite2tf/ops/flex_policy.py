"""Which TensorFlow ops a model may embed. A model is untrusted, and whoever loads the export runs what is in it.

An op is allowed if it is a function of its operands, or draws random numbers. Since it takes text to name a file,
a host or a callback, an op that takes text must also be listed as one that only computes with it.
"""

from functools import cache
from typing import Any

from tflite2tf_schema.tensorflow import op_definitions

PREFIX = "Flex"
_STRING, _RESOURCE = 7, 20  # TensorFlow's type codes


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_HARMLESS_STATEFUL = _names(
    """CheckNumerics CheckNumericsV2 DeepCopy Multinomial ParameterizedTruncatedNormal RandomGamma RandomPoisson
    RandomPoissonV2 RandomShuffle RandomStandardNormal RandomUniform RandomUniformInt SampleDistortedBoundingBox
    SampleDistortedBoundingBoxV2 TruncatedNormal"""
)
# These and the next are beginnings of names.
_TEXT_AS_DATA = _names(
    """AsString DecodeAndCropJpeg DecodeBase64 DecodeBmp DecodeCSV DecodeCompressed DecodeGif DecodeImage DecodeJpeg
    DecodeJSONExample DecodeJxl DecodePaddedRaw DecodePng DecodeRaw DecodeWav DecodeWebP DeserializeManySparse
    EncodeBase64 EncodeJpeg ExtractJpegShape Fingerprint ParseExample ParseSequenceExample ParseSingle ParseTensor
    PreventGradient RaggedCross ReduceJoin Regex SparseCross StaticRegex String Substr Unicode UnsortedSegmentJoin"""
)
_GRAPH_PLUMBING = _names(
    """CheckPinned Const Debug Exit Fact FakeParam GetDeadline HostConst KernelLabel LoopCond Merge ParallelConcat
    Placeholder Switch Xla"""
)
_SETTINGS_AS_TEXT = _names(
    """bad_indices_policy data_format dst_format equation fill_mode interpolation kernel_type noise padding
    row_partition_types set_operation src_format"""
)


def _takes_text(definition: Any) -> bool:
    free = [attr.name for attr in definition.attr if "string" in attr.type and not attr.allowed_values.list.s]
    return any(arg.type == _STRING for arg in definition.input_arg) or not set(free) <= set(_SETTINGS_AS_TEXT)


@cache
def flex_refusal(name: str) -> str | None:
    """Why TensorFlow's op of this name is not converted, or None if it is."""
    definition = op_definitions().get(name)
    if definition is None:
        return "stock TensorFlow has no such op with a CPU kernel"
    if "PyFunc" in name:
        return "it calls Python, which a model is not trusted to do"
    if any("func" in attr.type for attr in definition.attr):
        return "it calls a TensorFlow function, which the file does not keep"
    arguments = (*definition.input_arg, *definition.output_arg)
    if name.startswith("TensorArray") or any(arg.is_ref or arg.type == _RESOURCE for arg in arguments):
        return "it works on a TensorFlow resource, whose effects and their order would not be kept"
    if "Dataset" in name or (_takes_text(definition) and not name.startswith(_TEXT_AS_DATA + _HARMLESS_STATEFUL)):
        return "it may reach files, the network or shared state, which a model is not trusted to do"
    if not definition.output_arg or (definition.is_stateful and name not in _HARMLESS_STATEFUL):
        return "it has effects beyond its outputs, which would not be kept"
    if definition.HasField("deprecation"):
        return "TensorFlow has retired it, and loads no graph that has it"
    if name.startswith(_GRAPH_PLUMBING):
        return "it has no meaning outside the graph that it came from"
    return None
