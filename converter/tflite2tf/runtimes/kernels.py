"""LiteRT's three sets of kernels, by the names of their resolvers."""

from tflite2tf.ir import Model
from tflite2tf.ops import traits_of

REFERENCE = "BUILTIN_REF"
OPTIMIZED = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
XNNPACK = "AUTO"
KERNEL_NAMES = {REFERENCE: "reference kernels", OPTIMIZED: "optimized kernels", XNNPACK: "XNNPACK"}


def trusted_kernels(model: Model) -> list[str]:
    """Returns the sets that compute the model rightly if they run it at all, the most exact first."""
    if any(traits_of(node).needs_xnnpack for node in model.nodes()):
        return [XNNPACK]
    kernels = [REFERENCE, OPTIMIZED, XNNPACK]
    if any(traits_of(node).has_faulty_reference for node in model.nodes()):
        kernels.remove(REFERENCE)
    schemes = (value.quantization for node in model.nodes() for value in node.operands)
    if any(scheme and scheme.block_shape and not scheme.has_nd_blocks for scheme in schemes):
        kernels.remove(OPTIMIZED)  # kernels differ on the older blockwise form; we follow the default ones
    return kernels
