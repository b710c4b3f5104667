"""The recurrent operators, in float, hybrid and integer arithmetic."""
