"""Writes Python source for any framework: `expressions`, `statements`, the `names` of variables, and their `layout`."""
