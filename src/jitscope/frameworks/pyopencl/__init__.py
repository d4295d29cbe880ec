"""PyOpenCL: programs, launches and copies."""
