"""PyOpenCL: programs, launches and copies."""

from jitscope.recorder.traits import Traits

TRAITS = Traits(packages=("pyopencl", "pytools"), opaque_packages=("pyopencl",), arrays_after="pyopencl")
