"""Each primitive as builtin operators, or as other primitives. `lowering/builder/translations.py` has the rules."""
