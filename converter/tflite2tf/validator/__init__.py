"""Runs LiteRT and an export side by side, each in a process of its own, and compares what they compute."""
