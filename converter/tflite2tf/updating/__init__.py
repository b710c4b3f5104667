"""Tuned weights back into the original file.

passes.slots -> the export's record -> tracing -> other_signatures -> rounding -> writing -> recalibration -> checking

`routes` sends a model with other layers to `changed` instead.
"""
