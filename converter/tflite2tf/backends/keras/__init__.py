"""Keras 3 models, as source and as `.keras` files."""
