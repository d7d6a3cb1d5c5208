"""Real clients against the real binary under kills and pauses, and a check of what they saw."""
