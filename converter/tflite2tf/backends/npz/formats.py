"""The format of the weights alone."""

from tflite2tf.backends.protocol import Format

NPZ = Format("npz", ".npz", "weights", {"quantization": ("exact", "float")})
