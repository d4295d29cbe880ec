"""GT4Py's cartesian stencils, and the programs of gt4py.next."""

from jitscope.recorder.traits import Traits

TRAITS = Traits(packages=("gt4py",))
