"""The choice of alpha."""
