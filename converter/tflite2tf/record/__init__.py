"""What an export records of itself. docs/record.md gives the format, and where it lies in each kind of export.

`format` writes and reads a record, and `older` reads those of versions 1 and 2. Where the weights came from is a part
of its own: `describing` writes it, and `rebuilding` makes the weights again from the original's tensors.
"""
