"""Each primitive of the lowerings as ONNX nodes, by family."""
