"""Operators on unquantized tensors, by family. The registry imports a family when it is needed."""
