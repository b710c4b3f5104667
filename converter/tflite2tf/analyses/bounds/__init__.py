"""The least and greatest number that each tensor can hold, by interval arithmetic.

`rules` goes from an operator's operands to its results. `uses` goes the other way: what indexes a table is no larger
than that table. `walk` applies both to a graph, with its loops and branches.
"""
