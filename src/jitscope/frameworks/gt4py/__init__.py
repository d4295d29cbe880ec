"""GT4Py's cartesian stencils."""

from jitscope.recorder.traits import Traits

TRAITS = Traits(packages=("gt4py",))
