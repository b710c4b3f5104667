"""How each primitive is written in PyTorch. Those that others can express are left to `lowering/compounds`."""
