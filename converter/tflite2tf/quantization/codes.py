"""From real numbers to the integers that stand for them, which are called codes, and back."""

import numpy as np

from tflite2tf.ir import Array, Constant, Quantization


def nearest_codes(
    reals: Array, scale: Array | float, zero_point: Array | float = 0, limits: tuple[int, int] | None = None
) -> Array:
    """Returns the codes as whole floats, within `limits` if there are any. NaN becomes the code 0."""
    with np.errstate(all="ignore"):
        codes = np.rint(np.nan_to_num(reals / scale + zero_point))
    return np.asarray(codes if limits is None else codes.clip(*limits))


def unrounded_codes(reals: Array, quantization: Quantization) -> Array:
    """Returns where each number lies among the codes. Under a scale of 0, that is on the zero point."""
    steps = steps_of(quantization, reals.shape)
    quotients = np.divide(reals, steps, out=np.zeros(reals.shape), where=steps != 0)
    return np.asarray(quotients + zero_points_of(quantization, reals.shape))


def exact_reals(data: Array, quantization: Quantization | None) -> Array:
    """Returns the real numbers in float64, from which even 32-bit codes come back as they were."""
    if quantization is None:
        return np.array(data, np.float64)
    return np.array((data - zero_points_of(quantization, data.shape)) * steps_of(quantization, data.shape))


def steps_of(quantization: Quantization, shape: tuple[int, ...]) -> Array:
    """Returns each element's scale."""
    return np.broadcast_to(quantization.spread(quantization.scale.astype(np.float64), shape), shape)


def zero_points_of(quantization: Quantization, shape: tuple[int, ...]) -> Array:
    """Returns each element's zero point."""
    return np.broadcast_to(quantization.spread(quantization.zero_point.astype(np.float64), shape), shape)


def code_limits(codes: Constant, quantization: Quantization) -> tuple[int, int]:
    """Returns the least and greatest code that a stored tensor may get.

    The kernels for symmetric weights count on the type's least code being unused, unless the tensor already has it.
    """
    least, most = codes.dtype.limits
    is_symmetric = least < 0 and not quantization.zero_point.any()
    if is_symmetric and codes.numpy().min(initial=0) > least:
        return least + 1, most
    return least, most
