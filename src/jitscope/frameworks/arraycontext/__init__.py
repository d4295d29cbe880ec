"""Lazy array programs: arraycontext, with pytato."""

from jitscope.recorder.traits import Traits

TRAITS = Traits(packages=("arraycontext", "pytato"))
