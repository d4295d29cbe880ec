"""Loopy, on its OpenCL and C targets."""

from jitscope.recorder.traits import Traits

TRAITS = Traits(packages=("loopy", "pytato", "pytools"), opaque_packages=("loopy",))
