"""Child processes for the runtimes, and the interface through which the validator runs an export."""
