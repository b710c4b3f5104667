"""Puts a new model where the old one was: into a copy of its bundle, or of its C source."""
