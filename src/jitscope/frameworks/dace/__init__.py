"""DaCe: programs, methods and hand-built SDFGs."""

from jitscope.recorder.traits import Traits

# DaCe's objects print briefly, and run none of the user's code to do so.
TRAITS = Traits(packages=("dace",), opaque_packages=("dace",), describe=str)
