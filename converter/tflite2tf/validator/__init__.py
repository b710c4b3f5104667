"""Judges an export against the original in LiteRT: it chooses the inputs, allows for rounding, and gives a verdict."""
