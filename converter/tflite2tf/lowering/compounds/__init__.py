"""Primitives that others can express. A back end that has nothing better for one rewrites it from this table."""
