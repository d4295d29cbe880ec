"""Intervals, the stopping rule and comparisons."""
