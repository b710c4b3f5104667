"""Each operator in primitives, written once for all back ends."""
