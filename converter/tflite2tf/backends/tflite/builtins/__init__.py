"""Rewrites custom and Flex ops as builtin operators, so that a stock runtime loads the model.

What an op means is not written here. Its lowering emits primitives, and `primitives/` turns those into builtins.
"""

from tflite2tf.backends.tflite.builtins.rewriting import to_builtins, to_builtins_where_possible

__all__ = ["to_builtins", "to_builtins_where_possible"]
