"""Measures kernels: restoring, timing, sweeps, names and the built-in suites."""
