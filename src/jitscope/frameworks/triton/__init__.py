"""Triton."""

from jitscope.recorder.traits import Traits

TRAITS = Traits(packages=("triton",), opaque_packages=("triton",))
