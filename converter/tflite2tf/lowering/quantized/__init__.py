"""Quantized operators, in primitives that give the integers of LiteRT's reference kernels."""
