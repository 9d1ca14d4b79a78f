"""From rows to moments."""
