"""PyOpenCL: programs, launches and copies."""

from jitscope.recorder.traits import Traits

TRAITS = Traits(
    packages=("pyopencl", "pytools"),
    libraries=("pyopencl.array", "pyopencl.clmath", "pyopencl.clrandom", "pyopencl.algorithm"),
    opaque_packages=("pyopencl",),
    arrays_after="pyopencl",
)
