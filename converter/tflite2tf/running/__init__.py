"""Runs a model or an export on the user's data, and reads the answer."""
