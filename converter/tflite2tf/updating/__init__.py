"""Tuned weights back into the original file.

slots -> tracing -> other_signatures -> rounding -> writing -> checking
"""
