"""The operators that PyTorch has a layer or a function for. All others are lowered to primitives."""
