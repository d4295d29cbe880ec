"""The suites' kernels: templates for C, OpenCL and CUDA, and modules for Numba."""
