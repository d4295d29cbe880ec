"""Pure functions from a capture to what the reports say about it."""
