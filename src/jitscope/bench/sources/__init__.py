"""Kernels given as text, and the symbols that kernels get in their binaries."""
