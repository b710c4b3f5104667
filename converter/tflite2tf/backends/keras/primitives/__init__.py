"""The table of primitives in `keras.ops`, for all that has no layer of its own."""
