"""Many small fits at once: by group, and over a rolling window."""
