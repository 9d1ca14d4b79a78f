"""Closed-form fits: rows → moments → solve."""
