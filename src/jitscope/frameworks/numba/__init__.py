"""Numba on the CPU, and numba-cuda, which programs import as `numba.cuda`."""

from typing import Any

from jitscope.recorder.traits import Traits


def _describe(value: Any) -> str | None:
    if hasattr(value, "py_func"):
        return f"function {value.py_func.__qualname__}"
    if type(value).__module__.startswith("numba.core.types"):
        return str(value)
    return None


TRAITS = Traits(
    packages=("numba",),
    opaque_packages=("numba",),
    describe=_describe,
    arrays_after="numba.cuda.cudadrv.driver",
)
