"""Builds a graph of ONNX nodes, in the builder's own nodes and tensors, and simplifies it as it grows."""
