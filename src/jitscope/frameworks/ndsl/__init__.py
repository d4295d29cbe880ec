"""NDSL's orchestration, on top of DaCe."""

from jitscope.recorder.traits import Traits

# NDSL defines stencils and programs of its own, so its lines count as those of any other library.
TRAITS = Traits(packages=())
