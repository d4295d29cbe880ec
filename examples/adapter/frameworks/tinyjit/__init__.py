"""tinyjit, a JIT compiler for C expressions."""

from jitscope.recorder.traits import Traits

TRAITS = Traits(packages=("tinyjit",))
