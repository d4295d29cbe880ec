"""Loopy, on its OpenCL and C targets."""
