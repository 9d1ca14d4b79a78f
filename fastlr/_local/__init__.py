"""Locally weighted regression: neighbours, then local moments, then a small solve."""
