"""The arithmetic of quantization: codes and real numbers, scales, and rounding."""
