"""The operators that ONNX's users know by name, written from the op graph and not from primitives."""
