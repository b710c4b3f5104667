"""Where an export lands on disk: whole or not at all, and only in place of what it may replace."""
