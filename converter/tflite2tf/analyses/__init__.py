"""Questions about an op graph. Unlike a pass, an analysis changes nothing."""
