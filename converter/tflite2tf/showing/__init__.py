"""Decodes what a model has found in a photo, and draws it there."""
