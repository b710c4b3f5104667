"""Tuned weights back into the original file.

slots -> tracing -> rounding -> editing -> checking
"""
