"""Says in the user's terms why an OpenCL program was built again, by the program or by PoCL at a launch."""

from __future__ import annotations

from jitscope.frameworks.pyopencl.pocl import SMALL_GRID, Variant
from jitscope.model.causes import TRAIT_BECAME, Cause, Kind, statement
from jitscope.recorder.changes import changed_line

SAME_SOURCE = statement("the same source was built again")
OTHER_CONTEXT = statement("the same source was built again, for another context")
NO_MACHINE_CODE = statement("PoCL had the program, but no machine code for this launch")
DRIVER_MISS = statement("the OpenCL driver had to compile it")

_OPTIONS = Kind("build options `{old}` became `{new}`")
_AT_LAUNCH = Kind("PoCL compiled it again at launch: {details}")
_GLOBAL_SIZE = Kind("global size {old} became {new}, with no local size given")
_GRID_WIDTH = Kind("the grid became {new} than {subject}")
_OFFSET = Kind("it was launched {new} a global offset")


def of_edit(old_source: str, old_flags: str, source: str, flags: str) -> Cause:
    """What differs from the last program that was built on the same line."""
    if old_flags != flags:
        return Cause(_OPTIONS, old=old_flags, new=flags)
    return changed_line(old_source, source)


def of_launch(old: Variant, new: Variant) -> Cause:
    """Why PoCL could not use the machine code of the kernel's previous launch."""
    if old.local_size != new.local_size:
        change = Cause(TRAIT_BECAME, "local size", old.local_size, new.local_size)
    elif old.global_size != new.global_size:
        change = Cause(_GLOBAL_SIZE, old=old.global_size, new=new.global_size)
    elif old.is_small != new.is_small:
        change = Cause(_GRID_WIDTH, str(SMALL_GRID), new="narrower" if new.is_small else "wider")
    else:
        change = Cause(_OFFSET, new="with" if new.has_offset else "without")
    return Cause(_AT_LAUNCH, details=[change])
