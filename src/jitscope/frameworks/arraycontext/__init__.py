"""Lazy array programs: arraycontext, with pytato."""

from jitscope.recorder.traits import Traits

# These libraries are installed from source, often in editable mode, and so outside site-packages.
TRAITS = Traits(packages=("arraycontext", "pytato"), libraries=("arraycontext", "meshmode", "grudge", "mirgecom"))
