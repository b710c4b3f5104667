"""Runs two sessions on the same inputs, and measures how far their paired tensors are apart. It judges nothing."""
